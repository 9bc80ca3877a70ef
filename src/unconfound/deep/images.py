"""Convolutional networks and augmentations. Like every network here, they take and give flat rows."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.data.dataset import MOST_CHANNELS
from unconfound.deep.layers import Convolution, TransposedConvolution, perceptron

_SMALLEST_SIDE = 4
_FIRST_WIDTH, _WIDEST = 16, 64


class Layout:
    """Between flat rows and batches of channels × height × width, for images with channels first, last or absent."""

    def __init__(self, shape: list[int]) -> None:
        self.shape, self.is_last = shape, len(shape) == 3 and shape[2] <= MOST_CHANNELS
        self.channels, self.height, self.width = (shape[2], *shape[:2]) if self.is_last else [1, *shape][-3:]

    def images(self, rows: Tensor) -> Tensor:
        if self.is_last:
            return rows.reshape(-1, *self.shape).permute(0, 3, 1, 2)
        return rows.reshape(-1, self.channels, self.height, self.width)

    def rows(self, images: Tensor) -> Tensor:
        return (images.permute(0, 2, 3, 1) if self.is_last else images).flatten(1)

    def pyramid(self) -> tuple[list[int], tuple[int, int, int]]:
        """The channels at each halving of the sides, and the shape after the last."""
        halvings = max(1, math.ceil(math.log2(max(self.height, self.width) / _SMALLEST_SIDE)))
        widths = [self.channels, *(min(_FIRST_WIDTH * 2**depth, _WIDEST) for depth in range(halvings))]
        return widths, (widths[-1], math.ceil(self.height / 2**halvings), math.ceil(self.width / 2**halvings))


class ImageEncoder(nn.Module):
    def __init__(self, shape: list[int], *sizes: int) -> None:
        super().__init__()
        self.layout = Layout(shape)
        widths, smallest = self.layout.pyramid()
        layers: list[nn.Module] = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            side = 3 if depth else 5
            layers += [Convolution(inputs, outputs, side, 2, side // 2), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.convolutions, self.dense = nn.Sequential(*layers), perceptron(math.prod(smallest), *sizes)

    def forward(self, rows: Tensor) -> Tensor:
        return self.dense(_convolved(self.convolutions, self.layout.images(rows)).flatten(1))


class ImageDecoder(nn.Module):
    def __init__(self, shape: list[int], *sizes: int) -> None:
        super().__init__()
        self.layout = Layout(shape)
        widths, self.smallest = self.layout.pyramid()
        self.dense = perceptron(*sizes, math.prod(self.smallest))
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths[:0:-1]):
            layers += [nn.ReLU(), TransposedConvolution(inputs, outputs, 2, 2), nn.BatchNorm2d(outputs)]
        # The last doubling gives each pixel of a 2 × 2 block its own filter, which is far faster than transposing.
        last = [nn.ReLU(), Convolution(widths[1], 4 * widths[0], 3, 1, 1), nn.PixelShuffle(2)]
        self.convolutions = nn.Sequential(*layers, *last)

    def forward(self, codes: Tensor) -> Tensor:
        images = _convolved(self.convolutions, self.dense(codes).unflatten(1, self.smallest))
        return self.layout.rows(images[:, :, : self.layout.height, : self.layout.width])


def _convolved(layers: nn.Module, images: Tensor) -> Tensor:
    """Always in float32. In bfloat16, these narrow layers gain too little to pay for a second path."""
    return layers(images.to(memory_format=torch.channels_last))


def encoder(shape: list[int], hidden: tuple[int, ...], outputs: int) -> nn.Module:
    """A perceptron for a shape of one number. For an image, convolutions replace all hidden layers but the last."""
    return perceptron(*shape, *hidden, outputs) if len(shape) == 1 else ImageEncoder(shape, *hidden[-1:], outputs)


def decoder(shape: list[int], hidden: tuple[int, ...], inputs: int) -> nn.Module:
    """The mirror of `encoder`."""
    return perceptron(inputs, *hidden[::-1], *shape) if len(shape) == 1 else ImageDecoder(shape, inputs, *hidden[-1:])


def warped(rows: Tensor, shape: list[int], strength: float, generator: torch.Generator) -> Tensor:
    """Each image turned, sheared, zoomed, shifted and dimmed at random. Never mirrored: that changes a digit or a pose.

    At a strength of 1 it turns by up to 17°, zooms by up to a third and shifts by up to a tenth of its side.
    """
    layout = Layout(shape)
    draws = strength * (2 * torch.rand((7, len(rows)), generator=generator, device=rows.device) - 1)
    turn, shear, zoom, stretch, right, down, contrast = draws
    cos, sin = (0.3 * turn).cos(), (0.3 * turn).sin()
    wide, high = (0.3 * zoom + 0.15 * stretch).exp(), (0.3 * zoom).exp()
    maps = [wide * cos, wide * (0.2 * shear - sin), 0.2 * right, high * sin, high * cos, 0.2 * down]
    # The grid is one matrix product, which is several times faster than affine_grid on a CPU.
    sides = [(2 * torch.arange(side, device=rows.device) + 1) / side - 1 for side in (layout.width, layout.height)]
    across, along = torch.meshgrid(*sides, indexing="xy")
    places = torch.stack([across, along, torch.ones_like(across)]).flatten(1)
    grid = (torch.stack(maps, 1).view(-1, 3) @ places).view(-1, 2, layout.height, layout.width).permute(0, 2, 3, 1)
    images = functional.grid_sample(layout.images(rows), grid, padding_mode="border", align_corners=False)
    return layout.rows(images) * (0.3 * contrast).exp()[:, None]


def jittered(rows: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """Rows of a mean square of 1, with Gaussian noise."""
    return rows + 0.3 * strength * torch.randn(rows.shape, generator=generator, device=rows.device)
