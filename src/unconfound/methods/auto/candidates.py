"""Ways to cluster one corrected space. They share its neighbour graph and that graph's spectrum."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from unconfound.algorithms import graphs
from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import on_sphere, some_rows

_NEIGHBOURS = 15
_ROWS_FOR_KMEANS = 6_000


@dataclass(frozen=True)
class Space:
    name: str
    rows: np.ndarray
    n_clusters: int
    points: np.ndarray  # the rows on a sphere
    graph: sparse.csr_array

    @classmethod
    def of(cls, name: str, rows: np.ndarray, n_clusters: int) -> "Space":
        points, count = on_sphere(rows - rows.mean(0)), min(_NEIGHBOURS, 1 + len(rows) // (3 * n_clusters))
        return cls(name, rows, n_clusters, points, graphs.neighbour_graph(nearest(points, count)))

    @cached_property
    def n_islands(self) -> int:
        return int(sparse.csgraph.connected_components(self.graph, directed=False)[0])

    @cached_property
    def vectors(self) -> np.ndarray:
        return graphs.spectrum(self.graph, self.n_clusters + min(self.n_clusters + 4, 50), np.random.default_rng(0))[1]


@dataclass(frozen=True)
class Candidate:
    space: Space
    clustering: str
    labels: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.space.name} with {self.clustering}"


def _kmeans(points: np.ndarray, count: int, starts: int, rng: np.random.Generator) -> np.ndarray:
    sample = points[some_rows(len(points), max(_ROWS_FOR_KMEANS, count), rng)].astype(np.float32)
    return KMeans(count, n_init=starts, random_state=rng.integers(2**31)).fit(sample).predict(points.astype(np.float32))


def _round(space: Space, effort: int, rng: np.random.Generator) -> np.ndarray:
    return _kmeans(space.rows, space.n_clusters, 3 * effort, rng)


def _spectral(space: Space, effort: int, rng: np.random.Generator) -> np.ndarray:
    coordinates = normalize(space.vectors[:, : space.n_clusters])
    return graphs.smoothed(space.graph, _kmeans(coordinates, space.n_clusters, 2 * effort, rng))


def _merged(space: Space, effort: int, rng: np.random.Generator) -> np.ndarray:
    count = min(space.n_clusters + min(3 * space.n_clusters + 8, 100), len(space.rows))
    pieces = _kmeans(normalize(space.vectors), count, 1, rng)
    return graphs.smoothed(space.graph, graphs.merged(space.graph, pieces, space.n_clusters))


CLUSTERINGS = {"k-means": _round, "spectral clusters": _spectral, "merged communities": _merged}


def candidates(space: Space, restarts: int, rng: np.random.Generator) -> Iterator[Candidate]:
    for name, clustering in CLUSTERINGS.items():
        for _ in range(restarts if clustering is _merged else 1):  # the others choose among their own restarts
            yield Candidate(space, name, clustering(space, restarts, rng).astype(np.intp))
