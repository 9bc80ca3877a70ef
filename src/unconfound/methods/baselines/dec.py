"""DEC (Xie, Girshick and Farhadi 2016) and IDEC (Guo, Gao, Liu and Yin 2017)."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.data.confounder import Confounder
from unconfound.deep import assignments, images
from unconfound.deep.batches import draw
from unconfound.deep.centroids import ROWS_FOR_KMEANS, MovingCentroids
from unconfound.deep.clustering import Network, NetworkClusterer, NetworkRecipe
from unconfound.deep.trainer import Phase, Terms
from unconfound.model.feed import Batches


@dataclass(frozen=True, kw_only=True)
class DECRecipe(NetworkRecipe):
    steps: int = 1_200
    image_steps: int = 2_000
    augmentation: float = 0.5
    code: int = 10
    clustering_pace: float = 0.25  # the learning rate once there are clusters, as a share of that before
    sharpening_weight: float = 0.1  # IDEC's γ

    @classmethod
    def paper(cls) -> Self:
        """The papers' network on the raw features, with as many steps as DEC gives to fine-tuning."""
        return cls(
            steps=100_000,
            learning_rate=1e-3,
            max_rows=None,
            components=None,
            hidden=(500, 500, 2000),
            images="flatten",
            augmentation=0.0,
        )


class Autoencoder(nn.Module):
    def __init__(self, shape: list[int], hidden: tuple[int, ...], code: int) -> None:
        super().__init__()
        self.encoder, self.decoder = images.encoder(shape, hidden, code), images.decoder(shape, hidden, code)


class EmbeddedClusters(Autoencoder, Network):
    def __init__(self, shape: list[int], n_clusters: int, recipe: DECRecipe) -> None:
        super().__init__(shape, recipe.hidden, recipe.code)
        self.centres = nn.Parameter(torch.zeros(n_clusters, recipe.code))

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.encoder(inputs)
        return codes, assignments.student_logits(codes, self.centres)

    @torch.no_grad()
    def place_centres(self, data: Batches, rows: Tensor) -> None:
        """By k-means on these rows' codes."""
        codes, seed = data.through(self.encoder, rows[:ROWS_FOR_KMEANS]), int(draw(2**31, 1, data.generator))
        self.centres.copy_(MovingCentroids.from_kmeans(codes, len(self.centres), len(codes), 0.0, seed).centres)


def reconstruction(network: Autoencoder, data: Batches, rows: Tensor) -> Terms:
    inputs = data.augmented(rows)
    return {"reconstruction": _error(network.decoder(network.encoder(inputs)), inputs, data, rows)}


def sharpening(network: EmbeddedClusters, data: Batches, rows: Tensor, *, decode: bool = False) -> tuple[Terms, Tensor]:
    """The clean rows give the target, and their variations are drawn to it. Also returns the soft assignment."""
    inputs = data.augmented(rows)
    codes, logits = network.place(inputs)
    with torch.no_grad():
        target = assignments.sharpened((network.place(data[rows])[1] if data.strength else logits).softmax(1))
    terms = {"sharpening": assignments.divergence(target, logits.log_softmax(1))}
    if decode:
        terms["reconstruction"] = _error(network.decoder(codes), inputs, data, rows)
    return terms, logits.softmax(1)


def _error(rebuilt: Tensor, inputs: Tensor, data: Batches, rows: Tensor) -> Tensor:
    """Noise is to be removed, but a warped image is an image in its own right."""
    return functional.mse_loss(rebuilt, data[rows] if len(data.shape) == 1 else inputs)


class DEC(NetworkClusterer):
    """Pretrain an autoencoder, then sharpen soft assignments in its code. It ignores the confounder."""

    _method = "dec"
    _recipe_type = DECRecipe
    _removes = False
    _keeps_decoding = False
    recipe_: DECRecipe

    def _network_for(self, shape: list[int]) -> EmbeddedClusters:
        return EmbeddedClusters(shape, self.n_clusters_, self.recipe_)

    def _phases(self, network: EmbeddedClusters, data: Batches, confounder: Confounder) -> list[Phase]:
        return [
            Phase(self.recipe_.warm_up, partial(reconstruction, network, data)),
            Phase(
                1 - self.recipe_.warm_up,
                lambda rows: sharpening(network, data, rows, decode=self._keeps_decoding)[0],
                lambda: network.place_centres(data, data.shuffled()),
                self.recipe_.clustering_pace,
            ),
        ]


class IDEC(DEC):
    """DEC that goes on reconstructing while it clusters, which keeps the code faithful. It ignores the confounder."""

    _method = "idec"
    _keeps_decoding = True
