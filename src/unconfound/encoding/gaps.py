"""Missing cells, filled from the other cells of their own row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, pieces, some_rows
from unconfound.data.records import Grid, Vector, require
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments

_FACTORS = 20
_MOST_ROWS = 5_000
_LEAST_NOISE = 0.1  # of the mean variance of a column


@dataclass(frozen=True)
class Filler:
    """A missing cell's expectation under probabilistic PCA. The loadings are in units of the noise."""

    means: Vector
    loadings: Grid

    def __post_init__(self) -> None:
        require(np.shape(self.loadings)[-1] <= _FACTORS, "the number of factors")  # the work grows with its square

    @classmethod
    def by_means(cls, matrix: Matrix) -> "Filler":
        return cls(column_moments(matrix)[0], np.zeros((matrix.shape[1], 0)))

    @classmethod
    def fit(cls, matrix: Matrix, rng: np.random.Generator) -> "Filler":
        means, spreads = column_moments(matrix)
        by_means = cls(means, np.zeros((len(means), 0)))
        if sparse.issparse(matrix) or not spreads.any():
            return by_means
        sample = matrix[some_rows(matrix.shape[0], _MOST_ROWS, rng)]
        # Dividing by each column's known share undoes the shrinkage of the covariances that means in gaps cause.
        centred = (by_means(sample) - means) / np.maximum((~np.isnan(sample)).mean(0), 0.2)
        projection = Projection.principal(centred, _FACTORS, rng)
        variances = projection(centred).var(0)
        excess = np.mean(centred.var(0) - spreads**2).clip(min=0)
        signal = (variances - excess).clip(min=0)
        noise = max(np.mean(spreads**2) - signal.sum() / len(means), _LEAST_NOISE * np.mean(spreads**2))
        return cls(means, projection.axes * np.sqrt(signal / noise))

    def __call__(self, matrix: Matrix) -> Matrix:
        if not isinstance(matrix, np.ndarray):
            values = np.where(np.isnan(matrix.data), self.means[matrix.indices], matrix.data)
            return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
        gappy = np.flatnonzero(np.isnan(matrix).any(1))
        if not len(gappy):
            return matrix
        filled, (width, rank) = matrix.astype(np.float64), self.loadings.shape
        products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(width, rank**2)
        for run in pieces(len(gappy), max(width, rank**2)):
            rows = filled[gappy[run]]
            known = ~np.isnan(rows)
            precision = (known @ products).reshape(len(rows), rank, rank) + np.eye(rank)
            evidence = np.nan_to_num(rows - self.means) @ self.loadings
            factors = np.linalg.solve(precision, evidence[..., None])[..., 0]
            filled[gappy[run]] = np.where(known, rows, self.means + factors @ self.loadings.T)
        return filled
