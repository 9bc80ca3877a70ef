"""The ways in which Auto clusters each space."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from sklearn.preprocessing import normalize

from unconfound.algorithms import graphs, mixtures
from unconfound.algorithms.kmeans import KMeans
from unconfound.data.matrices import leading_components, some_rows
from unconfound.methods.auto.spaces import Space
from unconfound.system.threads import at_once, own_generator

_ROWS_FOR_KMEANS = 6_000
_STARTS_A_RESTART = 2
_MICROCLUSTERS_A_CLUSTER = 4
_SPARE_MICROCLUSTERS = (8, 100)  # the fewest and the most
_COMPONENTS_FOR_ONE_SHAPE = 30
_COMPONENTS_FOR_OWN_SHAPES = 20  # each cluster then has a covariance to estimate
_SPARE_COMPONENTS = 8  # beyond one for each cluster


@dataclass
class Clusterer:
    """The ways to cluster one space."""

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

    def by_distance(self) -> np.ndarray:
        return self.kmeans(self.space.rows)

    def by_direction(self) -> np.ndarray:
        return self.kmeans(self.space.points)

    def communities(self) -> np.ndarray:
        """Many small microclusters in the graph's spectrum, merged where they share the most edges."""
        fewest, most = _SPARE_MICROCLUSTERS
        count = min(_MICROCLUSTERS_A_CLUSTER * self.n_clusters + fewest, self.n_clusters + most, len(self.space.rows))
        microclusters = self.kmeans(normalize(self.space.spectrum(self.n_clusters)), count, n_init=1)
        return graphs.smoothed(self.space.graph, graphs.merged(self.space.graph, microclusters, self.n_clusters))

    def shared_shape(self, start: np.ndarray) -> np.ndarray:
        return mixtures.shared_covariance_mixture(leading_components(self.space.rows, _COMPONENTS_FOR_ONE_SHAPE), start)

    def own_shapes(self, start: np.ndarray) -> np.ndarray:
        count = min(_COMPONENTS_FOR_OWN_SHAPES, self.n_clusters + _SPARE_COMPONENTS)
        return mixtures.own_covariance_mixture(leading_components(self.space.rows, count), start)


Start: TypeAlias = Callable[[Clusterer], np.ndarray]


@dataclass(frozen=True)
class Clustering:
    start: Start
    mixture: Callable[[Clusterer, np.ndarray], np.ndarray] | None = None
    suits_an_embedding: bool = False  # whose clusters are already round, and whose lengths all matter

    def finished(self, clusterer: Clusterer, start: np.ndarray) -> np.ndarray:
        return start if self.mixture is None else self.mixture(clusterer, start)


# Those of one start stand together, since they share it.
CLUSTERINGS = {
    "merged communities": Clustering(Clusterer.communities, suits_an_embedding=True),
    "a mixture of own shapes": Clustering(Clusterer.communities, Clusterer.own_shapes),
    "k-means": Clustering(Clusterer.by_distance, suits_an_embedding=True),
    "k-means on directions": Clustering(Clusterer.by_direction),
    "a mixture of one shape": Clustering(Clusterer.by_direction, Clusterer.shared_shape),
}


@dataclass(frozen=True)
class Candidate:
    space: Space
    clustering: str
    labels: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.space.name} with {self.clustering}"


def candidates(spaces: Sequence[Space], n_clusters: int, restarts: int, rng: np.random.Generator) -> list[Candidate]:
    jobs = []
    for space in spaces:
        suited = [name for name, each in CLUSTERINGS.items() if each.suits_an_embedding or not space.is_embedding]
        for start, names in groupby(suited, lambda name: CLUSTERINGS[name].start):
            jobs.append(partial(_from, start, list(names), Clusterer(space, n_clusters, restarts, own_generator(rng))))
    return [each for found in at_once(jobs) for each in found]


def _from(start: Start, names: list[str], clusterer: Clusterer) -> list[Candidate]:
    labels = start(clusterer)
    return [Candidate(clusterer.space, name, CLUSTERINGS[name].finished(clusterer, labels)) for name in names]
