"""Mixture models that refine some labels by expectation and maximisation."""

import numpy as np
from scipy.special import softmax

from unconfound.data.matrices import squared_distances

_RIDGE = 0.02  # of the mean variance
PRIOR_ROWS_A_COLUMN = 2  # with which a cluster's covariance is drawn to the pooled one
_LEAST_RESPONSIBILITY = 0.02  # rows with less are left out of a cluster's covariance, for speed
_SHARED_STEPS = 15
_OWN_STEPS = 8  # few, so that the clusters stay near those that they started from
DEGREES_OF_FREEDOM = 8  # of Student's t: real clusters have heavier tails than a Gaussian


def shared_covariance_mixture(rows: np.ndarray, labels: np.ndarray, is_fixed: np.ndarray | None = None) -> np.ndarray:
    """Gaussians of one shape and any size. Rows that are fixed keep their labels."""
    responsibilities = start = np.eye(labels.max() + 1)[labels]
    for _ in range(_SHARED_STEPS):
        distances = mahalanobis_distances(rows, responsibilities)
        responsibilities = softmax(np.log(responsibilities.sum(0) + 1e-6) - distances / 2, axis=1)
        if is_fixed is not None:
            responsibilities[is_fixed] = start[is_fixed]
    return responsibilities.argmax(1)


def mahalanobis_distances(rows: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
    """Rows × clusters: the squared distances to their means, under their pooled covariance."""
    _, means, pooled = _moments(rows, responsibilities)
    whitening = _whitening(pooled)
    return squared_distances(rows @ whitening, means @ whitening)


def own_covariance_mixture(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Student's t distributions, each of its own shape."""
    responsibilities = np.eye(labels.max() + 1)[:, labels]  # clusters × rows
    width = rows.shape[1]
    prior_rows = PRIOR_ROWS_A_COLUMN * width
    columns = np.vstack([rows.T, np.ones(len(rows))], dtype=np.float32)
    for _ in range(_OWN_STEPS):
        sizes, means, pooled = _moments(rows, responsibilities.T)
        distances = np.empty(responsibilities.shape, np.float32)
        priors = np.log(sizes)
        for cluster, (size, mean, weights) in enumerate(zip(sizes, means, responsibilities, strict=True)):
            members = np.flatnonzero(weights > _LEAST_RESPONSIBILITY)
            centred = rows[members] - mean
            whitening = _whitening((centred.T * weights[members] @ centred + prior_rows * pooled) / (size + prior_rows))
            whitened = np.vstack([whitening, -mean @ whitening], dtype=np.float32).T @ columns
            distances[cluster] = np.einsum("ij,ij->j", whitened, whitened)
            priors[cluster] += np.log(whitening.diagonal()).sum()
        decay = (DEGREES_OF_FREEDOM + width) / 2 * np.log1p(distances / DEGREES_OF_FREEDOM)
        responsibilities = softmax(priors[:, None] - decay, axis=0)
    return responsibilities.argmax(0)


def _moments(rows: np.ndarray, responsibilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The clusters' sizes and means, and their pooled covariance."""
    sizes = responsibilities.sum(0) + 1e-6
    means = responsibilities.T @ rows / sizes[:, None]
    return sizes, means, with_a_ridge((rows.T @ rows - means.T * sizes @ means) / len(rows), len(rows))


def with_a_ridge(covariance: np.ndarray, n_rows: int) -> np.ndarray:
    """The covariance with more on its diagonal, and the more the fewer its rows are."""
    width = len(covariance)
    return covariance + max(np.trace(covariance) / width, 1e-6) * (_RIDGE + width / n_rows) * np.eye(width)


def _whitening(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(np.linalg.inv(covariance))
