"""Figures of how good some clusters are, without labels. Each has a bias that another offsets."""

import numpy as np
from scipy import sparse
from scipy.special import entr

from unconfound.algorithms.graphs import links
from unconfound.data.matrices import cluster_means, indicators

_PRIOR_ROWS = 10  # with which the mean of a cluster within one group is drawn to the additive fit
_RIDGE = 1e-4  # of the mean variance
_COST_OF_LABELS = 0.4  # of their entropy. At 1, as in a true likelihood, touching classes are merged.


def edge_information(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """The mutual information between the clusters at the two ends of an edge. It likes clusters of even size."""
    joint = links(graph, labels) / max(graph.sum(), 1e-12)
    return float(2 * entr(joint.sum(1)).sum() - entr(joint).sum())


def cohesion(graph: sparse.csr_array, labels: np.ndarray, n_clusters: int) -> float:
    """The mean share of a cluster's edges that stay in it. It counts a small island as much as a large one."""
    between = links(graph, labels)
    return float((between.diagonal() / between.sum(1).clip(min=1e-12)).sum() / n_clusters)


def explained_variance(points: np.ndarray, labels: np.ndarray) -> float:
    centred = points - points.mean(0)
    means = cluster_means(centred, labels, labels.max() + 1)
    return float(np.bincount(labels) @ (means**2).sum(1) / max((centred**2).sum(), 1e-12))


def likelihood(rows: np.ndarray, labels: np.ndarray, design: sparse.csr_array, memberships: sparse.csr_array) -> float:
    """How well clusters and groups together explain the *uncorrected* rows, so every candidate answers for the same.

    The model is `cluster + design`, and then a mean for each pair of a cluster and a group in `memberships`, which
    leaves the row itself out. The figure is −½ log det of the residuals' covariance, less a cost for the labels.
    """
    clusters = indicators(labels)
    additive = sparse.hstack([clusters, design], format="csr")
    gram = (additive.T @ additive).toarray() + 1e-6 * np.eye(additive.shape[1])
    residuals = rows - additive @ np.linalg.solve(gram, additive.T @ rows)

    entries = memberships.tocoo()
    row, degree = entries.row, entries.data[:, None]
    pair = np.unique(entries.col * clusters.shape[1] + labels[row], return_inverse=True)[1]
    pairs = sparse.csr_array((entries.data, (pair, row)))
    pair_sizes = pairs.sum(1)
    others = (pairs @ residuals)[pair] - degree * residuals[row]
    pair_means = others / (pair_sizes[pair, None] - degree + _PRIOR_ROWS)
    residuals = residuals - indicators(row).T @ (degree * pair_means)

    covariance = residuals.T @ residuals / len(rows)
    covariance += (_RIDGE * np.trace(covariance) / len(covariance) + 1e-12) * np.eye(len(covariance))
    entropy_given_group = entr(pair_sizes / len(rows)).sum() - entr(memberships.sum(0) / len(rows)).sum()
    return float(-np.linalg.slogdet(covariance)[1] / 2 - _COST_OF_LABELS * entropy_given_group)
