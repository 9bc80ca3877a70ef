"""Rows divided into many small clusters, which are the leaves of a tree or the landmarks of a model."""

import numpy as np
from scipy import sparse

from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN
from unconfound.data.matrices import chunks, typical_size

_STEPS = 4  # of k-means; microclusters need only be small and round
_MOST_DENSE = 40_000  # clusters × rows, up to which a dense product is quicker than making a sparse one
_CHUNKS_FOR_THE_CACHE = 10  # in one of the usual size, so that distances are searched while still in it
_POWER_STEPS = 2  # for a cell's principal axis
_WORTH_A_SPLIT = 0.25  # of the largest cell's squared error: all such cells are split in one round


def principal_partition(points: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Cut the cells of the largest squared error across their principal axes, until there are `count` (Su and Dy 2007).

    It uses no random numbers, and does not depend on the order of the rows. Equal rows are never parted.
    """
    weights = np.ones(len(points), np.float32) if weights is None else weights.astype(np.float32)
    centred = points - np.average(points, 0, weights)
    centred = (centred / typical_size(centred)).astype(np.float32)  # each row less its cell's mean
    lengths = np.einsum("ij,ij->i", centred, centred)
    labels = np.zeros(len(points), np.intp)
    while (n_cells := labels.max() + 1) < count:
        errors = np.bincount(labels, weights * lengths)
        is_chosen = errors >= _WORTH_A_SPLIT * errors.max()
        is_chosen[np.argsort(-errors, kind="stable")[count - n_cells :]] = False
        rows = np.flatnonzero(is_chosen[labels])
        cells = renumbered(labels[rows])
        own = centred.take(rows, 0)
        is_beyond = _along_the_axes(own, cells, weights[rows], lengths[rows]) > 0
        is_beyond &= (np.bincount(cells, ~is_beyond) > 0)[cells]
        if not is_beyond.any():
            break
        labels[rows[is_beyond]] = n_cells + renumbered(cells[is_beyond])
        halves = renumbered(labels[rows])
        own -= means_of(own, halves, weights[rows]).take(halves, 0)
        centred[rows], lengths[rows] = own, np.einsum("ij,ij->i", own, own)
    return labels


def _along_the_axes(centred: np.ndarray, cells: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each row's place on its cell's principal axis, by power iteration from the cell's farthest row."""
    longest, farthest = np.zeros(cells.max() + 1, np.float32), np.empty(cells.max() + 1, np.intp)
    np.maximum.at(longest, cells, lengths)
    is_farthest = lengths == longest[cells]
    farthest[cells[is_farthest]] = np.flatnonzero(is_farthest)
    axes = centred[farthest]
    for _ in range(_POWER_STEPS):
        axes = weighted_members(cells, weights * np.einsum("ij,ij->i", centred, axes.take(cells, 0))) @ centred
        axes /= np.abs(axes).max(1, keepdims=True).clip(min=1e-30)
    return np.einsum("ij,ij->i", centred, axes.take(cells, 0))


def lloyd(points: np.ndarray, labels: np.ndarray, steps: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Improve labels by at most so many steps of k-means. A cluster that loses all its rows is dropped."""
    centred = points - points.mean(0)
    padded = _with_ones((centred / typical_size(centred)).astype(np.float32))
    labels = renumbered(labels)
    for _ in range(steps):
        previous, labels = labels, renumbered(_nearest(padded, means_of(padded, labels, weights)[:, :-1]))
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
    padded = _with_ones(points - origin)
    labels = _nearest(padded, centres - origin)
    while True:
        labels = _without_small_ones(padded, centres - origin, labels)
        left, centres = left[np.unique(labels)], means_of(points, renumbered(labels))
        labels = _nearest(padded, centres - origin)
        if len(centres) == 1 or np.bincount(labels, minlength=len(centres)).min() >= FEWEST_IN_A_MEAN:
            return centres, labels, left


def _with_ones(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points), points.dtype)])


def _remoteness(centres: np.ndarray) -> np.ndarray:
    """Rows `_with_ones` times this give half their squared distances, less a term that is the same for all centres."""
    return np.vstack([-centres.T, np.einsum("ij,ij->i", centres, centres) / 2])


def _nearest(padded: np.ndarray, centres: np.ndarray) -> np.ndarray:
    remoteness = _remoteness(centres)
    runs = chunks(len(padded), _CHUNKS_FOR_THE_CACHE * len(centres))
    return np.concatenate([(padded[run] @ remoteness).argmin(1) for run in runs])


def _without_small_ones(padded: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give the rows of centres with too few to the nearest of the others, the smallest first."""
    sizes = np.bincount(labels)
    left = np.flatnonzero(sizes)
    remoteness = _remoteness(centres)
    while len(left) > 1 and sizes[smallest := left[sizes[left].argmin()]] < FEWEST_IN_A_MEAN:
        left = left[left != smallest]
        orphans = np.flatnonzero(labels == smallest)
        labels[orphans] = left[(padded[orphans] @ remoteness)[:, left].argmin(1)]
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
    sizes = np.bincount(labels)
    return labels.astype(np.intp) if sizes.all() else ((sizes > 0).cumsum() - 1)[labels]


def means_of(points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean of each label's rows, in their precision. The labels have no gap."""
    weights = np.ones(len(labels)) if weights is None else weights
    shares = weights / np.bincount(labels, weights)[labels]
    return weighted_members(labels, shares.astype(np.result_type(points, np.float32))) @ points


def weighted_members(labels: np.ndarray, weights: np.ndarray) -> np.ndarray | sparse.csc_array:
    """Labels × rows, with each row's weight at its own label."""
    shape = labels.max() + 1, len(labels)
    if shape[0] * shape[1] > _MOST_DENSE:
        return sparse.csc_array((weights, labels, np.arange(len(labels) + 1)), shape)
    members = np.zeros(shape, weights.dtype)
    members[labels, np.arange(len(labels))] = weights
    return members
