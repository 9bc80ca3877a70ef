"""What the methods that train one network share. Such a method supplies a recipe, a network and phases."""

from abc import abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, cluster_means, some_rows
from unconfound.data.records import sound
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import Phase, train
from unconfound.encoding.views import Encoding
from unconfound.estimator.base import Clusterer
from unconfound.model.feed import Batches, Feed
from unconfound.model.recipe import Recipe

NEEDS_IMAGES = "needs images (an array of rows × height × width, or files with --image-encoder pixels)"
_ROWS_FOR_CENTRES = 5_000


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Recipe):
    components: int | None = 64  # None trains on the raw features, as convolutions always do
    hidden: tuple[int, ...] = (256, 256)
    images: Literal["auto", "required", "flatten"] = "auto"  # whether they get convolutions and warps
    image_steps: int = 800  # replaces `steps` for them
    augmentation: float = 1.0  # the strength of the warps of an image, or of the noise on any other row


class Network(nn.Module):
    @abstractmethod
    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding, and the logit of each cluster."""

    def embedding_and_costs(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        network, (rows,) = layers.near(self, inputs)
        embedding, logits = network.place(rows)
        return embedding.cpu().numpy(), -logits.log_softmax(1).cpu().numpy()


class NetworkClusterer(Clusterer):
    recipe_: NetworkRecipe

    @abstractmethod
    def _network_for(self, shape: list[int]) -> Network:
        """A network for rows of this shape, with its weights not yet drawn."""

    @abstractmethod
    def _phases(self, network: Any, data: Batches, confounder: Confounder) -> list[Phase]:
        """The stretches of training. A term of the loss is weighted by the recipe's `TERM_weight`, if it has one."""

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        if recipe.images == "required" and encoding is not None and not encoding.image_shape:
            return NEEDS_IMAGES
        return None

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        recipe, generator = self.recipe_, seeded_generator(self.device, rng)
        image_shape = None if recipe.images == "flatten" else self._encoding.image_shape
        self._feed = feed = self._feed_for(views, image_shape, rng)
        inputs = feed.in_float32(views)
        data = Batches(inputs, feed.shape, recipe.augmentation, generator)
        network = self._network_for(feed.shape)
        layers.initialise(network, generator)
        phases = self._phases(network, data, confounder.imputed(inputs, rng) if self._removes else confounder)
        schedule = replace(recipe, steps=recipe.image_steps) if image_shape else recipe
        self.history_ = train(network, phases, recipe._weights(), schedule, len(inputs), generator, self.progress)
        self._network = layers.for_prediction(network)
        rows = some_rows(len(inputs), _ROWS_FOR_CENTRES, rng)
        embedding, costs = self._placed([view[rows] for view in views])
        self.cluster_centers_ = cluster_means(embedding, costs.argmin(1), self.n_clusters_)

    def _feed_for(self, views: list[Matrix], image_shape: list[int] | None, rng: np.random.Generator) -> Feed:
        return Feed.fit(views, self.recipe_.components, image_shape, rng)

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        return self._network.embedding_and_costs(self._feed(views))

    def _state(self) -> dict[str, Any]:
        return {"feed": asdict(self._feed), "network": layers.get_arrays(self._network)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._feed = sound(Feed(**state["feed"]))
        self._network = layers.set_arrays(lambda: self._network_for(self._feed.shape), state["network"])
