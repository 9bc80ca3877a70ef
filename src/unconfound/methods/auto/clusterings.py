"""The ways in which Auto clusters each space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from unconfound.algorithms import graphs, mixtures
from unconfound.algorithms.kmeans import KMeans
from unconfound.data.matrices import leading_components, some_rows
from unconfound.methods.auto.spaces import Space

_ROWS_FOR_KMEANS = 6_000
_STARTS_A_RESTART = 2
_PIECES_A_CLUSTER = 4
_SPARE_PIECES = (8, 100)  # the fewest and the most
_COMPONENTS_FOR_ONE_SHAPE = 30
_COMPONENTS_FOR_OWN_SHAPES = 20  # each cluster then has a covariance to estimate
_SPARE_COMPONENTS = 8  # beyond one for each cluster


@dataclass
class Clusterer:
    """One space, and the clusters from which its mixtures start."""

    space: Space
    n_clusters: int
    restarts: int
    rng: np.random.Generator

    def kmeans(self, points: np.ndarray, count: int | None = None, **options: Any) -> np.ndarray:
        count = count or self.n_clusters
        points = points.astype(np.float32)
        sample = points[some_rows(len(points), max(_ROWS_FOR_KMEANS, count), self.rng)]
        options = {"n_init": _STARTS_A_RESTART * self.restarts, "random_state": self.rng.integers(2**31), **options}
        return KMeans(count, **options).fit(sample).predict(points).astype(np.intp)

    @cached_property
    def by_direction(self) -> np.ndarray:
        return self.kmeans(self.space.points)

    @cached_property
    def communities(self) -> np.ndarray:
        """Many small pieces in the graph's spectrum, merged where they share the most edges."""
        fewest, most = _SPARE_PIECES
        count = min(_PIECES_A_CLUSTER * self.n_clusters + fewest, self.n_clusters + most, len(self.space.rows))
        pieces = self.kmeans(normalize(self.space.spectrum(self.n_clusters)), count, n_init=1)
        return graphs.smoothed(self.space.graph, graphs.merged(self.space.graph, pieces, self.n_clusters))


def _shared_shape(clusterer: Clusterer) -> np.ndarray:
    rows = leading_components(clusterer.space.rows, _COMPONENTS_FOR_ONE_SHAPE)
    return mixtures.shared_covariance_mixture(rows, clusterer.by_direction)


def _own_shapes(clusterer: Clusterer) -> np.ndarray:
    count = min(_COMPONENTS_FOR_OWN_SHAPES, clusterer.n_clusters + _SPARE_COMPONENTS)
    return mixtures.own_covariance_mixture(leading_components(clusterer.space.rows, count), clusterer.communities)


@dataclass(frozen=True)
class Clustering:
    function: Callable[[Clusterer], np.ndarray]
    suits_an_embedding: bool = False  # whose clusters are already round, and whose lengths all matter


CLUSTERINGS = {
    "merged communities": Clustering(lambda clusterer: clusterer.communities, suits_an_embedding=True),
    "a mixture of own shapes": Clustering(_own_shapes),
    "k-means": Clustering(lambda clusterer: clusterer.kmeans(clusterer.space.rows), suits_an_embedding=True),
    "k-means on directions": Clustering(lambda clusterer: clusterer.by_direction),
    "a mixture of one shape": Clustering(_shared_shape),
}


@dataclass(frozen=True)
class Candidate:
    space: Space
    clustering: str
    labels: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.space.name} with {self.clustering}"


def candidates(space: Space, n_clusters: int, restarts: int, rng: np.random.Generator) -> list[Candidate]:
    clusterer = Clusterer(space, n_clusters, restarts, rng)
    return [
        Candidate(space, name, clustering.function(clusterer))
        for name, clustering in CLUSTERINGS.items()
        if clustering.suits_an_embedding or not space.is_embedding
    ]
