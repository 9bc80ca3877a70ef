"""SPICE: semantic pseudo-labelling (Niu, Shan and Wang 2022), on features that are already pretrained."""

import math

import torch
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional

from unconfound.algorithms.neighbours import nearest
from unconfound.deep import assignments
from unconfound.deep.batches import Batches
from unconfound.deep.clustering import ClusteringNetwork, fit_network
from unconfound.deep.layers import SideBySide, perceptron
from unconfound.deep.trainer import Phase, Terms
from unconfound.methods.baselines.recipes import SPICERecipe
from unconfound.model.method import Problem, Solution

_ROWS_TO_JUDGE_HEADS = 5_000


class ClusterHead(ClusteringNetwork):
    clusters: nn.Sequential

    def __init__(self, width: int, n_clusters: int, recipe: SPICERecipe) -> None:
        super().__init__()
        self.encoder, self.clusters = nn.Sequential(), perceptron(width, *recipe.hidden, n_clusters)


def prototype_losses(rivals: SideBySide, inputs: Tensor, variations: Tensor) -> Tensor:
    """One for each rival."""
    with torch.no_grad():
        members = assignments.prototype_members(inputs, rivals(inputs).mT.softmax(1).mT)
    return assignments.double_softmax_loss(rivals(variations).mT.softmax(1).mT, members)


def fit(problem: Problem, recipe: SPICERecipe) -> Solution:
    return fit_network(
        problem,
        recipe,
        lambda shape: ClusterHead(math.prod(shape), problem.n_clusters, recipe),
        lambda network, data, _: _phases(network, data, problem.n_clusters, recipe),
        {"prototypes": 1.0, "reliable": 1.0, "consistency": 1.0},
    )


def _phases(network: ClusterHead, data: Batches, n_clusters: int, recipe: SPICERecipe) -> list[Phase]:
    everyone = torch.arange(data.n_rows, device=data.generator.device)
    labels = torch.zeros_like(everyone)
    is_reliable = torch.ones_like(everyone, dtype=torch.bool)

    rivals = SideBySide(network.clusters, recipe.heads, data.generator)

    def rivalry(rows: Tensor) -> Terms:
        return {"prototypes": prototype_losses(rivals, data[rows], data.augmented(rows)).mean()}

    @torch.no_grad()
    def keep_the_best_head() -> None:
        sample = data[data.shuffled(_ROWS_TO_JUDGE_HEADS)]
        rivals.copy_into(network.clusters, int(prototype_losses(rivals, sample, sample).argmin()))
        labels.copy_(data.through(network.clusters, everyone).argmax(1))
        if data.n_rows > 1:
            count = min(recipe.neighbours, 1 + data.n_rows // (4 * n_clusters))
            neighbours = everyone.new_tensor(nearest(normalize(data[everyone].cpu().numpy()), count))
            is_reliable.copy_((labels[neighbours] == labels[:, None]).float().mean(1) >= recipe.reliability)

    def semi_supervised(rows: Tensor) -> Terms:
        clean, noisy = network.clusters(torch.cat([data[rows], data.augmented(rows, 2.0)])).chunk(2)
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
