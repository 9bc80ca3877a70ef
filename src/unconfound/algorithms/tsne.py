"""Exact t-SNE (van der Maaten and Hinton 2008) for the thousand or so rows of a map.

At that size, matrix products in float32 are several times quicker than the Barnes-Hut tree of the libraries.
"""

import numpy as np

from unconfound.data.matrices import squared_distances

_PERPLEXITY = 30.0
_BISECTIONS = 20
_LOG_PRECISIONS = (-10.0, 20.0)  # the range that is searched, for distances with a mean of 1
_FIRST_SPREAD = 1e-4
_ROWS_AT_ONCE = 100  # so that their kernels stay in the cache
_LEAST_RATE = 50.0  # but a few rows get less, or they would fly too far apart for float32
_LEAST_GAIN = 0.01
# Exaggeration, momentum and steps. Few steps do, as the rate follows the number of rows (Belkina et al. 2019).
_PHASES = ((12.0, 0.5, 50), (1.0, 0.8, 150))


def tsne(points: np.ndarray) -> np.ndarray:
    """Two coordinates for each row. It starts from the principal components, and draws no random number."""
    centred = points.astype(np.float64) - points.mean(0)
    targets = affinities(centred, min(_PERPLEXITY, (len(points) - 1) / 3))
    components = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    plane = (_FIRST_SPREAD * components / components[:, 0].std()).astype(np.float32)
    for exaggeration, momentum, n_steps in _PHASES:
        rate = max(len(plane) / exaggeration / 4, min(_LEAST_RATE, len(plane) / exaggeration))
        step = np.zeros_like(plane)
        gains = np.ones_like(plane)
        for _ in range(n_steps):
            slope = gradient(plane, targets, exaggeration)
            gains = np.where(slope * step < 0, gains + 0.2, gains * 0.8).clip(min=_LEAST_GAIN)  # Jacobs 1988
            step = momentum * step - rate * gains * slope
            plane += step
    return plane


def affinities(points: np.ndarray, perplexity: float) -> np.ndarray:
    """The joint probabilities of pairs, from a Gaussian on each row's nearest others that has this perplexity."""
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    count = min(int(3 * perplexity), len(points) - 1)
    neighbours = np.argpartition(distances, count - 1)[:, :count]
    near = np.take_along_axis(distances, neighbours, 1)
    near /= near.mean(1, keepdims=True) + 1e-300
    near -= near.min(1, keepdims=True)
    low, high = (np.full((len(points), 1), end) for end in _LOG_PRECISIONS)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        costs = np.exp(middle) * near
        chances = np.exp(-costs)
        totals = chances.sum(1, keepdims=True)
        is_too_wide = np.log(totals) + (chances * costs).sum(1, keepdims=True) / totals > np.log(perplexity)
        low = np.where(is_too_wide, middle, low)
        high = np.where(is_too_wide, high, middle)
    conditional = np.zeros(distances.shape, np.float32)
    np.put_along_axis(conditional, neighbours, chances / totals, 1)
    return (conditional + conditional.T) / (2 * len(points))


def gradient(plane: np.ndarray, targets: np.ndarray, exaggeration: float) -> np.ndarray:
    """Of the Kullback-Leibler divergence from `targets` to the plane's Student kernels."""
    ones = np.ones((len(plane), 1), plane.dtype)
    norms = (plane**2).sum(1, keepdims=True)
    left = np.hstack([plane, norms + 1, ones])
    right = np.hstack([-2 * plane, ones, norms])  # left @ right.T is 1 + the squared distances
    pull = np.zeros_like(right)  # weights @ right holds the weighted sum of places, and the sum of weights
    push = np.zeros_like(right)
    for start in range(0, len(plane), _ROWS_AT_ONCE):
        rows, later = slice(start, start + _ROWS_AT_ONCE), slice(start + _ROWS_AT_ONCE, None)
        kernels = left[rows] @ right[start:].T  # each pair once
        np.divide(1, kernels, out=kernels)
        for sums, weights in ((pull, targets[rows, start:] * kernels), (push, np.square(kernels, out=kernels))):
            sums[rows] += weights @ right[start:]
            sums[later] += weights[:, _ROWS_AT_ONCE:].T @ right[rows]
    total = float((left * push).sum()) - len(plane)  # of the kernels, less each row's with itself
    sums = exaggeration * pull - push / total
    return 4 * sums[:, 2:3] * plane + 2 * sums[:, :2]
