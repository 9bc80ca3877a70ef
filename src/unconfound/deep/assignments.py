"""Losses on soft assignments, from the deep clustering methods. Each takes a batch of rows × clusters."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from unconfound.deep.losses import squared_distances

_TINY = 1e-12


def student_logits(codes: Tensor, centres: Tensor) -> Tensor:
    """The logarithm of Student's t kernel with one degree of freedom (Xie et al. 2016, equation 1)."""
    return -squared_distances(codes, centres).log1p()


def sharpened(assignment: Tensor, groups: Tensor | None = None) -> Tensor:
    """DEC's target: squared, over the cluster's size, and normalised (Xie et al. 2016, equation 3).

    With `groups`, a size is counted within the row's own group (Li et al. 2020).
    """
    sizes = assignment.sum(0) if groups is None else (groups[:, None] == groups).to(assignment.dtype) @ assignment
    return functional.normalize(assignment.square() / (sizes + _TINY), p=1, dim=1).detach()


def divergence(target: Tensor, log_assignment: Tensor) -> Tensor:
    """KL(target ‖ assignment)."""
    return functional.kl_div(log_assignment, target, reduction="batchmean")


def reversed_gradient(values: Tensor) -> Tensor:
    """The same values, whose gradient has the opposite sign (Ganin and Lempitsky 2015)."""
    return 2 * values.detach() - values


def structure_gap(assignment: Tensor, teacher: Tensor, groups: Tensor) -> Tensor:
    """Σ over groups of ‖P Pᵀ − P̂ P̂ᵀ‖² (Li et al. 2020), over the number of pairs. It needs no matching of clusters."""
    same = groups[:, None] == groups
    return ((assignment @ assignment.T - teacher @ teacher.T).square() * same).sum() / same.sum()


def partition_uncertainty(assignment: Tensor, other: Tensor) -> Tensor:
    """Cross-entropy on each row of the cosines between two assignments' columns (Huang et al. 2020)."""
    cosines = functional.normalize(assignment, dim=0).T @ functional.normalize(other, dim=0)
    return -cosines.log_softmax(1).diagonal().mean()


def unevenness(assignment: Tensor) -> Tensor:
    """log K less the entropy of the clusters' sizes."""
    sizes = assignment.mean(0)
    return math.log(len(sizes)) + (sizes * (sizes + _TINY).log()).sum()


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each row picks its partner by cosine among all other rows of both sides (Li et al. 2021)."""
    both = functional.normalize(torch.cat([first, second]), dim=1)
    logits = (both @ both.T / temperature).fill_diagonal_(-torch.inf)
    return functional.cross_entropy(logits, torch.arange(len(both), device=both.device).roll(len(first)))


def prototype_members(features: Tensor, assignment: Tensor) -> Tensor:
    """SPICE's pseudo-labels: for each cluster, the B / K rows nearest to the mean of its B / K most confident ones."""
    count, by_cluster = max(1, len(features) // assignment.shape[-1]), assignment.mT
    confident = torch.zeros_like(by_cluster).scatter_(-1, by_cluster.topk(count, sorted=False).indices, 1.0)
    prototypes = functional.normalize(confident @ features, dim=-1)
    return (prototypes @ functional.normalize(features, dim=1).T).topk(count, sorted=False).indices


def double_softmax_loss(assignment: Tensor, members: Tensor) -> Tensor:
    """Cross-entropy on a softmax of the assignment itself, which keeps wrong labels mild (Niu et al. 2022)."""
    return -assignment.mT.log_softmax(-2).gather(-1, members).mean((-2, -1))


def information(assignment: Tensor, groups: Tensor) -> Tensor:
    """The mutual information between soft clusters and groups."""
    joint = functional.one_hot(groups).T.to(assignment.dtype) @ assignment / len(groups)
    return (joint * ((joint + _TINY).log() - (joint.sum(1, keepdim=True) * joint.sum(0) + _TINY).log())).sum()
