"""Points on the sphere of codes that keep the rows' distances. The paper's losses alone say nothing of those."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import normalize

from unconfound.algorithms.kmeans import KMeans
from unconfound.data.matrices import leading_components, some_rows, typical_size
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe

_SAMPLE = 2_500
_POWERS_TRIED = 7


@dataclass(frozen=True)
class Anchors:
    points: np.ndarray
    labels: np.ndarray  # a first clustering of them

    @classmethod
    def of(cls, rows: np.ndarray, n_clusters: int, recipe: FairMVCRecipe, rng: np.random.Generator) -> "Anchors":
        """The leading components of centred rows, lifted onto the unit sphere."""
        plane = leading_components(rows, max(1, recipe.code - 1))
        factors, kmeans = _clearest(plane, n_clusters, recipe.emphasis, rng)
        plane = plane * factors
        lifted = np.zeros((len(rows), recipe.code))
        lifted[:, -1] = recipe.height
        lifted[:, : plane.shape[1]] = plane / (typical_size(plane) * np.sqrt(plane.shape[1]))
        return cls(normalize(lifted), kmeans.predict(plane))


def _clearest(plane: np.ndarray, n_clusters: int, most: float, rng: np.random.Generator) -> tuple[np.ndarray, KMeans]:
    """A factor for each component (its spread, to a power from 0 to `most`), and k-means under those factors.

    Strong components are what many columns and views share. Stretching them helps when weak ones only blur the
    clusters, and harms when a cluster needs one. So the power is the one whose clusters have the best silhouette
    before any stretching.
    """
    sample = plane[some_rows(len(plane), _SAMPLE, rng)]
    distances, seed, candidates = pairwise_distances(sample), rng.integers(2**31), []
    for power in np.linspace(0, most, _POWERS_TRIED):
        factors = plane.std(0) ** power
        kmeans = KMeans(n_clusters, n_init=8, random_state=seed).fit(sample * factors)
        is_scorable = 1 < len(set(kmeans.labels_)) < len(sample)
        clarity = silhouette_score(distances, kmeans.labels_, metric="precomputed") if is_scorable else 0
        candidates.append((clarity, factors, kmeans))
    return max(candidates, key=lambda candidate: candidate[0])[1:]
