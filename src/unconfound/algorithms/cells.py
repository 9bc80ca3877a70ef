"""Rows summed over small cells, so that clustering a few hundred cells stands for clustering all the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unconfound.algorithms.microclusters import means_of, renumbered
from unconfound.algorithms.mixtures import DEGREES_OF_FREEDOM, PRIOR_ROWS_A_COLUMN, with_a_ridge

_STEPS = 3  # of a mixture; few, so that the clusters stay near those that they started from
_COMPONENTS_FOR_ONE_SHAPE = 30
COMPONENTS_FOR_OWN_SHAPES = 20  # each cluster then has a covariance to estimate
SPARE_COMPONENTS = 8  # beyond one for each cluster
_INERTIA = 0.2  # the share of its edges by which another cluster must lead, for a cell to move


def memberships(labels: np.ndarray) -> np.ndarray:
    """Clusters × cells, for the clusters that have any."""
    labels = renumbered(labels)
    members = np.zeros((labels.max() + 1, len(labels)))
    members[labels, np.arange(len(labels))] = 1
    return members


def smoothed(links: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Move each cell to the cluster that its edges reach most beyond chance, unless that empties one."""
    volumes, loops = links.sum(1), links.diagonal()
    outward = (volumes - loops).clip(min=1e-12)[:, None]
    labels = renumbered(labels)
    count = labels.max() + 1
    cells = np.arange(len(labels))
    starts = (cells * count).repeat(np.diff(links.indptr))
    for _ in range(_STEPS):
        reach = np.bincount(starts + labels.take(links.indices), links.data, len(labels) * count).reshape(-1, count)
        reach[cells, labels] -= loops
        reach = reach / outward
        reach[cells, labels] += _INERTIA
        moved = (reach - np.bincount(labels, volumes) / volumes.sum()).argmax(1)
        if np.array_equal(moved, labels) or not np.bincount(moved, minlength=count).all():
            break
        labels = moved
    return labels


@dataclass(frozen=True)
class Moments:
    """The cells' sizes, means and scatters, in the leading components of some centred rows."""

    components: np.ndarray
    cells: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.cells).astype(np.float64)

    @cached_property
    def means(self) -> np.ndarray:
        return means_of(self.components, self.cells)

    @cached_property
    def _scatter(self) -> np.ndarray:
        return self.components.T @ self.components

    @cached_property
    def _scatters(self) -> np.ndarray:
        """The lower triangle of each, row by row, so that the scatter of fewer components is its beginning."""
        ordered = self.components[np.argsort(self.cells), :COMPONENTS_FOR_OWN_SHAPES]
        scatters = np.array([own.T @ own for own in np.split(ordered, np.bincount(self.cells).cumsum()[:-1])])
        return scatters[:, np.tri(ordered.shape[1], dtype=bool)]

    def shared_shape(self, labels: np.ndarray) -> np.ndarray:
        """Refine the cells' labels by a mixture of Gaussians of one shape and any size."""
        points = self.means[:, :_COMPONENTS_FOR_ONE_SHAPE]
        for _ in range(_STEPS):
            sizes, means, pooled = self._pooled(memberships(labels), points)
            slopes = np.linalg.solve(pooled, means.T)
            previous, labels = labels, (points @ slopes - (means.T * slopes).sum(0) / 2 + np.log(sizes)).argmax(1)
            if np.array_equal(labels, previous):
                break
        return labels

    def own_shapes(self, labels: np.ndarray) -> np.ndarray:
        """Refine the cells' labels by a mixture of Student's t distributions, each of its own shape."""
        points = self.means[:, : min(COMPONENTS_FOR_OWN_SHAPES, labels.max() + 1 + SPARE_COMPONENTS)]
        width = points.shape[1]
        prior_rows = PRIOR_ROWS_A_COLUMN * width
        is_lower = np.tri(width, dtype=bool)
        scatters = self._scatters[:, : is_lower.sum()]
        places = is_lower.cumsum().reshape(width, width) * is_lower
        places = np.maximum(places, places.T) - 1  # of a whole matrix in its triangle
        for _ in range(_STEPS):
            members = memberships(labels)
            sizes, means, pooled = self._pooled(members, points)
            own = (members @ scatters)[:, places] - (sizes[:, None] * means)[:, None] * means[..., None]
            covariances = (own + prior_rows * pooled) / (sizes + prior_rows)[:, None, None]
            precisions = np.linalg.inv(covariances)
            slopes = np.einsum("kij,kj->ki", precisions, means)
            distances = scatters @ (precisions * (2 - np.eye(width)))[:, is_lower].T / self.sizes[:, None]
            distances += (slopes * means).sum(1) - 2 * points @ slopes.T
            decay = (DEGREES_OF_FREEDOM + width) / 2 * np.log1p(distances.clip(min=0) / DEGREES_OF_FREEDOM)
            previous, labels = labels, (np.log(sizes) - np.linalg.slogdet(covariances)[1] / 2 - decay).argmax(1)
            if np.array_equal(labels, previous):
                break
        return labels

    def _pooled(self, members: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The clusters' sizes and means, and their pooled covariance."""
        width = points.shape[1]
        sizes = members @ self.sizes
        means = members * self.sizes @ points / sizes[:, None]
        pooled = (self._scatter[:width, :width] - means.T * sizes @ means) / len(self.cells)
        return sizes, means, with_a_ridge(pooled, len(self.cells))
