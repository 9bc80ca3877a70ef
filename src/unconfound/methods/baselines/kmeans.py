"""Plain k-means, behind the same interface."""

from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, squared_distances
from unconfound.data.records import Grid, sound
from unconfound.estimator.base import Clusterer
from unconfound.model.feed import Feed
from unconfound.model.recipe import BaseRecipe


@dataclass(frozen=True, kw_only=True)
class KMeansRecipe(BaseRecipe):
    max_rows: int | None = 100_000
    components: int | None = None  # None keeps every feature, unless they are too many to hold dense
    restarts: int = 10


@dataclass(frozen=True)
class Centres:
    """k-means' result, with the spread that turns a distance into a logit."""

    centres: Grid
    variance: float

    @classmethod
    def fit(cls, rows: np.ndarray, n_clusters: int, restarts: int, seed: Any, rng: np.random.Generator) -> "Centres":
        """A whole-number `seed` goes to scikit-learn as it is, so the clusters are the ones that it would find."""
        seed = seed if isinstance(seed, Integral) else rng.integers(2**31)
        kmeans = KMeans(n_clusters, n_init=restarts, random_state=seed).fit(rows.astype(np.float32))
        return cls(kmeans.cluster_centers_.astype(np.float64), max(float(kmeans.inertia_) / rows.size, 1e-6))

    def costs(self, rows: np.ndarray) -> np.ndarray:
        return squared_distances(rows, self.centres) / (2 * self.variance * np.sqrt(rows.shape[1]))


class PlainKMeans(Clusterer):
    """k-means on the encoded features. It ignores the confounder, unless a bound is set."""

    _method = "kmeans"
    _recipe_type = KMeansRecipe
    _removes = False
    recipe_: KMeansRecipe

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        self._feed = Feed.fit(views, self.recipe_.components, None, rng)
        self._centres = Centres.fit(self._feed(views), self.n_clusters_, self.recipe_.restarts, self.random_state, rng)
        self.cluster_centers_, self.history_ = self._centres.centres, []

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        rows = self._feed(views)
        return rows, self._centres.costs(rows)

    def _state(self) -> dict[str, Any]:
        return {"feed": asdict(self._feed), "variance": self._centres.variance}

    def _restore(self, state: dict[str, Any]) -> None:
        self._feed, self._centres = (
            sound(Feed(**state["feed"])),
            sound(Centres(self.cluster_centers_, state["variance"])),
        )
