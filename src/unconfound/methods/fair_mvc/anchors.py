"""Points on the sphere of codes that keep the rows' distances. The paper's losses alone say nothing of those."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from unconfound.matrices import some_rows, typical_size
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe

_SAMPLE = 2_500
_POWERS_TRIED = 7


def anchors(rows: np.ndarray, n_clusters: int, recipe: FairMVCRecipe, rng: np.random.Generator) -> np.ndarray:
    """The leading components of centred rows, lifted onto the unit sphere."""
    _, axes = np.linalg.eigh(rows.T @ rows)
    plane = rows @ axes[:, ::-1][:, : max(1, recipe.code - 1)]
    plane = plane * _emphasis(plane, n_clusters, recipe.emphasis, rng)
    lifted = np.zeros((len(rows), recipe.code))
    lifted[:, -1] = recipe.height
    lifted[:, : plane.shape[1]] = plane / (typical_size(plane) * np.sqrt(plane.shape[1]))
    return normalize(lifted)


def _emphasis(plane: np.ndarray, n_clusters: int, most: float, rng: np.random.Generator) -> np.ndarray:
    """A factor for each component: its spread, to a power from 0 to `most`.

    Strong components are what many columns and views share. Stretching them helps when weak ones only blur the
    clusters, and harms when a cluster needs one. So the power is the one whose k-means clusters have the best
    silhouette before any stretching.
    """
    sample = plane[some_rows(len(plane), _SAMPLE, rng)]
    distances, seed = pairwise_distances(sample), rng.integers(2**31)

    def clarity(factors: np.ndarray) -> float:
        labels = KMeans(n_clusters, n_init=8, random_state=seed).fit_predict(sample * factors)
        return silhouette_score(distances, labels, metric="precomputed") if 1 < len(set(labels)) < len(labels) else 0

    return max((plane.std(0) ** power for power in np.linspace(0, most, _POWERS_TRIED)), key=clarity)
