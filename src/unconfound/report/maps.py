"""Rows on a plane."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

_MOST_POINTS = 1_200
_FEWEST_FOR_TSNE = 10


def rows_to_draw(labels: np.ndarray) -> np.ndarray:
    """Positions at random, but for a few of each cluster, which come first so that none is left out."""
    order = np.random.default_rng(0).permutation(len(labels))
    is_late = pd.Series(order).groupby(labels[order]).cumcount() >= min(10, _MOST_POINTS // (2 * labels.max() + 2))
    return np.random.default_rng(0).permutation(order[np.argsort(is_late.to_numpy(), kind="stable")[:_MOST_POINTS]])


def flattened(points: np.ndarray) -> np.ndarray:
    """Two coordinates for each row, by t-SNE if there are more."""
    if points.shape[1] <= 2 or len(np.unique(points, axis=0)) < _FEWEST_FOR_TSNE:
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    perplexity = min(30, (len(points) - 1) / 3)
    mapper = TSNE(perplexity=perplexity, max_iter=450, angle=0.8, random_state=0)
    return mapper.set_output(transform="default").fit_transform(points / points.std())
