"""Missing cells, filled from the other cells of their own row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, chunks, dense, some_rows
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments

MOST_FACTORS = 20  # each incomplete row solves a system of this size
_MOST_ROWS = 5_000  # enough to settle so few factors
_LEAST_NOISE = 0.1  # of the mean variance of a column
_LEAST_KNOWN_SHARE = 0.2  # so that a nearly empty column is not blown up


@dataclass(frozen=True)
class Filler:
    """A missing cell's expectation under probabilistic PCA. The loadings are in units of the noise."""

    means: np.ndarray
    loadings: np.ndarray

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
        known_share = np.maximum((~np.isnan(sample)).mean(0), _LEAST_KNOWN_SHARE)
        centred = (by_means(sample) - means) / known_share
        projection = Projection.principal(centred, MOST_FACTORS, rng)
        variances = projection(centred).var(0)
        # It also inflates each column's own variance, which is not signal.
        inflation = np.mean(centred.var(0) - spreads**2).clip(min=0)
        signal = (variances - inflation).clip(min=0)
        mean_variance = np.mean(spreads**2)
        noise = max(mean_variance - signal.sum() / len(means), _LEAST_NOISE * mean_variance)
        return cls(means, projection.axes * np.sqrt(signal / noise))

    def __call__(self, matrix: Matrix) -> Matrix:
        if not isinstance(matrix, np.ndarray):
            values = np.where(np.isnan(matrix.data), self.means[matrix.indices], matrix.data)
            return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
        incomplete = np.flatnonzero(np.isnan(matrix).any(1))
        if not len(incomplete):
            return matrix
        filled = matrix.astype(np.float64)
        width, rank = self.loadings.shape
        outer_products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(width, rank**2)
        for run in chunks(len(incomplete), max(width, rank**2)):
            rows = filled[incomplete[run]]
            known = ~np.isnan(rows)
            # The posterior mean of each row's factors, given its known cells.
            precision = (known @ outer_products).reshape(len(rows), rank, rank) + np.eye(rank)
            evidence = np.nan_to_num(rows - self.means) @ self.loadings
            factors = np.linalg.solve(precision, evidence[..., None])[..., 0]
            filled[incomplete[run]] = np.where(known, rows, self.means + factors @ self.loadings.T)
        return filled


def without_gaps(fillers: list[Filler], views: list[Matrix]) -> list[Matrix]:
    """Fill each view by its own filler. One filler for several views fills each from the others too."""
    if len(fillers) == len(views):
        return [filler(view) for filler, view in zip(fillers, views, strict=True)]
    (filler,) = fillers
    ends = np.cumsum([view.shape[1] for view in views])[:-1]
    return list(np.split(filler(np.hstack([dense(view) for view in views])), ends, axis=1))
