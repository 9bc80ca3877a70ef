"""Clusters that agree with the labels that the user already has. The labels spread as a review's answers do."""

import numpy as np

from unconfound.algorithms.mixtures import shared_covariance_mixture
from unconfound.algorithms.spreading import Points, Spreading, evening, unit_length, walks_from
from unconfound.data.known import Known
from unconfound.data.matrices import chunks, cluster_means, squared_distances, unit_rows
from unconfound.methods.auto.search import Search

_MOST_SOURCES = 1_000  # the work grows with the cube of their number


def guided(search: Search, labels: np.ndarray, known: Known, n_clusters: int) -> np.ndarray:
    """Redraw the clusters so that each holds at most one known label. A mixture then moves the unlabelled rows to suit.

    They stay as they are if there are more labels than clusters, or if a cluster would be left with no rows.
    """
    n_spare = n_clusters - len(known.names)
    if n_spare < 0:
        return labels
    rows, has_label = search.spaces[0].rows, known.codes >= 0
    classes = known.codes if has_label.all() else _spread(search, labels, known, n_spare)
    moved = shared_covariance_mixture(rows, _pieces(rows, labels, classes, n_clusters), has_label)
    return moved if len(np.unique(moved)) == n_clusters else labels


def _spread(search: Search, labels: np.ndarray, known: Known, n_spare: int) -> np.ndarray:
    """Each row's class. The largest few clusters that hold no label are classes of their own."""
    rows = search.spaces[0].rows - search.spaces[0].rows.mean(0)
    walks, components = unit_rows(walks_from(search.links.toarray())), rows @ evening(rows)
    points = Points(walks[search.cells], rows / unit_length(rows), components / unit_length(components), labels)

    labelled = np.random.default_rng(0).permutation(np.flatnonzero(known.codes >= 0))
    firsts = labelled[np.unique(known.codes[labelled], return_index=True)[1]]
    sources = np.union1d(firsts, labelled[:_MOST_SOURCES])
    spreading = Spreading.of(points[sources], known.codes[sources], len(known.names))
    classes = np.concatenate([spreading.scores(points[run]).argmax(1) for run in chunks(len(rows), 5 * len(sources))])

    unlabelled = np.setdiff1d(labels, labels[labelled])
    is_own = np.isin(labels, unlabelled[np.argsort(-np.bincount(labels)[unlabelled], kind="stable")[:n_spare]])
    return np.where(known.codes >= 0, known.codes, np.where(is_own, len(known.names) + labels, classes))


def _pieces(rows: np.ndarray, labels: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Cut the classes along the clusters, and keep each one's largest piece and then the largest of the others.

    The rows of any other piece go to the nearest that is kept of their class.
    """
    pairs, pieces, sizes = np.unique(
        np.column_stack([classes, labels]), axis=0, return_inverse=True, return_counts=True
    )
    by_size = np.argsort(-sizes, kind="stable")
    largest = by_size[np.unique(pairs[by_size, 0], return_index=True)[1]]
    kept = np.concatenate([largest, by_size[~np.isin(by_size, largest)]])[:count]
    distances = squared_distances(rows, cluster_means(rows, pieces, len(sizes))[kept])
    distances[classes[:, None] != pairs[kept, 0]] = np.inf
    distances[pieces[:, None] == kept] = -1
    return distances.argmin(1)
