"""scikit-learn's k-means, with a faster start."""

from typing import Any, Self

import numpy as np
from sklearn import cluster

from unconfound.algorithms.seeding import spread_out


class KMeans(cluster.KMeans):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if isinstance(X, np.ndarray) and isinstance(self.init, str) and self.init == "k-means++":
            self.set_params(init=_seeding, n_init=self.n_init if isinstance(self.n_init, int) else 1)
        return super().fit(X, y, sample_weight)


def _seeding(X: np.ndarray, n_clusters: int, random_state: np.random.RandomState) -> np.ndarray:
    """scikit-learn's own works in float64, and takes longer than all the steps that follow."""
    return spread_out(X, n_clusters, random_state)
