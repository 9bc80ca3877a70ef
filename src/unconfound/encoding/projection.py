"""Principal components, from dense or sparse rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, chunks, dense, some_rows

_MOST_ROWS = 10_000  # enough to settle the leading axes
# Decomposing the covariance costs the cube of the width, so wider matrices go to an iterative solver.
_WIDEST_FOR_COVARIANCE = 1_200


@dataclass(frozen=True)
class Projection:
    """The affine map `(rows - centre) @ axes`."""

    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def principal(cls, matrix: Matrix, n_components: int, rng: np.random.Generator) -> "Projection":
        """The leading orthonormal axes of a sample of the rows."""
        from sklearn.decomposition import PCA  # slow to import, and only a fit needs it

        sample = matrix[some_rows(matrix.shape[0], _MOST_ROWS, rng)].astype(np.float64)
        centre = np.asarray(sample.mean(0)).ravel()
        n_components = min(n_components, sample.shape[0] - 1, sample.shape[1])
        if n_components < 1 or not dense(sample.max(0) - sample.min(0)).any():
            return cls(centre, np.eye(len(centre), 1))
        if sparse.issparse(sample):
            wide_solver = "arpack"
        else:
            sample -= centre  # the covariance solver loses its digits to a far mean
            wide_solver = "randomized"
        is_narrow = len(centre) <= max(n_components, _WIDEST_FOR_COVARIANCE)
        solver = "covariance_eigh" if is_narrow else wide_solver
        pca = PCA(n_components, svd_solver=solver, copy=False, random_state=rng.integers(2**31)).fit(sample)
        return cls(centre, pca.components_.T)

    def __call__(self, matrix: Matrix) -> np.ndarray:
        if sparse.issparse(matrix):
            stored_width = matrix.size // matrix.shape[0]
            scores = [matrix[run] @ self.axes for run in chunks(matrix.shape[0], stored_width)]
            return np.concatenate(scores) - self.centre @ self.axes
        return np.concatenate([(matrix[run] - self.centre) @ self.axes for run in chunks(*matrix.shape)])
