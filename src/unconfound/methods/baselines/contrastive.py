"""Contrastive Clustering (Li, Hu, Liu, Peng, Zhou and Peng 2021)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix
from unconfound.deep import assignments, images
from unconfound.deep.clustering import Network, NetworkClusterer, NetworkRecipe
from unconfound.deep.layers import perceptron
from unconfound.deep.trainer import Phase, Terms
from unconfound.encoding.views import Encoding
from unconfound.model.feed import Batches, Feed


@dataclass(frozen=True, kw_only=True)
class ContrastiveRecipe(NetworkRecipe):
    images: Literal["auto", "required", "flatten"] = "required"  # several views will do instead
    code: int = 128
    row_temperature: float = 0.5
    cluster_temperature: float = 1.0


class Projectors(Network):
    def __init__(self, shape: list[int], n_clusters: int, recipe: ContrastiveRecipe) -> None:
        super().__init__()
        code = recipe.code
        self.encoder = nn.Sequential(images.encoder(shape, recipe.hidden, code), nn.BatchNorm1d(code), nn.ReLU())
        self.rows, self.clusters = perceptron(code, code, code // 2 + 1), perceptron(code, code, n_clusters)

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(inputs)
        return features, self.clusters(features)


class ContrastiveClustering(NetworkClusterer):
    """Two augmentations of an image, or two views of a row, must agree in their rows and in their clusters.

    It ignores the confounder.
    """

    _method = "contrastive"
    _recipe_type = ContrastiveRecipe
    _removes = False
    recipe_: ContrastiveRecipe

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        if encoding is not None and len(encoding.views) > 1:
            return None
        objection = super()._objection(recipe, encoding, confounder)
        return objection and f"{objection} or several views"

    def _feed_for(self, views: list[Matrix], image_shape: list[int] | None, rng: np.random.Generator) -> Feed:
        """Each view keeps components of its own, so that it can be shown to the network alone."""
        feeds = [Feed.fit([view], self.recipe_.components, image_shape, rng) for view in views]
        self._view_of_input = np.repeat(np.arange(len(feeds)), [feed.shape[0] for feed in feeds])
        if len(feeds) == 1:
            return feeds[0]
        axes = block_diag(*((np.eye(len(f.centre)) if f.axes is None else f.axes) / f.unit for f in feeds))
        return Feed(np.concatenate([feed.centre for feed in feeds]), axes, 1.0, [axes.shape[1]])

    def _network_for(self, shape: list[int]) -> Projectors:
        return Projectors(shape, self.n_clusters_, self.recipe_)

    def _phases(self, network: Projectors, data: Batches, confounder: Confounder) -> list[Phase]:
        recipe, generator = self.recipe_, data.generator
        view_of_input = torch.as_tensor(self.__dict__.pop("_view_of_input"), device=generator.device)
        n_views = int(view_of_input.max()) + 1

        def terms(rows: Tensor) -> Terms:
            inputs = data.augmented(rows.repeat(2))
            if n_views > 1:  # the two sides see complementary halves of each row's views
                order = torch.rand((len(rows), n_views), generator=generator, device=generator.device).argsort(1)
                shown = (order < n_views // 2)[:, view_of_input]
                inputs = 2 * inputs * torch.cat([shown, ~shown])
            features, logits = network.place(inputs)
            (first, second), (own, partner) = logits.softmax(1).chunk(2), network.rows(features).chunk(2)
            return {
                "rows": assignments.info_nce(own, partner, recipe.row_temperature),
                "clusters": assignments.info_nce(first.T, second.T, recipe.cluster_temperature),
                "evenness": assignments.unevenness(first) + assignments.unevenness(second),
            }

        return [Phase(1.0, terms)]
