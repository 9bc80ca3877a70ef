"""Figures of how good some clusters of cells are, without labels. Each has a bias that another offsets.

`between` holds the weight of a graph's edges between each two clusters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import entr

from unconfound.algorithms.effects import Regression
from unconfound.data.matrices import cluster_means, indicators

_RIDGE = 1e-4  # of the mean variance
_COST_OF_LABELS = 0.4  # of their entropy. At 1, as in a true likelihood, touching classes are merged.


def edge_information(between: np.ndarray) -> float:
    """The mutual information between the clusters at the two ends of an edge. It likes clusters of even size."""
    joint = between / max(between.sum(), 1e-12)
    return float(2 * entr(joint.sum(1)).sum() - entr(joint).sum())


def cohesion(between: np.ndarray) -> np.ndarray:
    """The share of each cluster's edges that stay in it. Its mean counts a small island as much as a large one."""
    return between.diagonal() / between.sum(1).clip(min=1e-12)


def modularity(between: np.ndarray) -> float:
    """The share of the weight that lies within clusters, less the share by chance (Newman and Girvan 2004)."""
    joint = between / max(between.sum(), 1e-12)
    return float(np.trace(joint) - (joint.sum(1) ** 2).sum())


def explained_variance(points: np.ndarray, labels: np.ndarray) -> float:
    centred = points - points.mean(0)
    means = cluster_means(centred, labels, labels.max() + 1)
    return float(np.bincount(labels) @ (means**2).sum(1) / max((centred**2).sum(), 1e-12))


@dataclass(frozen=True)
class Likelihood:
    """How well `cluster + design` explains the *uncorrected* rows, so that every candidate answers for the same.

    It holds the sums of the rows and of the cells' indicators, both less what the design explains.
    """

    scatter: np.ndarray
    cross: np.ndarray  # cells × columns
    sizes: np.ndarray
    overlap: np.ndarray  # cells × directions: their indicators on an orthonormal basis of the constant and the design
    counts: np.ndarray  # cells × groups

    @classmethod
    def of(cls, rows: np.ndarray, cells: np.ndarray, design: sparse.csr_array, groups: np.ndarray) -> "Likelihood":
        regression = Regression(design)
        residuals = rows - rows.mean(0) - regression.explained(rows)
        members = indicators(cells)
        sizes = members.sum(0)
        mix = (members.T @ design).toarray() - np.outer(sizes, regression.mean)
        values, vectors = np.linalg.eigh(regression.inverse)
        overlap = np.column_stack([sizes / np.sqrt(len(rows)), mix @ vectors * np.sqrt(values.clip(min=0))])
        return cls(
            residuals.T @ residuals, members.T @ residuals, sizes, overlap, (members.T @ indicators(groups)).toarray()
        )

    def __call__(self, members: np.ndarray) -> float:
        """−½ log det of the residuals' covariance, less a cost for the labels. `members` is clusters × cells."""
        n_rows = self.counts.sum()
        cross = members @ self.cross
        overlap = members @ self.overlap
        gram = np.diag(members @ self.sizes + 1e-6) - overlap @ overlap.T
        covariance = (self.scatter - cross.T @ np.linalg.solve(gram, cross)) / n_rows
        covariance += (_RIDGE * np.trace(self.scatter) / n_rows / len(covariance) + 1e-12) * np.eye(len(covariance))
        entropy_given_group = entr(members @ self.counts / n_rows).sum() - entr(self.counts.sum(0) / n_rows).sum()
        return float(-np.linalg.slogdet(covariance)[1] / 2 - _COST_OF_LABELS * entropy_given_group)
