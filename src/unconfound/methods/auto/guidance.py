"""Candidates that agree with the labels that the user already has."""

from dataclasses import replace

import numpy as np

from unconfound.algorithms import mixtures, voting
from unconfound.data.known import Known
from unconfound.data.matrices import cluster_means, squared_distances
from unconfound.methods.auto.clusterings import Candidate


def guided(candidate: Candidate, known: Known, n_clusters: int) -> Candidate | None:
    """Each known label takes over the cluster that it matches best, and a mixture moves the other rows to suit.

    None if there are more labels than clusters, or if a cluster is left with no rows.
    """
    if len(known.names) > n_clusters:
        return None
    rows = candidate.space.rows
    has_label = known.codes >= 0
    labels = voting.best_matches(candidate.labels[has_label], known.codes[has_label], n_clusters)[candidate.labels]
    # A cluster that holds several labels is shared out among them, and one that holds none is left as it is.
    counts = known.counts(labels, n_clusters)
    means = cluster_means(rows[has_label], known.codes[has_label], len(known.names))
    nearest = np.where(counts[labels] > 0, squared_distances(rows, means), np.inf).argmin(1)
    labels = np.where(has_label, known.codes, np.where(labels < len(known.names), nearest, labels))
    labels = mixtures.shared_covariance_mixture(rows, labels, has_label)
    if len(np.unique(labels)) < n_clusters:
        return None
    return replace(candidate, labels=labels)


def agreement(labels: np.ndarray, known: Known) -> float:
    has_label = known.codes >= 0
    return float(voting.agreements([labels[has_label], known.codes[has_label]])[0, 1])
