"""Rows divided into many small microclusters, from which a tree is built."""

import numpy as np
from scipy import sparse

from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.seeding import spread_out
from unconfound.data.matrices import indicators, squared_distances

_STEPS = 12  # of k-means; microclusters need only be small and round
_FEWEST_FOR_SCIKIT_LEARN = 20_000  # distances; for fewer, its checks take longer than the work
_SMOOTHING_ROUNDS = 2


def microcluster_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` centres, by a rough k-means."""
    if len(points) * count >= _FEWEST_FOR_SCIKIT_LEARN:
        kmeans = KMeans(count, n_init=1, max_iter=_STEPS, random_state=rng.integers(2**31))
        labels = kmeans.fit_predict(points.astype(np.float32))
    else:
        labels = squared_distances(points, spread_out(points, count, rng)).argmin(1)
        for _ in range(_STEPS):
            previous = labels
            labels = squared_distances(points, _means(points, labels)).argmin(1)
            if np.array_equal(labels, previous):
                break
    return _means(points, labels)


def graph_microclusters(
    points: np.ndarray, graph: sparse.csr_array, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's microcluster. Rows then follow their neighbours, so that few straddle a gap in the graph."""
    labels = squared_distances(points, microcluster_centres(points, count, rng)).argmin(1)
    for _ in range(_SMOOTHING_ROUNDS):
        pull = (graph @ indicators(labels)).toarray()
        labels = np.unique((pull / np.sqrt(pull.sum(0) + 1e-12)).argmax(1), return_inverse=True)[1]
    return labels


def _means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the labels that have rows."""
    sizes = np.bincount(labels)
    sizes = sizes[sizes > 0]
    sums = np.add.reduceat(points[np.argsort(labels, kind="stable")], sizes.cumsum() - sizes, dtype=np.float64)
    return sums / sizes[:, None]
