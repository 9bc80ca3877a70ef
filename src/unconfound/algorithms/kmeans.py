"""k-means whose restarts run side by side on a GPU, and as scikit-learn's without one."""

from typing import Any, Self

import numpy as np
import torch
from sklearn import cluster
from torch import Tensor

from unconfound.algorithms.seeding import spread_out
from unconfound.system import gpu

_MOST_DISTANCES = 100_000_000  # restarts × rows × clusters
_STEPS_BETWEEN_CHECKS = 5  # reading a value stalls a GPU


class KMeans(cluster.KMeans):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        restarts = self.n_init if isinstance(self.n_init, int) else 1
        device = gpu.for_rows(X.shape[0])
        is_suited = isinstance(X, np.ndarray) and isinstance(self.init, str)
        if device is not None and is_suited and restarts * len(X) * self.n_clusters <= _MOST_DISTANCES:
            # One step of scikit-learn's from the best centres sets all of its fitted attributes.
            self.set_params(init=self._centres_from_gpu(X, restarts, device), n_init=1, max_iter=1)
        elif is_suited and self.init == "k-means++":
            self.set_params(init=_seeding, n_init=restarts)
        return super().fit(X, y, sample_weight)

    def _centres_from_gpu(self, X: np.ndarray, restarts: int, device: torch.device) -> np.ndarray:
        rng = np.random.default_rng(self.random_state)
        origin = X.mean(0)
        unit = np.abs(X - origin).max() or 1.0  # so that float32 holds the squares
        points = torch.as_tensor((X - origin) / unit, dtype=torch.float32, device=device)
        starts = seeded_centres(points, self.n_clusters, restarts, rng)
        centres = best_centres(points, starts, self.max_iter)
        return centres.cpu().numpy() * unit + origin


def _seeding(X: np.ndarray, n_clusters: int, random_state: np.random.RandomState) -> np.ndarray:
    """scikit-learn's own works in float64, and takes longer than all the steps that follow."""
    return spread_out(X, n_clusters, random_state)


def seeded_centres(points: Tensor, n_clusters: int, restarts: int, rng: np.random.Generator) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): restarts × clusters × columns."""
    n_candidates = 2 + int(np.log(n_clusters))  # as in scikit-learn
    draws = points.new_tensor(rng.random((n_clusters, restarts, n_candidates)))
    each_restart = torch.arange(restarts, device=points.device)
    closest = points.new_ones((restarts, len(points)))  # squared distances to the centres so far; at first all equal
    centres = []
    for number, draw in enumerate(draws):
        totals = closest.cumsum(1)
        drawn_rows = torch.searchsorted(totals, draw * totals[:, -1:]).clamp_max(len(points) - 1)
        candidates = points[drawn_rows]
        distances = _distances(points, candidates)
        if number:
            distances = torch.minimum(distances, closest[:, None])
        best = distances.sum(2).argmin(1)
        closest = distances[each_restart, best]
        centres.append(candidates[each_restart, best])
    return torch.stack(centres, 1)


def best_centres(points: Tensor, centres: Tensor, most_steps: int) -> Tensor:
    """Lloyd's iteration from every start at once, and the end with the least squared error."""
    numbers = torch.arange(centres.shape[1], device=points.device)[:, None]
    for step in range(1, most_steps + 1):
        labels = _distances(points, centres).argmin(1, keepdim=True)
        members = (labels == numbers).to(points.dtype)
        sizes = members.sum(2, keepdim=True)
        previous = centres
        centres = torch.where(sizes > 0, members @ points / sizes.clamp_min(1), centres)
        if step % _STEPS_BETWEEN_CHECKS == 0 and torch.equal(previous, centres):
            break
    inertia = _distances(points, centres).amin(1).sum(1)
    return centres[int(inertia.argmin())]


def _distances(points: Tensor, centres: Tensor) -> Tensor:
    """Squared: restarts × centres × rows."""
    return (centres.square().sum(2, keepdim=True) - 2 * centres @ points.T + points.square().sum(1)).clamp_min(0)
