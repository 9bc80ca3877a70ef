"""Scores of a clustering, against true classes or against a confounder.

Labels, classes and groups may be numbers or text. Rows whose class or group is unknown are left out.
"""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from unconfound.data.dataset import require_same_index
from unconfound.data.groups import group_codes
from unconfound.errors import InputError

__all__ = ["accuracy", "ari", "balance_ratio", "balance_share", "leakage", "nmi"]


def accuracy(truth: Any, labels: Any) -> float:
    """The share of rows that are right under the best one-to-one matching of clusters to classes."""
    counts = contingency_matrix(*_known_pairs(truth, labels))
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())


def nmi(truth: Any, labels: Any) -> float:
    """Mutual information, over the arithmetic mean of the two entropies."""
    return float(normalized_mutual_info_score(*_known_pairs(truth, labels)))


def ari(truth: Any, labels: Any) -> float:
    """The Rand index, corrected for chance."""
    return float(adjusted_rand_score(*_known_pairs(truth, labels)))


def leakage(labels: Any, groups: Any) -> float:
    """How much the clusters tell about the groups: 0 is no more than chance, 1 is all that they could.

    It is the adjusted mutual information over the smaller entropy, so clusters that each lie in one group score 1,
    and so do groups that each lie in one cluster.
    """
    labels, groups = _known_pairs(labels, groups)
    if min(len(np.unique(labels)), len(np.unique(groups))) == 1:
        return 0.0
    return float(np.clip(adjusted_mutual_info_score(labels, groups, average_method="min"), 0, 1))


def balance_ratio(labels: Any, groups: Any, *, n_clusters: int | None = None) -> float:
    """The worst cluster's smallest group over its largest (Yao et al. 2023); at most 1.

    With `n_clusters`, an empty cluster scores 0.
    """
    counts = _cluster_counts(labels, groups, n_clusters)
    return float((counts.min(1) / counts.max(1).clip(min=1)).min())


def balance_share(labels: Any, groups: Any, *, n_clusters: int | None = None) -> float:
    """The worst cluster's smallest group over its size (Zheng et al. 2023); at most the smallest group's share.

    With `n_clusters`, an empty cluster scores 0.
    """
    counts = _cluster_counts(labels, groups, n_clusters)
    return float((counts.min(1) / counts.sum(1).clip(min=1)).min())


def _cluster_counts(labels: Any, groups: Any, n_clusters: int | None) -> np.ndarray:
    counts = contingency_matrix(*_known_pairs(labels, groups))
    return np.pad(counts, ((0, max(0, (n_clusters or 0) - len(counts))), (0, 0)))


def _known_pairs(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.ndim(first) != 1 or np.shape(first) != np.shape(second):
        raise InputError(f"Give two vectors of the same length, not shapes {np.shape(first)} and {np.shape(second)}.")
    require_same_index({"the first vector": first, "the second": second})
    first, second = group_codes(first)[0], group_codes(second)[0]
    known = (first >= 0) & (second >= 0)
    if not known.any():
        raise InputError("No row has both values, so there is nothing to score.")
    return first[known], second[known]
