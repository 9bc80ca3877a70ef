"""Losses that make the views of a row agree (Zheng et al. 2023). Each gives one value for each row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unconfound.deep.layers import Linear


def symmetric_divergence(log_assignments: Tensor, present: Tensor) -> Tensor:
    """KL(qᵃ ‖ qᵇ) + KL(qᵇ ‖ qᵃ), averaged over the pairs of views that a row has; 0 if it has one.

    The arguments are views × rows × clusters and views × rows. Summed over pairs, the divergence is a covariance
    between q and log q across the views, so the pairs need not be formed.
    """
    assignments, n_views = log_assignments.exp() * present[..., None], present.sum(0)
    centred = assignments - present[..., None] * assignments.sum(0) / n_views[:, None]
    return 2 * (centred * log_assignments).sum((0, 2)) / (n_views - 1).clamp_min(1)


def weighted_contrast(
    first: Tensor, second: Tensor, assignments: Tensor, usable: Tensor, temperature: float, *, own_view: bool = False
) -> Tensor:
    """InfoNCE on dot products in both directions, with each negative weighted by exp(1 − cos(qᵢ, qⱼ)).

    A row's negatives are the other `usable` rows in the other view, and with `own_view` in its own as well.
    """
    assignments = functional.normalize(assignments, dim=1)
    log_weights = (1 - assignments @ assignments.T).masked_fill(~(usable[:, None] & usable), -torch.inf)
    across = (first / temperature) @ second.T + log_weights.fill_diagonal_(0)
    totals = [across.logsumexp(1), across.logsumexp(0)]
    if own_view:
        # A finite floor, since a row with no usable rival would get a gradient of NaN from a sum of nothing.
        log_weights = log_weights.fill_diagonal_(-torch.inf).clamp_min(torch.finfo(first.dtype).min / 2)
        within = [((view / temperature) @ view.T + log_weights).logsumexp(1) for view in (first, second)]
        totals = [torch.logaddexp(*pair) for pair in zip(totals, within, strict=True)]
    return (totals[0] + totals[1]) / 2 - across.diagonal()


class CrossAttention(nn.Module):
    """The paper's W₁₂ is rows × rows, which ties it to one batch. Here it is a learned multiple of I / rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Linear(width, width, bias=False), Linear(width, width, bias=False)
        self.coupling = nn.Parameter(torch.ones(()))

    def forward(self, first: Tensor, second: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        affinity = torch.tanh(self.coupling * (first * usable[:, None]).T @ second / usable.sum().clamp_min(1))
        own, other = self.first(first), self.second(second)
        return (own + other @ affinity.T).tanh().softmax(1) * first, (own @ affinity + other).tanh().softmax(1) * second


def negative_cosine(attended: tuple[Tensor, Tensor], first_code: Tensor, second_code: Tensor) -> Tensor:
    """Each view's attended projection predicts the other's code, which gets no gradient from it."""
    cosine = functional.cosine_similarity
    return -(cosine(attended[0], second_code.detach()) + cosine(attended[1], first_code.detach())) / 2
