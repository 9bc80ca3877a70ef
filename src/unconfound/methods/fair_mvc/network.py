import torch
from torch import Tensor, nn

from unconfound.deep import agreement
from unconfound.deep.layers import perceptron
from unconfound.deep.losses import squared_distances
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe


class Encoders(nn.Module):
    """One for each view. They are all that prediction needs."""

    def __init__(self, widths: list[int], recipe: FairMVCRecipe) -> None:
        super().__init__()
        self.code = recipe.code
        self.views = nn.ModuleList(
            perceptron(width, *recipe.hidden, recipe.code, batch_norm=recipe.batch_norm) for width in widths
        )

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """Codes of unit length: views × rows × code."""
        codes = torch.stack([encoder(view) for encoder, view in zip(self.views, inputs, strict=True)])
        return nn.functional.normalize(codes, dim=2)


class Contrastive(nn.Module):
    def __init__(self, n_views: int, recipe: FairMVCRecipe) -> None:
        super().__init__()
        self.projections = nn.ModuleList(perceptron(*[recipe.code] * 3) for _ in range(n_views))
        self.recipe = recipe

    def forward(self, codes: Tensor, pair: tuple[int, int], assignments: Tensor, usable: Tensor) -> Tensor:
        first, second = (self.projections[view](codes[view]) for view in pair)
        if self.recipe.similarity == "cosine":
            first, second = (nn.functional.normalize(each, dim=1) for each in (first, second))
        own_view = self.recipe.negatives == "both views"
        return agreement.weighted_contrast(
            first, second, assignments, usable, self.recipe.temperature, own_view=own_view
        )


class NonContrastive(nn.Module):
    def __init__(self, n_views: int, recipe: FairMVCRecipe) -> None:
        super().__init__()
        self.projection = perceptron(*[recipe.code] * 3)
        self.attention = agreement.CrossAttention(recipe.code)

    def forward(self, codes: Tensor, pair: tuple[int, int], assignments: Tensor, usable: Tensor) -> Tensor:
        first, second = codes[pair[0]], codes[pair[1]]
        attended = self.attention(self.projection(first), self.projection(second), usable)
        return agreement.negative_cosine(attended, first, second)


REGULARISERS = {"contrastive": Contrastive, "non-contrastive": NonContrastive}


def joined(codes: Tensor) -> Tensor:
    """From views × rows × code to the views side by side."""
    return codes.transpose(0, 1).flatten(1)


def split(rows: Tensor, n_views: int) -> Tensor:
    """The inverse of `joined`."""
    return rows.unflatten(1, (n_views, -1)).transpose(0, 1)


def view_distances(codes: Tensor, centres: Tensor) -> Tensor:
    """Squared, from each view's codes to its part of the joined centres: views × rows × clusters."""
    return torch.stack([squared_distances(*pair) for pair in zip(codes, split(centres, len(codes)), strict=True)])


def mean_over_views(values: Tensor, present: Tensor) -> Tensor:
    return (values * present[..., None]).sum(0) / present.sum(0)[:, None]
