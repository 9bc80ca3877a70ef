"""SPICE: semantic pseudo-labelling (Niu, Shan and Wang 2022), on features that are already pretrained."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional

from unconfound.algorithms.neighbours import nearest
from unconfound.data.confounder import Confounder
from unconfound.deep import assignments
from unconfound.deep.clustering import Network, NetworkClusterer, NetworkRecipe
from unconfound.deep.layers import SideBySide, perceptron
from unconfound.deep.trainer import Phase, Terms
from unconfound.model.feed import Batches

_ROWS_TO_JUDGE_HEADS = 5_000


@dataclass(frozen=True, kw_only=True)
class SPICERecipe(NetworkRecipe):
    steps: int = 300
    batch_size: int | None = 256
    learning_rate: float = 1e-2
    augmentation: float = 2.5
    images: Literal["auto", "required", "flatten"] = "flatten"
    hidden: tuple[int, ...] = (64,)
    heads: int = 30
    neighbours: int = 20
    reliability: float = 0.9  # the share of a row's neighbours that must agree with its label
    confidence: float = 0.95  # from which an unlabelled row teaches its noisy copy

    _SHARES = (*NetworkRecipe._SHARES, "reliability", "confidence")


class Head(Network):
    def __init__(self, width: int, n_clusters: int, recipe: SPICERecipe) -> None:
        super().__init__()
        self.layers = perceptron(width, *recipe.hidden, n_clusters)

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs, self.layers(inputs)


def prototype_losses(rivals: SideBySide, inputs: Tensor, variations: Tensor) -> Tensor:
    """One for each rival."""
    with torch.no_grad():
        members = assignments.prototype_members(inputs, rivals(inputs).mT.softmax(1).mT)
    return assignments.double_softmax_loss(rivals(variations).mT.softmax(1).mT, members)


class SPICE(NetworkClusterer):
    """Heads learn from the rows nearest their own prototypes; the best then learns from its reliable rows.

    It expects a pretrained encoder's features, which image files and text get by default. It ignores the confounder.
    """

    _method = "spice"
    _recipe_type = SPICERecipe
    _removes = False
    recipe_: SPICERecipe

    def _network_for(self, shape: list[int]) -> Head:
        return Head(math.prod(shape), self.n_clusters_, self.recipe_)

    def _phases(self, network: Head, data: Batches, confounder: Confounder) -> list[Phase]:
        recipe, everyone = self.recipe_, torch.arange(data.n_rows, device=data.generator.device)
        labels, is_reliable = torch.zeros_like(everyone), torch.ones_like(everyone, dtype=torch.bool)

        rivals = SideBySide(network.layers, recipe.heads, data.generator)

        def rivalry(rows: Tensor) -> Terms:
            return {"prototypes": prototype_losses(rivals, data[rows], data.augmented(rows)).mean()}

        @torch.no_grad()
        def keep_the_best_head() -> None:
            sample = data[data.shuffled(_ROWS_TO_JUDGE_HEADS)]
            rivals.copy_into(network.layers, int(prototype_losses(rivals, sample, sample).argmin()))
            labels.copy_(data.through(network.layers, everyone).argmax(1))
            if data.n_rows > 1:
                count = min(recipe.neighbours, 1 + data.n_rows // (4 * self.n_clusters_))
                neighbours = everyone.new_tensor(nearest(normalize(data[everyone].cpu().numpy()), count))
                is_reliable.copy_((labels[neighbours] == labels[:, None]).float().mean(1) >= recipe.reliability)

        def semi_supervised(rows: Tensor) -> Terms:
            clean, noisy = network.layers(torch.cat([data[rows], data.augmented(rows, 2.0)])).chunk(2)
            certainty, guesses = clean.detach().softmax(1).max(1)
            taught = functional.cross_entropy(clean, labels[rows], reduction="none")
            consistent = functional.cross_entropy(noisy, guesses, reduction="none")
            return {
                "reliable": (taught * is_reliable[rows]).mean(),
                "consistency": (consistent * (certainty >= recipe.confidence)).mean(),
            }

        return [
            Phase(recipe.warm_up, rivalry, helpers=[rivals]),
            Phase(1 - recipe.warm_up, semi_supervised, keep_the_best_head, carried=lambda: [labels, is_reliable]),
        ]
