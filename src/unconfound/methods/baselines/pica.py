"""PICA: partition confidence maximisation (Huang, Gong and Zhu 2020)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from unconfound.data.confounder import Confounder
from unconfound.deep import assignments, images
from unconfound.deep.clustering import Network, NetworkClusterer, NetworkRecipe
from unconfound.deep.layers import Linear
from unconfound.deep.trainer import Phase, Terms
from unconfound.model.feed import Batches


@dataclass(frozen=True, kw_only=True)
class PICARecipe(NetworkRecipe):
    images: Literal["auto", "required", "flatten"] = "required"
    code: int = 128
    overclustering: int = 7  # the auxiliary head has this many times the clusters
    evenness_weight: float = 2.0  # the paper's λ


class TwoHeads(Network):
    def __init__(self, shape: list[int], n_clusters: int, recipe: PICARecipe) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            images.encoder(shape, recipe.hidden, recipe.code), nn.BatchNorm1d(recipe.code), nn.ReLU()
        )
        self.head, self.auxiliary = (Linear(recipe.code, n_clusters * factor) for factor in (1, recipe.overclustering))

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(inputs)
        return features, self.head(features)


class PICA(NetworkClusterer):
    """The partition of images that is most confident and survives their augmentation. It ignores the confounder."""

    _method = "pica"
    _recipe_type = PICARecipe
    _removes = False
    recipe_: PICARecipe

    def _network_for(self, shape: list[int]) -> TwoHeads:
        return TwoHeads(shape, self.n_clusters_, self.recipe_)

    def _phases(self, network: TwoHeads, data: Batches, confounder: Confounder) -> list[Phase]:
        def terms(rows: Tensor) -> Terms:
            features = network.encoder(torch.cat([data[rows], data.augmented(rows)]))
            main, auxiliary = (head(features).softmax(1).chunk(2) for head in (network.head, network.auxiliary))
            return {
                "uncertainty": assignments.partition_uncertainty(*main),
                "auxiliary": assignments.partition_uncertainty(*auxiliary),
                "evenness": assignments.unevenness(main[0]) + assignments.unevenness(auxiliary[0]),
            }

        return [Phase(1.0, terms)]
