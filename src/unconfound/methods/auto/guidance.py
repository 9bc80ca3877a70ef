"""Clusters that agree with the labels that the user already has."""

import numpy as np

from unconfound.algorithms import mixtures, voting
from unconfound.data.known import Known
from unconfound.data.matrices import cluster_means, squared_distances


def guided(rows: np.ndarray, labels: np.ndarray, known: Known, n_clusters: int) -> np.ndarray:
    """Each known label takes over the cluster that it matches best, and a mixture moves the other rows to suit.

    The labels stay as they are if there are more known ones than clusters, or if a cluster would be left with no rows.
    """
    if len(known.names) > n_clusters:
        return labels
    has_label = known.codes >= 0
    moved = voting.best_matches(labels[has_label], known.codes[has_label], n_clusters)[labels]
    # A cluster that holds several labels is shared out among them, and one that holds none is left as it is.
    counts = known.counts(moved, n_clusters)
    means = cluster_means(rows[has_label], known.codes[has_label], len(known.names))
    nearest = np.where(counts[moved] > 0, squared_distances(rows, means), np.inf).argmin(1)
    moved = np.where(has_label, known.codes, np.where(moved < len(known.names), nearest, moved))
    moved = mixtures.shared_covariance_mixture(rows, moved, has_label)
    return moved if len(np.unique(moved)) == n_clusters else labels
