"""k-means whose restarts run side by side on a GPU, and as scikit-learn's without one."""

from typing import Any, Self

import numpy as np
import torch
from sklearn import cluster
from torch import Tensor

from unconfound.system import gpu

_MOST_DISTANCES = 100_000_000  # restarts × rows × clusters
_STEPS_BETWEEN_CHECKS = 5  # reading a value stalls a GPU


class KMeans(cluster.KMeans):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        restarts = self.n_init if isinstance(self.n_init, int) else 1
        device = gpu.for_rows(X.shape[0])
        is_suited = isinstance(X, np.ndarray) and isinstance(self.init, str)
        if device is not None and is_suited and restarts * len(X) * self.n_clusters <= _MOST_DISTANCES:
            origin, rng = X.mean(0), np.random.default_rng(self.random_state)
            unit = np.abs(X - origin).max() or 1.0  # so that float32 holds the squares
            points = torch.as_tensor((X - origin) / unit, dtype=torch.float32, device=device)
            centres = best_centres(points, seeded_centres(points, self.n_clusters, restarts, rng), self.max_iter)
            self.set_params(init=centres.cpu().numpy() * unit + origin, n_init=1, max_iter=1)
        return super().fit(X, y, sample_weight)


def seeded_centres(points: Tensor, n_clusters: int, restarts: int, rng: np.random.Generator) -> Tensor:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): restarts × clusters × columns."""
    draws = points.new_tensor(rng.random((n_clusters, restarts, 2 + int(np.log(n_clusters)))))
    each, centres = torch.arange(restarts, device=points.device), []
    remoteness = points.new_ones((restarts, len(points)))
    for number, draw in enumerate(draws):
        totals = remoteness.cumsum(1)
        candidates = points[torch.searchsorted(totals, draw * totals[:, -1:]).clamp_max(len(points) - 1)]
        left = _distances(points, candidates)
        left = torch.minimum(left, remoteness[:, None]) if number else left
        best = left.sum(2).argmin(1)
        remoteness = left[each, best]
        centres.append(candidates[each, best])
    return torch.stack(centres, 1)


def best_centres(points: Tensor, centres: Tensor, most_steps: int) -> Tensor:
    """Lloyd's iteration from every start at once, and the end with the least squared error."""
    numbers = torch.arange(centres.shape[1], device=points.device)[:, None]
    for step in range(1, most_steps + 1):
        members = (_distances(points, centres).argmin(1, keepdim=True) == numbers).to(points.dtype)
        sizes = members.sum(2, keepdim=True)
        previous, centres = centres, torch.where(sizes > 0, members @ points / sizes.clamp_min(1), centres)
        if step % _STEPS_BETWEEN_CHECKS == 0 and torch.equal(previous, centres):
            break
    return centres[int(_distances(points, centres).amin(1).sum(1).argmin())]


def _distances(points: Tensor, centres: Tensor) -> Tensor:
    """Squared: restarts × centres × rows."""
    return (centres.square().sum(2, keepdim=True) - 2 * centres @ points.T + points.square().sum(1)).clamp_min(0)
