"""Centroids that follow their members as moving averages, and get no gradient.

They move in place, so that a step can be replayed. A loss must therefore be computed from a clone.
"""

import numpy as np
import torch
from torch import Tensor

from unconfound.algorithms.kmeans import KMeans
from unconfound.deep.losses import squared_distances

ROWS_FOR_KMEANS = 10_000
_PATIENCE = 50  # steps without a member, after which a centroid is dead


class MovingCentroids:
    def __init__(self, centres: Tensor, counts: Tensor, decay: float) -> None:
        """`counts` holds the members that each centroid is taken to have had in a batch so far."""
        self.centres, self.counts, self.decay = centres.clone(), counts.clone(), decay
        self.idle_steps = torch.zeros_like(counts)

    @classmethod
    def from_kmeans(
        cls, codes: Tensor, n_clusters: int, batch_size: int, decay: float, seed: int, start: np.ndarray | None = None
    ) -> "MovingCentroids":
        """k-means with restarts, or from the labels in `start` if they use every cluster."""
        points, kmeans = codes.cpu().numpy(), KMeans(n_clusters, n_init=10, random_state=seed)
        if start is not None and len(np.unique(start)) == n_clusters:
            kmeans.set_params(n_init=1, init=np.array([points[start == k].mean(0) for k in range(n_clusters)]))
        fitted = kmeans.fit(points)
        counts = np.bincount(fitted.labels_, minlength=n_clusters) * min(1, batch_size / len(codes))
        return cls(codes.new_tensor(fitted.cluster_centers_), codes.new_tensor(counts), decay)

    def tensors(self) -> list[Tensor]:
        return [self.centres, self.counts, self.idle_steps]

    @torch.no_grad()
    def update(self, codes: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        """Each centroid is the moving average of its members' sum over that of their count (Yao et al. 2023)."""
        members = (labels[:, None] == torch.arange(len(self.centres), device=labels.device)).to(codes.dtype)
        members = members if weights is None else members * weights[:, None]
        found = members.sum(0)
        sums = torch.lerp(members.T @ codes, self.centres * self.counts[:, None], self.decay)
        self.counts.copy_(torch.lerp(found, self.counts, self.decay))
        self.centres.copy_(torch.where(found[:, None] > 0, sums / self.counts[:, None], self.centres))
        self.idle_steps.add_(1).mul_(found == 0)
        self._reseed(codes)

    def _reseed(self, codes: Tensor) -> None:
        """Move one dead centroid, if there is any, to the row that is served worst."""
        dead = self.idle_steps >= _PATIENCE
        dead &= dead.cumsum(0) == 1
        farthest = codes.index_select(0, squared_distances(codes, self.centres).amin(1).argmax(0, keepdim=True))
        self.centres.copy_(torch.where(dead[:, None], farthest, self.centres))
        self.counts.masked_fill_(dead, 1.0)
        self.idle_steps.mul_(~dead)
