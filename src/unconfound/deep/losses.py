"""Formulas as pure functions of tensors. Each loss is a mean over the rows of a batch."""

import torch
from torch import Tensor


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    lengths = rows.square().sum(1, keepdim=True) + others.square().sum(1)
    return torch.addmm(lengths, rows, others.T, alpha=-2).clamp_min(0)


def prior_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) ‖ N(0, I)) (Kingma and Welling 2014)."""
    return 0.5 * (log_variance.exp() + mean.square() - 1 - log_variance).sum(1).mean()


def pairwise_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The mean of KL(q(z|xᵢ) ‖ q(z|xⱼ)) over all pairs, which bounds I(z; x) (Yao et al. 2023).

    The logarithms cancel over the pairs, so the batch's moments are enough and nothing is B × B.
    """
    variance = log_variance.exp()
    offset = (mean - mean.mean(0)).square()
    return 0.5 * ((variance.mean(0) + offset.mean(0) + offset) / variance - 1).sum(1).mean()


def entropy(log_assignment: Tensor) -> Tensor:
    return -(log_assignment.exp() * log_assignment).sum(1).mean()


def disagreement(log_assignment: Tensor, other: Tensor) -> Tensor:
    """−log of the chance that two soft assignments pick the same cluster."""
    return -(log_assignment + other).logsumexp(1).mean()


def neighbour_contrast(codes: Tensor, mates: Tensor, comparable: Tensor, attraction: float) -> Tensor:
    """Draw each row to its mate, and push it from the other rows' mates, under the kernel 1 / (1 + distance²).

    Only pairs marked `comparable` repel, so nothing pushes two groups apart. The diagonal must be marked.
    """
    kernel = (1 + squared_distances(codes, mates)).reciprocal()
    return (attraction * (codes - mates).square().sum(1).log1p() + (kernel * comparable).sum(1).log()).mean()
