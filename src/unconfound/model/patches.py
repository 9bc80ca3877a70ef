"""Where some rows lie, as the centres of small patches in their principal components. No row itself is kept."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, chunks, dense, has_gaps, side_by_side, squared_distances


@dataclass(frozen=True)
class InputSpace:
    """The encoded features before any network, which could hide how a row differs. Gaps count as the column's mean."""

    means: np.ndarray
    weights: np.ndarray  # of the columns, so that every view counts alike
    axes: np.ndarray  # orthonormal

    def centred(self, views: list[Matrix]) -> np.ndarray:
        """For a few rows."""
        values = (dense(side_by_side(views)) - self.means) * self.weights
        values[np.isnan(values)] = 0
        return values

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        """Each row's components and, last, its distance from their span."""
        if all(sparse.issparse(view) and not has_gaps(view) for view in views):
            return self._sparse_coordinates(side_by_side(views))
        found = []
        for run in chunks(views[0].shape[0], len(self.means)):
            found.append(self.coordinates(self.centred([view[run] for view in views])))
        return np.concatenate(found)

    def spreads_about(self, patches: "Patches", views: list[Matrix]) -> np.ndarray:
        """For each encoded column, how far a few rows lie from the patches nearest to them."""
        centred = self.centred(views)
        centres = patches.centres[:, :-1]
        axes = self.axes[:, : centres.shape[1]]
        centred -= centres[squared_distances(centred @ axes, centres).argmin(1)] @ axes.T
        return np.sqrt((centred**2).mean(0))

    def coordinates(self, centred: np.ndarray) -> np.ndarray:
        return self._with_distance(centred @ self.axes, (centred**2).sum(1))

    def _sparse_coordinates(self, matrix: sparse.csr_array) -> np.ndarray:
        """The means are taken out of the products, so that the work is only that of the stored cells."""
        means = self.means * self.weights
        found = []
        for run in chunks(matrix.shape[0], matrix.size // matrix.shape[0]):
            rows = matrix[run].astype(np.float64) @ sparse.diags_array(self.weights)
            squared_lengths = rows.power(2).sum(1) - 2 * (rows @ means) + means @ means
            found.append(self._with_distance(rows @ self.axes - means @ self.axes, squared_lengths))
        return np.concatenate(found)

    def _with_distance(self, components: np.ndarray, squared_lengths: np.ndarray) -> np.ndarray:
        is_cut = self.axes.shape[1] < len(self.means)
        outside = squared_lengths - (components**2).sum(1) if is_cut else np.zeros(len(components))
        return np.column_stack([components, np.sqrt(outside.clip(min=0))])


def narrowed(coordinates: np.ndarray, n_components: int) -> np.ndarray:
    """Give the coordinates in only the leading components. The others join the distance from their span."""
    if n_components == coordinates.shape[1] - 1:
        return coordinates
    return np.column_stack([coordinates[:, :n_components], np.linalg.norm(coordinates[:, n_components:], axis=1)])


@dataclass(frozen=True)
class Patches:
    centres: np.ndarray
    whitening: np.ndarray  # to units of the spread within a patch
    radii: np.ndarray  # of each patch, in those units

    def distances(self, coordinates: np.ndarray) -> np.ndarray:
        """From each row to the patch that it is nearest to, for that patch's size."""
        # With a column for the squared lengths and one of ones, a single product gives all the scaled distances.
        origin = self.centres.mean(0)
        centres = (self.centres - origin) @ self.whitening
        of_centres = np.column_stack([-2 * centres, np.ones(len(centres)), (centres**2).sum(1)]).T / self.radii**2
        least = []
        for run in chunks(len(coordinates), len(centres)):
            rows = (coordinates[run] - origin) @ self.whitening
            least.append((np.column_stack([rows, (rows**2).sum(1), np.ones(len(rows))]) @ of_centres).min(1))
        return np.sqrt(np.concatenate(least).clip(min=0))


@dataclass(frozen=True)
class Outliers:
    """A row fits no cluster if it lies beyond `limit` from every dense patch of the training rows."""

    space: InputSpace
    patches: Patches
    limit: float

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        return self.patches.distances(self.space(views)) > self.limit
