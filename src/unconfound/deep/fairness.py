"""Fair-MVC's two uses of a sensitive attribute r (Zheng et al. 2023)."""

import torch
from torch import Tensor

_TINY = 1e-8


class GroupMix:
    """sⱼ, the mean of r in cluster j weighted by the soft assignment, and s_D, its mean over all rows.

    One batch is too small to tell an unfair cluster from chance, so the values are moving averages and only the
    gradient comes from the batch. With a decay of 0 and all rows in the batch, both are the paper's.

    `limit` caps ‖sⱼ − s_D‖, and with it the pressure on a cluster: rows near a boundary still move, but a clear
    cluster that really is lopsided is not torn apart.
    """

    def __init__(self, decay: float, limit: float | None = None) -> None:
        self.decay, self.limit = decay, limit
        self.sums, self.counts = torch.zeros(()), torch.zeros(())

    @torch.no_grad()
    def update(self, assignment: Tensor, sensitive: Tensor) -> None:
        self.sums = self.decay * self.sums + assignment.T @ sensitive
        self.counts = self.decay * self.counts + assignment.sum(0)[:, None]
        self.in_clusters = self.sums / (self.counts + _TINY)
        self.skew = self.in_clusters - self.sums.sum(0) / self.counts.sum()
        if self.limit is not None:
            self.skew = self.skew.renorm(2, 0, self.limit)

    def loss(self, assignment: Tensor, sensitive: Tensor) -> Tensor:
        """L_F = Σⱼ ‖sⱼ − s_D‖²."""
        counts = assignment.sum(0)[:, None]
        expected = self.counts * len(assignment) / self.counts.sum()
        pull = (assignment.T @ sensitive - counts * self.in_clusters) / (expected + _TINY)
        return (self.skew + pull - pull.detach()).square().sum()

    def gain(self, sensitive: Tensor) -> Tensor:
        """G = (sⱼ − r) · (sⱼ − s_D): to first order, how much less fair cluster j would be without the row."""
        return (self.in_clusters * self.skew).sum(1) - sensitive @ self.skew.T
