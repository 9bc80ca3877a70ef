"""Building blocks whose randomness is local."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_WORK_FOR_BFLOAT16 = 50_000_000  # multiplications; with fewer, the casts cost more than they save


class Linear(nn.Linear):
    """Left empty until `initialise` fills it, so that it never draws on torch's global generator."""

    def reset_parameters(self) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        """A large product is done in bfloat16 while training, on a CPU that has it. The weights stay in float32."""
        if (
            self.training
            and input.is_cpu
            and len(input) * self.weight.numel() >= _WORK_FOR_BFLOAT16
            and _has_bfloat16()
        ):
            with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
                return super().forward(input).float()
        return super().forward(input)


def _has_bfloat16() -> bool:
    ask = getattr(torch.cpu, "get_capabilities", dict[str, bool])  # older versions of torch cannot tell
    return bool(ask().get("avx512_bf16") or ask().get("amx_bf16"))


class Convolution(nn.Conv2d):
    def reset_parameters(self) -> None:
        pass


class TransposedConvolution(nn.ConvTranspose2d):
    def reset_parameters(self) -> None:
        pass


def perceptron(*sizes: int, batch_norm: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [Linear(inputs, outputs), *[nn.BatchNorm1d(outputs)] * batch_norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, Linear(sizes[-2], sizes[-1]))


class SideBySide(nn.Module):
    """Restarts of one perceptron, each with weights of its own, as one batched model: restarts × rows × outputs."""

    def __init__(self, model: nn.Sequential, count: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer in _linear_layers(model):
            outputs, inputs = layer.weight.shape
            for stack, shape in ((self.weights, (count, outputs, inputs)), (self.biases, (count, outputs, 1))):
                draws = torch.rand(shape, generator=generator, device=generator.device)
                stack.append(nn.Parameter((2 * draws - 1) * inputs**-0.5))

    def forward(self, rows: Tensor) -> Tensor:
        values = rows.T.expand(len(self.weights[0]), -1, -1)
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(biases, weights, values.relu() if depth else values)
        return values.mT

    @torch.no_grad()
    def copy_into(self, model: nn.Sequential, restart: int) -> None:
        for layer, weights, biases in zip(_linear_layers(model), self.weights, self.biases, strict=True):
            layer.weight.copy_(weights[restart])
            layer.bias.copy_(biases[restart, :, 0])


def _linear_layers(model: nn.Sequential) -> list[Linear]:
    return [layer for layer in model if isinstance(layer, Linear)]


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Move the network to the generator's device, and draw its weights as torch would by default."""
    for layer in network.to(generator.device).modules():
        if isinstance(layer, Linear | Convolution | TransposedConvolution):
            largest = layer.weight[0].numel() ** -0.5
            for values in layer.parameters():
                nn.init.uniform_(values, -largest, largest, generator=generator)
