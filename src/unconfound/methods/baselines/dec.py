"""DEC (Xie, Girshick and Farhadi 2016) and IDEC (Guo, Gao, Liu and Yin 2017)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.deep import assignments, images
from unconfound.deep.batches import Batches, draw
from unconfound.deep.centroids import ROWS_FOR_KMEANS, MovingCentroids
from unconfound.deep.clustering import ClusteringNetwork, fit_network
from unconfound.deep.export import as_array, exported
from unconfound.deep.trainer import Phase, Terms
from unconfound.methods.baselines.recipes import DECRecipe
from unconfound.model.heads import Head, StudentT
from unconfound.model.method import Problem, Solution
from unconfound.model.network import Network


class Autoencoder(nn.Module):
    def __init__(self, shape: list[int], hidden: tuple[int, ...], code: int) -> None:
        super().__init__()
        self.encoder, self.decoder = images.encoder(shape, hidden, code), images.decoder(shape, hidden, code)


class EmbeddedClusters(Autoencoder, ClusteringNetwork):
    def __init__(self, shape: list[int], n_clusters: int, recipe: DECRecipe) -> None:
        super().__init__(shape, recipe.hidden, recipe.code)
        self.centres = nn.Parameter(torch.zeros(n_clusters, recipe.code))

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.encoder(inputs)
        return codes, assignments.student_logits(codes, self.centres)

    def export(self) -> tuple[Network, Head]:
        return exported(self.encoder), StudentT(as_array(self.centres))

    @torch.no_grad()
    def place_centres(self, data: Batches, rows: Tensor) -> None:
        """By k-means on these rows' codes."""
        codes, seed = data.through(self.encoder, rows[:ROWS_FOR_KMEANS]), int(draw(2**31, 1, data.generator))
        self.centres.copy_(MovingCentroids.from_kmeans(codes, len(self.centres), len(codes), 0.0, seed).centres)


def reconstruction(network: Autoencoder, data: Batches, rows: Tensor) -> Terms:
    inputs = data.augmented(rows)
    return {"reconstruction": _error(network.decoder(network.encoder(inputs)), inputs, data, rows)}


def sharpening(
    network: EmbeddedClusters, data: Batches, rows: Tensor, *, decode: bool = False, groups: Tensor | None = None
) -> tuple[Terms, Tensor]:
    """The clean rows give the target, and their variations are drawn to it. Also returns the soft assignment."""
    inputs = data.augmented(rows)
    codes, logits = network.place(inputs)
    with torch.no_grad():
        clean_logits = network.place(data[rows])[1] if data.strength else logits
        target = assignments.sharpened(clean_logits.softmax(1), groups)
    terms = {"sharpening": assignments.divergence(target, logits.log_softmax(1))}
    if decode:
        terms["reconstruction"] = _error(network.decoder(codes), inputs, data, rows)
    return terms, logits.softmax(1)


def _error(rebuilt: Tensor, inputs: Tensor, data: Batches, rows: Tensor) -> Tensor:
    """Noise is to be removed, but a warped image is an image in its own right."""
    return functional.mse_loss(rebuilt, data[rows] if len(data.shape) == 1 else inputs)


def phases(network: EmbeddedClusters, data: Batches, recipe: DECRecipe, *, decode: bool = False) -> list[Phase]:
    """Pretraining, and then clustering."""
    return [
        Phase(recipe.warm_up, partial(reconstruction, network, data), is_replayable=data.rows.is_on_device),
        Phase(
            1 - recipe.warm_up,
            lambda rows: sharpening(network, data, rows, decode=decode)[0],
            lambda: network.place_centres(data, data.shuffled()),
            recipe.clustering_pace,
            is_replayable=data.rows.is_on_device,
        ),
    ]


def fit(problem: Problem, recipe: DECRecipe, *, decode: bool = False) -> Solution:
    return fit_network(
        problem,
        recipe,
        lambda shape: EmbeddedClusters(shape, problem.n_clusters, recipe),
        lambda network, data, _: phases(network, data, recipe, decode=decode),
        {"reconstruction": 1.0, "sharpening": recipe.sharpening_weight},
    )


fit_idec = partial(fit, decode=True)
