"""A trained network as a list of layers that NumPy can run.

Weights stay in float32, in which they were trained. Rows pass in the precision that they come in.
Images are rows × height × width × channels.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unconfound.model.kernels import Bumps, GroupEffects

_VARIANCE_FLOOR = 1e-5  # torch's, in batch norm


@dataclass(frozen=True)
class Dense:
    weights: np.ndarray  # outputs × inputs
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        outputs = rows.reshape(len(rows), -1) @ self.weights.T
        outputs += self.bias
        return outputs


@dataclass(frozen=True)
class ReLU:
    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, 0)


@dataclass(frozen=True)
class BatchNorm:
    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray
    bias: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / np.sqrt(self.variance + _VARIANCE_FLOOR) * self.scale + self.bias


@dataclass(frozen=True)
class Convolution:
    """Padded by half a kernel on each side."""

    kernels: np.ndarray  # outputs × inputs × side × side
    bias: np.ndarray
    stride: int

    def __call__(self, images: np.ndarray) -> np.ndarray:
        side = self.kernels.shape[2]
        margin = (side // 2, side // 2)
        padded = np.pad(images, ((0, 0), margin, margin, (0, 0)))
        patches = sliding_window_view(padded, (side, side), axis=(1, 2))[:, :: self.stride, :: self.stride]
        return np.tensordot(patches, self.kernels, axes=((3, 4, 5), (1, 2, 3))) + self.bias


@dataclass(frozen=True)
class PixelShuffle:
    """Each four channels become a block of 2 × 2 pixels."""

    def __call__(self, images: np.ndarray) -> np.ndarray:
        n_rows, height, width, _ = images.shape
        blocks = images.reshape(n_rows, height, width, -1, 2, 2)
        return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(n_rows, 2 * height, 2 * width, -1)


@dataclass(frozen=True)
class TransposedConvolution:
    """Doubles each side."""

    kernels: np.ndarray  # inputs × outputs × 2 × 2
    bias: np.ndarray

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return PixelShuffle()(images @ self.kernels.reshape(len(self.kernels), -1)) + self.bias


@dataclass(frozen=True)
class Unflatten:
    height: int
    width: int
    channels_last: bool  # in the flat rows

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.channels_last:
            return rows.reshape(len(rows), self.height, self.width, -1)
        return rows.reshape(len(rows), -1, self.height, self.width).transpose(0, 2, 3, 1)


@dataclass(frozen=True)
class Flatten:
    """Images that are larger than this are cropped."""

    height: int
    width: int
    channels_last: bool  # in the flat rows

    def __call__(self, images: np.ndarray) -> np.ndarray:
        images = images[:, : self.height, : self.width]
        return (images if self.channels_last else images.transpose(0, 3, 1, 2)).reshape(len(images), -1)


Layer: TypeAlias = (
    GroupEffects
    | Bumps
    | Dense
    | ReLU
    | BatchNorm
    | Convolution
    | PixelShuffle
    | TransposedConvolution
    | Unflatten
    | Flatten
)


@dataclass(frozen=True)
class Network:
    """With no layers, it gives its input."""

    layers: list[Layer] = field(default_factory=list)
    shortcut: np.ndarray | None = None  # outputs × inputs: a linear path beside the layers

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = rows
        for layer in self.layers:
            values = layer(values)
        return values if self.shortcut is None else values + rows @ self.shortcut.T
