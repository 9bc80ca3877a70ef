"""PICA: partition confidence maximisation (Huang, Gong and Zhu 2020)."""

import torch
from torch import Tensor

from unconfound.data.confounder import Confounder
from unconfound.deep import assignments
from unconfound.deep.batches import Batches
from unconfound.deep.clustering import ClusteringNetwork, backbone, fit_network
from unconfound.deep.layers import Linear
from unconfound.deep.trainer import Phase, Terms
from unconfound.methods.baselines.recipes import PICARecipe
from unconfound.model.method import Problem, Solution


class TwoHeads(ClusteringNetwork):
    def __init__(self, shape: list[int], n_clusters: int, recipe: PICARecipe) -> None:
        super().__init__()
        self.encoder = backbone(shape, recipe.hidden, recipe.code)
        self.clusters = Linear(recipe.code, n_clusters)
        self.auxiliary = Linear(recipe.code, n_clusters * recipe.overclustering)


def fit(problem: Problem, recipe: PICARecipe) -> Solution:
    weights = {"uncertainty": 1.0, "auxiliary": 1.0, "evenness": recipe.evenness_weight}
    return fit_network(problem, recipe, lambda shape: TwoHeads(shape, problem.n_clusters, recipe), _phases, weights)


def _phases(network: TwoHeads, data: Batches, confounder: Confounder) -> list[Phase]:
    def terms(rows: Tensor) -> Terms:
        features = network.encoder(torch.cat([data[rows], data.augmented(rows)]))
        main, auxiliary = (head(features).softmax(1).chunk(2) for head in (network.clusters, network.auxiliary))
        return {
            "uncertainty": assignments.partition_uncertainty(*main),
            "auxiliary": assignments.partition_uncertainty(*auxiliary),
            "evenness": assignments.unevenness(main[0]) + assignments.unevenness(auxiliary[0]),
        }

    return [Phase(1.0, terms, is_replayable=data.rows.is_on_device)]
