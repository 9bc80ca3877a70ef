"""Several clusterings of the same cells, brought to one. `sizes` are the cells' rows."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import linear_sum_assignment


def agreements(labelings: Sequence[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """The adjusted Rand index of the rows, between each two. scikit-learn's checks would take most of the time."""
    both = np.empty((len(labelings), len(labelings)))  # the pairs of rows that two keep together
    width = max(labels.max() for labels in labelings) + 1
    for first, second in combinations_with_replacement(range(len(labelings)), 2):
        keys = labelings[first] * width + labelings[second]
        both[first, second] = both[second, first] = sizes @ (np.bincount(keys, sizes)[keys] - 1) / 2
    together = both.diagonal()
    by_chance = np.outer(together, together) / max(sizes.sum() * (sizes.sum() - 1) / 2, 1)
    room = np.add.outer(together, together) / 2 - by_chance
    return np.divide(both - by_chance, room, out=np.ones_like(room), where=room > 1e-9)


def best_matches(labels: np.ndarray, like: np.ndarray, n_clusters: int, sizes: np.ndarray | None = None) -> np.ndarray:
    """For each cluster, the number of the one in `like` that it is paired with."""
    shared = np.bincount(labels * n_clusters + like, sizes, n_clusters**2).reshape(n_clusters, n_clusters)
    return linear_sum_assignment(shared, maximize=True)[1]


def vote_shares(labelings: Sequence[np.ndarray], weights: np.ndarray, n_clusters: int) -> np.ndarray:
    """Cells × clusters: the share of the weight that puts each cell in each cluster."""
    shares = np.zeros((len(labelings[0]), n_clusters))
    cells = np.arange(len(shares))
    for labels, weight in zip(labelings, weights / weights.sum(), strict=True):
        shares[cells, labels] += weight
    return shares
