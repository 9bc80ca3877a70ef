"""RUV: removal of unwanted variation by regression (Jacob, Gagnon-Bartsch and Speed 2016), then k-means."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from unconfound.algorithms.effects import Regression
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, pieces
from unconfound.data.records import Grid, Vector, require, sound
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import Phase, train
from unconfound.estimator.base import Clusterer
from unconfound.methods.baselines.dec import Autoencoder, reconstruction
from unconfound.methods.baselines.kmeans import Centres, KMeansRecipe
from unconfound.model.feed import Batches, Feed
from unconfound.model.recipe import Recipe

_LATENT_COMPONENTS = 64


@dataclass(frozen=True, kw_only=True)
class RUVRecipe(KMeansRecipe, Recipe):
    """The schedule and sizes are those of the latent variant's autoencoder."""

    hidden: tuple[int, ...] = (256, 256)
    code: int = 20


@dataclass(frozen=True)
class Effects:
    """`row ≈ offset + design @ coefficients`. `span` holds the directions of the effects."""

    coefficients: Grid
    offset: Vector
    mean: Vector
    span: Grid

    def __post_init__(self) -> None:
        require(np.shape(self.span)[-1] <= len(self.span), "the span of the effects")

    def projected_out(self, centred: np.ndarray) -> np.ndarray:
        return centred - centred @ self.span @ self.span.T


@dataclass(eq=False, repr=False, kw_only=True)
class RUV(Clusterer):
    """Regress the features on the confounder, subtract, and run k-means.

    It is the one method whose labels use the group: `labels_` and `predict(X, confounder=…)` subtract a known group's
    effect. For any other row, and in `transform`, the directions of the effects are projected out instead.

    `variant` is "raw", or "latent" to do all this on an autoencoder's code.
    """

    variant: str = "raw"

    _method = "ruv"
    _recipe_type = RUVRecipe
    _variants = ("raw", "latent")
    _labels_use_groups = True
    if TYPE_CHECKING:
        recipe_ = RUVRecipe()

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        recipe, is_latent = self.recipe_, self.variant == "latent"
        self._feed = Feed.fit(views, recipe.components or (_LATENT_COMPONENTS if is_latent else None), None, rng)
        self._network: Autoencoder | None = None
        self.history_ = []
        if is_latent:
            self._train_autoencoder(self._feed(views), seeded_generator(self.device, rng))
        runs = pieces(views[0].shape[0], self._encoding.width)
        rows = np.concatenate([self._coded([view[run] for view in views]) for run in runs])
        regression = Regression(confounder.imputed(rows, rng).design())
        mean, coefficients = rows.mean(0), regression.coefficients(rows)
        shifts, offset = regression.fitted(coefficients), mean - regression.mean @ coefficients
        self._effects = Effects(coefficients, offset, mean, _span(shifts, rows.var(0).sum()))
        residuals = rows - mean - shifts
        self._centres = Centres.fit(residuals, self.n_clusters_, recipe.restarts, self.random_state, rng)
        self.cluster_centers_ = self._centres.centres

    def _train_autoencoder(self, inputs: np.ndarray, generator: torch.Generator) -> None:
        network = Autoencoder(self._feed.shape, self.recipe_.hidden, self.recipe_.code)
        data = Batches(inputs, self._feed.shape, 0.0, generator)
        layers.initialise(network, generator)
        phases = [Phase(1.0, lambda rows: reconstruction(network, data, rows))]
        self.history_ = train(network, phases, {}, self.recipe_, len(inputs), generator, self.progress)
        self._network = layers.for_prediction(network)

    def _coded(self, views: list[Matrix]) -> np.ndarray:
        rows = self._feed(views)
        if self._network is None:
            return rows
        network, inputs = layers.near(self._network, rows)
        return network.encoder(*inputs).cpu().numpy()

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        rows = self._effects.projected_out(self._coded(views) - self._effects.mean)
        centres = self._effects.projected_out(self.cluster_centers_)
        return rows, replace(self._centres, centres=centres).costs(rows)

    def _place_in_groups(self, views: list[Matrix], confounder: Confounder) -> tuple[np.ndarray, np.ndarray]:
        confounder = confounder.recoded(self._variables)
        rows = self._coded(views) - self._effects.offset - confounder.design() @ self._effects.coefficients
        costs = self._centres.costs(rows)
        if len(unknown := np.flatnonzero(np.isnan(confounder.codes).any(1))):
            rows[unknown], costs[unknown] = self._place([view[unknown] for view in views])
        return rows, costs

    def _state(self) -> dict[str, Any]:
        return {
            "feed": asdict(self._feed),
            "network": self._network and layers.get_arrays(self._network),
            "effects": asdict(self._effects),
            "variance": self._centres.variance,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._feed, self._centres = (
            sound(Feed(**state["feed"])),
            sound(Centres(self.cluster_centers_, state["variance"])),
        )
        self._effects = sound(Effects(**state["effects"]))
        self._network = None
        if state["network"] is not None:
            network = partial(Autoencoder, self._feed.shape, self.recipe_.hidden, self.recipe_.code)
            self._network = layers.set_arrays(network, state["network"])


def _span(shifts: np.ndarray, total_variance: float) -> np.ndarray:
    """Orthonormal directions of the effects: the strongest half of all at most, so that some are left to cluster in."""
    variances, directions = np.linalg.eigh(shifts.T @ shifts / len(shifts))
    count = min(int((variances > 1e-10 * total_variance).sum()), len(variances) // 2)
    return directions[:, ::-1][:, :count].copy()
