"""Contrastive Clustering (Li, Hu, Liu, Peng, Zhou and Peng 2021)."""

from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from unconfound.data.matrices import Matrix
from unconfound.deep import assignments
from unconfound.deep.batches import Batches
from unconfound.deep.clustering import ClusteringNetwork, backbone, fit_network
from unconfound.deep.layers import perceptron
from unconfound.deep.trainer import Phase, Terms
from unconfound.methods.baselines.recipes import ContrastiveRecipe
from unconfound.model.method import Problem, Solution
from unconfound.model.preprocessor import Preprocessor


class Projectors(ClusteringNetwork):
    def __init__(self, shape: list[int], n_clusters: int, recipe: ContrastiveRecipe) -> None:
        super().__init__()
        code = recipe.code
        self.encoder = backbone(shape, recipe.hidden, code)
        self.rows, self.clusters = perceptron(code, code, code // 2 + 1), perceptron(code, code, n_clusters)


def fit(problem: Problem, recipe: ContrastiveRecipe) -> Solution:
    widths: list[int] = []  # of each view among the network's inputs

    def preprocess(views: list[Matrix], *options: Any) -> Preprocessor:
        by_view = [Preprocessor.fit([view], *options) for view in views]
        widths.extend(each.shape[0] for each in by_view)
        return _side_by_side(by_view)

    return fit_network(
        problem,
        recipe,
        lambda shape: Projectors(shape, problem.n_clusters, recipe),
        lambda network, data, _: _phases(network, data, widths, recipe),
        {"rows": 1.0, "clusters": 1.0, "evenness": 1.0},
        preprocess=preprocess,
    )


def _side_by_side(by_view: list[Preprocessor]) -> Preprocessor:
    """Each view keeps components of its own, so that it can be shown to the network alone."""
    if len(by_view) == 1:
        return by_view[0]
    axes = block_diag(*((np.eye(len(each.centre)) if each.axes is None else each.axes) / each.unit for each in by_view))
    return Preprocessor(np.concatenate([each.centre for each in by_view]), axes, 1.0, [axes.shape[1]])


def _phases(network: Projectors, data: Batches, widths: list[int], recipe: ContrastiveRecipe) -> list[Phase]:
    generator = data.generator
    n_views = len(widths)
    view_of_input = torch.as_tensor(np.repeat(np.arange(n_views), widths), device=generator.device)

    def terms(rows: Tensor) -> Terms:
        inputs = data.augmented(rows.repeat(2))
        if n_views > 1:  # the two sides see complementary halves of each row's views
            order = torch.rand((len(rows), n_views), generator=generator, device=generator.device).argsort(1)
            shown = (order < n_views // 2)[:, view_of_input]
            inputs = 2 * inputs * torch.cat([shown, ~shown])
        features, logits = network.place(inputs)
        first, second = logits.softmax(1).chunk(2)
        own, partner = network.rows(features).chunk(2)
        return {
            "rows": assignments.info_nce(own, partner, recipe.row_temperature),
            "clusters": assignments.info_nce(first.T, second.T, recipe.cluster_temperature),
            "evenness": assignments.unevenness(first) + assignments.unevenness(second),
        }

    return [Phase(1.0, terms)]
