"""Rows divided into many small clusters, which are the leaves of a tree or the landmarks of a model."""

import numpy as np
from scipy import sparse

from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN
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


def microclusters(points: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, and each row's nearest. Each is a mean of enough rows to store, unless it is of all."""
    distances = squared_distances(points, microcluster_centres(points, max(count, 1), rng))
    while True:
        centres = _means(points, _without_small_ones(distances))
        distances = squared_distances(points, centres)
        labels = distances.argmin(1)
        if len(centres) == 1 or np.bincount(labels, minlength=len(centres)).min() >= FEWEST_IN_A_MEAN:
            return centres, labels


def _without_small_ones(distances: np.ndarray) -> np.ndarray:
    """Each row's nearest centre, once those with too few rows have been dropped, the smallest first."""
    labels = distances.argmin(1)
    sizes = np.bincount(labels, minlength=distances.shape[1])
    left = np.flatnonzero(sizes)
    while len(left) > 1 and sizes[smallest := left[sizes[left].argmin()]] < FEWEST_IN_A_MEAN:
        left = left[left != smallest]
        orphans = np.flatnonzero(labels == smallest)
        labels[orphans] = left[distances[orphans][:, left].argmin(1)]
        np.add.at(sizes, labels[orphans], 1)
    return labels


def microclusters_within(
    points: np.ndarray, classes: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Divide each class into at most its one of `counts`. Gives the centres, their classes, and each row's own.

    A class with no rows gets one centre, at the mean of all.
    """
    centres: list[np.ndarray] = []
    labels = np.empty(len(points), np.intp)
    for number, count in enumerate(counts):
        members = np.flatnonzero(classes == number)
        own, nearest = microclusters(points[members], count, rng) if len(members) else (points.mean(0)[None], members)
        labels[members] = sum(map(len, centres)) + nearest
        centres.append(own)
    return np.vstack(centres), np.repeat(np.arange(len(counts)), [len(own) for own in centres]), labels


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
