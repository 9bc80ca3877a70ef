"""Several clusterings of the same rows, brought to one."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment


def agreements(labelings: Sequence[np.ndarray]) -> np.ndarray:
    """The adjusted Rand index between each two. scikit-learn's checks would take most of the time."""
    found = np.eye(len(labelings))
    all_pairs = max(_pairs(np.array(len(labelings[0]))), 1)
    together = [_pairs(np.bincount(labels)) for labels in labelings]
    for first, second in combinations(range(len(labelings)), 2):
        both = _pairs(np.bincount(labelings[first] * (labelings[second].max() + 1) + labelings[second]))
        by_chance = together[first] * together[second] / all_pairs
        room = (together[first] + together[second]) / 2 - by_chance
        found[first, second] = found[second, first] = (both - by_chance) / room if room > 0 else 1.0
    return found


def renumbered(labels: np.ndarray, like: np.ndarray, n_clusters: int) -> np.ndarray:
    """The same clusters, under the numbers of their best matches."""
    return best_matches(labels, like, n_clusters)[labels]


def best_matches(labels: np.ndarray, like: np.ndarray, n_clusters: int) -> np.ndarray:
    shared = np.bincount(labels * n_clusters + like, minlength=n_clusters**2).reshape(n_clusters, n_clusters)
    return linear_sum_assignment(shared, maximize=True)[1]


def vote_shares(labelings: Sequence[np.ndarray], weights: np.ndarray, n_clusters: int) -> np.ndarray:
    """Rows × clusters: the share of the weight that puts each row in each cluster."""
    shares = np.zeros((len(labelings[0]), n_clusters))
    rows = np.arange(len(shares))
    for labels, weight in zip(labelings, weights / weights.sum(), strict=True):
        shares[rows, labels] += weight
    return shares


def _pairs(counts: np.ndarray) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)
