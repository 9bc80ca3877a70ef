"""Plain k-means."""

from numbers import Integral

import numpy as np
from sklearn.cluster import KMeans

from unconfound.data.matrices import cluster_means, squared_distances
from unconfound.methods.baselines.recipes import KMeansRecipe
from unconfound.model.heads import Centroids
from unconfound.model.method import Problem, Solution
from unconfound.model.network import Network
from unconfound.model.predictors import JoinedViews
from unconfound.model.preprocessor import Preprocessor

_LEAST_VARIANCE = 1e-6


def fit(problem: Problem, recipe: KMeansRecipe) -> Solution:
    preprocessor = Preprocessor.fit(problem.views, recipe.components, None, problem.rng)
    head = fit_centroids(preprocessor(problem.views), problem, recipe)
    return Solution(JoinedViews(preprocessor, Network(), head), head.centres)


def fit_centroids(rows: np.ndarray, problem: Problem, recipe: KMeansRecipe) -> Centroids:
    """A whole-number seed goes to scikit-learn as it is, so the clusters are the ones that it would find."""
    seed = problem.settings["random_state"]
    seed = seed if isinstance(seed, Integral) else problem.rng.integers(2**31)
    kmeans = KMeans(problem.n_clusters, n_init=recipe.restarts, random_state=seed)
    if problem.start is not None:
        kmeans.set_params(init=_earlier_centres(rows, problem.start, problem.n_clusters), n_init=1)
    kmeans.fit(rows.astype(np.float32))
    variance = max(float(kmeans.inertia_) / rows.size, _LEAST_VARIANCE)
    # A Gaussian's own sharpness would be overconfident in many dimensions.
    sharpness = 1 / (2 * variance * np.sqrt(rows.shape[1]))
    return Centroids(kmeans.cluster_centers_.astype(np.float64), float(sharpness))


def _earlier_centres(rows: np.ndarray, start: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each further centre starts at the middle of the rows that lie farthest from the others."""
    labels = np.where(start.any(1), start.argmax(1), start.shape[1])
    centres = cluster_means(rows, labels, max(labels.max() + 1, start.shape[1]))
    while len(centres) < n_clusters:
        farthest = rows[[squared_distances(rows, centres).min(1).argmax()]]
        around = np.argsort(squared_distances(rows, farthest)[:, 0])[: 1 + len(rows) // (4 * n_clusters)]
        centres = np.vstack([centres, rows[around].mean(0)])
    return centres
