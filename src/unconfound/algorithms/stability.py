"""How well clusters come back when the rows are drawn again."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score


@dataclass(frozen=True)
class Stability:
    refits: int
    ari: float  # the mean adjusted Rand index between the labels and a refit's
    clusters: np.ndarray  # the mean Jaccard index between each cluster and its match in a refit (Hennig 2007)
    rows: np.ndarray  # the share of the refits that put each row in its cluster's match

    @classmethod
    def of(cls, labels: np.ndarray, refits: Iterable[np.ndarray], n_clusters: int) -> "Stability":
        aris, overlaps, stays = [], [], np.zeros(len(labels))
        for other in refits:
            shared = np.bincount(labels * n_clusters + other, minlength=n_clusters**2).reshape(n_clusters, -1)
            jaccard = shared / (shared.sum(0) + shared.sum(1, keepdims=True) - shared).clip(min=1)
            own, match = linear_sum_assignment(jaccard, maximize=True)
            aris.append(adjusted_rand_score(labels, other))
            overlaps.append(jaccard[own, match])
            stays += match[labels] == other
        return cls(len(aris), float(np.mean(aris)), np.mean(overlaps, 0), stays / len(aris))
