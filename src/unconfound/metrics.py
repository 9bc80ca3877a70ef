"""Scores of a clustering, against true classes or against a confounder.

Labels, classes and groups may be numbers or text. Rows whose class or group is unknown are left out.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, gammaln
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from unconfound.data.dataset import require_same_index
from unconfound.data.groups import group_codes
from unconfound.errors import FitWarning, InputError
from unconfound.findings import warn

__all__ = ["accuracy", "ari", "balance_ratio", "balance_share", "leakage", "nmi"]

# By Bernstein's inequality, a count lies further than 8 √mean + 20 from its mean with a chance under 1e-12.
_TAIL_DEVIATIONS = 8
_TAIL_ROWS = 20
_MOST_FRACTIONS = 20  # distinct ones, among groups such as doses
_ROUNDING = 1e-9  # in nats


def accuracy(truth: Any, labels: Any) -> float:
    """The share of rows that are right under the best one-to-one matching of `labels` to the classes in `truth`."""
    counts = contingency_matrix(*_known_pairs(truth, labels))
    matching = linear_sum_assignment(counts, maximize=True)
    return float(counts[matching].sum() / counts.sum())


def nmi(truth: Any, labels: Any) -> float:
    """The mutual information of `truth` and `labels`, over the arithmetic mean of the two entropies."""
    return float(normalized_mutual_info_score(*_known_pairs(truth, labels)))


def ari(truth: Any, labels: Any) -> float:
    """The Rand index of `truth` and `labels`, corrected for chance: 0 is chance, and 1 is the same clusters."""
    return float(adjusted_rand_score(*_known_pairs(truth, labels)))


def leakage(labels: Any, groups: Any) -> float:
    """How much the clusters in `labels` tell about the `groups`: 0 is no more than chance, 1 is all that they could.

    It is the adjusted mutual information over the smaller entropy, so clusters that each lie in one group score 1,
    and so do groups that each lie in one cluster.
    """
    _warn_of_measurements(groups)
    return leakage_of_table(contingency_matrix(*_known_pairs(labels, groups), sparse=True))


def leakage_of_table(counts: np.ndarray | sparse.spmatrix) -> float:
    """`leakage`, from the rows in each cluster and group. For the audit, which has counted them; not public."""
    table = sparse.coo_array(counts)
    cluster_sizes = table.sum(1)
    group_sizes = table.sum(0)
    if min(np.count_nonzero(cluster_sizes), np.count_nonzero(group_sizes)) < 2:
        return 0.0
    entropies = [_entropy(cluster_sizes), _entropy(group_sizes)]
    information = sum(entropies) - _entropy(table.data)
    by_chance = sum(entropies) - _expected_joint_entropy(cluster_sizes, group_sizes)
    most_above_chance = min(entropies) - by_chance
    if most_above_chance < _ROUNDING:  # each row is its own cluster or group, which lies in one of the other kind
        return 1.0
    return float(np.clip((information - by_chance) / most_above_chance, 0, 1))


def balance_ratio(labels: Any, groups: Any, *, n_clusters: int | None = None) -> float:
    """The worst cluster's smallest group over its largest (Yao et al. 2023); at most 1.

    `labels` and `groups` hold each row's cluster and group. With `n_clusters`, an empty cluster scores 0.
    """
    counts = _cluster_counts(labels, groups, n_clusters)
    return float((counts.min(1) / counts.max(1).clip(min=1)).min())


def balance_share(labels: Any, groups: Any, *, n_clusters: int | None = None) -> float:
    """The worst cluster's smallest group over its size (Zheng et al. 2023); at most the smallest group's share.

    `labels` and `groups` hold each row's cluster and group. With `n_clusters`, an empty cluster scores 0.
    """
    counts = _cluster_counts(labels, groups, n_clusters)
    return float((counts.min(1) / counts.sum(1).clip(min=1)).min())


def _entropy(counts: np.ndarray) -> float:
    return float(entr(counts / counts.sum()).sum())


def _expected_joint_entropy(cluster_sizes: np.ndarray, group_sizes: np.ndarray) -> float:
    """The mean entropy of the cluster × group table over all shuffles of the rows (Vinh, Epps and Bailey 2010).

    A cell's count is hypergeometric, and depends only on the sizes of its cluster and group. So each pair of sizes is
    worked out once, and only over the counts near the mean. Summing over every count takes minutes for many rows.
    """
    n_rows = int(cluster_sizes.sum())
    distinct_sizes, n_groups = np.unique(group_sizes[group_sizes > 0], return_counts=True)
    total = 0.0
    for size, n_clusters in zip(*np.unique(cluster_sizes[cluster_sizes > 0], return_counts=True), strict=True):
        mean = distinct_sizes * (size / n_rows)
        reach = _TAIL_DEVIATIONS * np.sqrt(mean) + _TAIL_ROWS
        fewest = np.maximum(mean - reach, size + distinct_sizes - n_rows).clip(min=0).astype(np.intp)
        most = np.minimum(mean + reach, np.minimum(size, distinct_sizes)).astype(np.intp)

        # One run of counts for each size of group, laid end to end.
        lengths = most - fewest + 1
        starts = np.cumsum(lengths) - lengths
        count = np.arange(lengths.sum()) + np.repeat(fewest - starts, lengths)
        elsewhere = np.repeat(distinct_sizes, lengths) - count  # the group's rows in other clusters

        # The hypergeometric probability, up to a factor that is the same throughout a run.
        log_weight = -gammaln(count + 1) - gammaln(size - count + 1)
        log_weight -= gammaln(elsewhere + 1) + gammaln(n_rows - size - elsewhere + 1)
        weight = np.exp(log_weight - np.repeat(np.maximum.reduceat(log_weight, starts), lengths))
        cell_entropies = np.add.reduceat(weight * entr(count / n_rows), starts) / np.add.reduceat(weight, starts)
        total += n_clusters * (n_groups @ cell_entropies)
    return float(total)


def _cluster_counts(labels: Any, groups: Any, n_clusters: int | None) -> np.ndarray:
    """Rows in each cluster and group, with a line of zeros for each empty cluster."""
    counts = contingency_matrix(*_known_pairs(labels, groups))
    n_empty = max(0, (n_clusters or 0) - len(counts))
    return np.pad(counts, ((0, n_empty), (0, 0)))


def _warn_of_measurements(groups: Any) -> None:
    values = np.asarray(groups)
    if values.dtype.kind == "f" and len(np.unique(values[values > np.floor(values)])) > _MOST_FRACTIONS:
        warn(
            "The groups look continuous, and each value counts as a group. Cut them first, as with pd.qcut(x, 4).",
            FitWarning,
        )


def _known_pairs(first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.ndim(first) != 1 or np.shape(first) != np.shape(second):
        raise InputError(f"Give two vectors of the same length, not shapes {np.shape(first)} and {np.shape(second)}.")
    require_same_index({"the first vector": first, "the second": second})
    first, _ = group_codes(first)
    second, _ = group_codes(second)
    known = (first >= 0) & (second >= 0)
    if not known.any():
        raise InputError("No row has both values, so there is nothing to score.")
    return first[known], second[known]
