"""Rows divided into many small clusters, which are the leaves of a tree or the landmarks of a model."""

import numpy as np
from scipy import sparse

from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN
from unconfound.data.matrices import typical_size

_STEPS = 4  # of k-means; microclusters need only be small and round
_MOST_DENSE = 40_000  # clusters × rows, up to which a dense product is quicker than making a sparse one
_POWER_STEPS = 2  # for a cell's principal axis
_WORTH_A_SPLIT = 0.25  # of the largest cell's squared error: all such cells are split in one round


def principal_partition(points: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Cut the cells of the largest squared error across their principal axes, until there are `count` (Su and Dy 2007).

    It uses no random numbers, and does not depend on the order of the rows. Equal rows are never parted.
    """
    weights = np.ones(len(points), np.float32) if weights is None else weights.astype(np.float32)
    centred = points - np.average(points, 0, weights)
    centred = (centred / typical_size(centred)).astype(np.float32)  # each row less its cell's mean
    labels = np.zeros(len(points), np.intp)
    while (n_cells := labels.max() + 1) < count:
        lengths = np.einsum("ij,ij->i", centred, centred)
        errors = np.bincount(labels, weights * lengths)
        chosen = np.argsort(-errors, kind="stable")[: count - n_cells]
        rows = np.flatnonzero(np.isin(labels, chosen[errors[chosen] >= _WORTH_A_SPLIT * errors.max()]))
        cells = np.unique(labels[rows], return_inverse=True)[1]
        own = centred[rows]
        is_beyond = _along_the_axes(own, cells, weights[rows], lengths[rows]) > 0
        is_beyond &= (np.bincount(cells, ~is_beyond) > 0)[cells]
        if not is_beyond.any():
            break
        labels[rows[is_beyond]] = n_cells + np.unique(cells[is_beyond], return_inverse=True)[1]
        halves = np.unique(labels[rows], return_inverse=True)[1]
        centred[rows] = own - means_of(own, halves, weights[rows])[halves]
    return labels


def _along_the_axes(centred: np.ndarray, cells: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each row's place on its cell's principal axis, by power iteration from the cell's farthest row."""
    axes = centred[np.lexsort((lengths, cells))[np.bincount(cells).cumsum() - 1]]
    members = _members(cells, weights)
    for _ in range(_POWER_STEPS):
        members.data = weights * np.einsum("ij,ij->i", centred, axes[cells])
        axes = members @ centred
        axes /= np.abs(axes).max(1, keepdims=True).clip(min=1e-30)
    return np.einsum("ij,ij->i", centred, axes[cells])


def lloyd(points: np.ndarray, labels: np.ndarray, steps: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Improve labels by at most so many steps of k-means. A cluster that loses all its rows is dropped."""
    centred = points - points.mean(0)
    centred = (centred / typical_size(centred)).astype(np.float32)
    labels = renumbered(labels)
    for _ in range(steps):
        previous, labels = labels, renumbered(_remoteness(centred, means_of(centred, labels, weights)).argmin(1))
        if np.array_equal(labels, previous):
            break
    return labels


def small_clusters(points: np.ndarray, count: int, steps: int = _STEPS) -> np.ndarray:
    """Each row's cluster among at most `count`, by a rough k-means from the principal partition."""
    return lloyd(points, principal_partition(points, count), steps)


def microclusters(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, and each row's nearest. Each is a mean of enough rows to store, unless it is of all."""
    centres, labels, _ = large_enough(points, means_of(points, small_clusters(points, count)))
    return centres, labels


def large_enough(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop the centres that too few rows are nearest to, and move the others to their rows' means.

    Gives the centres that are left, each row's nearest, and their positions among those given.
    """
    left = np.arange(len(centres))
    origin = points.mean(0)
    centred = points - origin
    distances = _remoteness(centred, centres - origin)
    while True:
        kept, labels = np.unique(_without_small_ones(distances), return_inverse=True)
        left, centres = left[kept], means_of(points, labels)
        distances = _remoteness(centred, centres - origin)
        labels = distances.argmin(1)
        if len(centres) == 1 or np.bincount(labels, minlength=len(centres)).min() >= FEWEST_IN_A_MEAN:
            return centres, labels, left


def _remoteness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Half the squared distances, less each row's own term, which does not change the order of its centres."""
    distances = points @ -centres.T
    distances += np.einsum("ij,ij->i", centres, centres) / 2
    return distances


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
    points: np.ndarray, classes: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Divide each class into at most its one of `counts`. Gives the centres, their classes, and each row's own.

    A class with no rows gets one centre, at the mean of all.
    """
    centres: list[np.ndarray] = []
    labels = np.empty(len(points), np.intp)
    for number, count in enumerate(counts):
        members = np.flatnonzero(classes == number)
        own, nearest = microclusters(points[members], count) if len(members) else (points.mean(0)[None], members)
        labels[members] = sum(map(len, centres)) + nearest
        centres.append(own)
    return np.vstack(centres), np.repeat(np.arange(len(counts)), [len(own) for own in centres]), labels


def renumbered(labels: np.ndarray) -> np.ndarray:
    """The same labels, numbered from 0 with no gap."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def means_of(points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of each label's rows, in their precision. The labels have no gap."""
    weights = np.ones(len(labels)) if weights is None else weights
    shares = weights / np.bincount(labels, weights)[labels]
    shares = shares.astype(np.result_type(points, np.float32))
    count = labels.max() + 1
    if count * len(labels) > _MOST_DENSE:
        return _members(labels, shares) @ points
    members = np.zeros((count, len(labels)), shares.dtype)
    members[labels, np.arange(len(labels))] = shares
    return members @ points


def _members(labels: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """Labels × rows."""
    return sparse.csc_array((weights, labels, np.arange(len(labels) + 1)), (labels.max() + 1, len(labels)))
