"""Principal components, from dense or sparse rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, chunks, dense, some_rows, typical_size

_MOST_ROWS = 10_000  # enough to settle the leading axes
# Decomposing costs the cube of a matrix's shorter side, so larger ones go to an iterative solver.
_MOST_TO_DECOMPOSE = 1_200


@dataclass(frozen=True)
class Projection:
    """The affine map `(rows - centre) @ axes`."""

    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def principal(cls, matrix: Matrix, n_components: int, rng: np.random.Generator) -> "Projection":
        """The leading orthonormal axes of a sample of the rows."""
        sample = matrix[some_rows(matrix.shape[0], _MOST_ROWS, rng)].astype(np.float64)
        centre = np.asarray(sample.mean(0)).ravel()
        n_components = min(n_components, sample.shape[0] - 1, sample.shape[1])
        if n_components < 1 or not dense(sample.max(0) - sample.min(0)).any():
            return cls(centre, np.eye(len(centre), 1))
        seed = int(rng.integers(2**31))
        if isinstance(sample, np.ndarray):
            sample -= centre  # or a far mean would take the digits
            axes = _axes_of_dense(sample, n_components, seed)
        else:
            from sklearn.decomposition import PCA  # slow to import

            solver = "covariance_eigh" if len(centre) <= max(n_components, _MOST_TO_DECOMPOSE) else "arpack"
            axes = PCA(n_components, svd_solver=solver, copy=False, random_state=seed).fit(sample).components_.T
        return cls(centre, axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(n_components)]))

    def __call__(self, matrix: Matrix) -> np.ndarray:
        if sparse.issparse(matrix):
            stored_width = matrix.size // matrix.shape[0]
            scores = [matrix[run] @ self.axes for run in chunks(matrix.shape[0], stored_width)]
            return np.concatenate(scores) - self.centre @ self.axes
        return np.concatenate([(matrix[run] - self.centre) @ self.axes for run in chunks(*matrix.shape)])


def _axes_of_dense(centred: np.ndarray, count: int, seed: int) -> np.ndarray:
    if min(centred.shape) > max(count, _MOST_TO_DECOMPOSE):
        from sklearn.utils.extmath import randomized_svd  # slow to import

        rows = (centred / typical_size(centred)).astype(np.float32)
        return np.linalg.qr(randomized_svd(rows, count, random_state=seed)[2].T.astype(np.float64))[0]
    if centred.shape[1] <= len(centred):
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return np.linalg.qr(centred.T @ np.linalg.eigh(centred @ centred.T)[1][:, ::-1][:, :count])[0]
