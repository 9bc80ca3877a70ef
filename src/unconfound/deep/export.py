"""A trained torch module as a `Network` of plain arrays."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

from unconfound.deep.images import ImageDecoder, ImageEncoder
from unconfound.model import network
from unconfound.model.network import Layer, Network


def exported(module: nn.Module) -> Network:
    return Network(list(_layers(module)))


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy().copy()


def _layers(module: nn.Module) -> Iterator[Layer]:
    arrays = {name: as_array(values) for name, values in module.state_dict().items() if "." not in name}
    match module:
        case nn.Sequential():
            for child in module:
                yield from _layers(child)
        case ImageEncoder(layout=layout):
            yield network.Unflatten(layout.height, layout.width, layout.is_last)
            yield from _layers(module.convolutions)
            yield network.Flatten(layout.height, layout.width, channels_last=False)
            yield from _layers(module.dense)
        case ImageDecoder(layout=layout, smallest=(_, height, width)):
            yield from _layers(module.dense)
            yield network.Unflatten(height, width, channels_last=False)
            yield from _layers(module.convolutions)
            yield network.Flatten(layout.height, layout.width, layout.is_last)
        case nn.Linear():
            yield network.Dense(arrays["weight"], arrays["bias"])
        case nn.ReLU():
            yield network.ReLU()
        case nn.BatchNorm1d() | nn.BatchNorm2d():
            yield network.BatchNorm(arrays["running_mean"], arrays["running_var"], arrays["weight"], arrays["bias"])
        case nn.Conv2d():
            yield network.Convolution(arrays["weight"], arrays["bias"], module.stride[0])
        case nn.ConvTranspose2d():
            yield network.TransposedConvolution(arrays["weight"], arrays["bias"])
        case nn.PixelShuffle():
            yield network.PixelShuffle()
        case _:
            raise TypeError(f"{type(module).__name__} has no counterpart in unconfound.model.network")
