import math
from typing import cast

import torch
from torch import Tensor, nn

from unconfound.deep import images
from unconfound.deep.export import exported
from unconfound.deep.layers import Linear
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.network import Dense, Network


class ConditionalAutoencoder(nn.Module):
    """The decoder is told the confounder, so the code has no reason to carry it. The encoder is not."""

    def __init__(self, shape: list[int], n_conditions: int, recipe: SCABRecipe) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = images.encoder(shape, recipe.hidden, 2 * recipe.code)
        self.skip = Linear(2 * recipe.code, recipe.code)
        self.decoder = images.decoder(shape, recipe.hidden, recipe.code + n_conditions)
        self.start_log_variance = math.log(max(recipe.start_variance, 1e-12))

    def encode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of q(z|x)."""
        mean, log_variance = self.encoder(inputs).chunk(2, 1)
        return mean, log_variance + self.start_log_variance

    def decode(self, codes: Tensor, centroids: Tensor, conditions: Tensor) -> Tensor:
        return self.decoder(torch.cat([self.skip(torch.cat([codes, centroids], 1)), conditions], 1))

    def export_means(self) -> Network:
        """The encoder without its variances, which only training needs."""
        *layers, last = exported(self.encoder).layers
        last = cast(Dense, last)
        code = len(last.bias) // 2
        return Network([*layers, Dense(last.weights[:code], last.bias[:code])])
