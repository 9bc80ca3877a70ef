"""Building blocks whose randomness is local, and whose state is plain arrays."""

import copy
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

_WORK_FOR_BFLOAT16 = 50_000_000  # multiplications; with fewer, the casts cost more than they save


class Linear(nn.Linear):
    """Left empty until `initialise` or `set_arrays` fills it, so that it never draws on torch's global generator."""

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
    capabilities: dict[str, bool] = getattr(
        torch.cpu, "get_capabilities", dict
    )()  # older versions of torch cannot tell
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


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


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Move the network to the generator's device, and draw its weights as torch would by default."""
    for layer in network.to(generator.device).modules():
        if isinstance(layer, Linear | Convolution | TransposedConvolution):
            bound = layer.weight[0].numel() ** -0.5
            for values in layer.parameters():
                nn.init.uniform_(values, -bound, bound, generator=generator)


def for_prediction(network: Network) -> Network:
    """A copy in float64 on the CPU: a row's label then depends neither on its batch nor on the device."""
    network.zero_grad()
    network = copy.deepcopy(network).to("cpu", torch.float64).eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, Convolution | TransposedConvolution | nn.BatchNorm2d):
            layer.float()  # in float64 they have no fast kernels
    return network


def get_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    """The state in float32, in which it was trained."""
    return {name: values.float().numpy() for name, values in network.state_dict().items()}


def set_arrays(network: Network, arrays: dict[str, np.ndarray]) -> Network:
    network.load_state_dict({name: torch.tensor(values) for name, values in arrays.items()})
    return for_prediction(network)
