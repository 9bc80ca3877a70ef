"""Plain k-means."""

from numbers import Integral

import numpy as np
from sklearn.cluster import KMeans

from unconfound.methods.baselines.recipes import KMeansRecipe
from unconfound.model.feed import Feed
from unconfound.model.heads import Centroids
from unconfound.model.method import Problem, Solution
from unconfound.model.network import Network
from unconfound.model.predictors import JoinedViews

_LEAST_VARIANCE = 1e-6


def fit(problem: Problem, recipe: KMeansRecipe) -> Solution:
    feed = Feed.fit(problem.views, recipe.components, None, problem.rng)
    head = fit_centroids(feed(problem.views), problem, recipe)
    return Solution(JoinedViews(feed, Network(), head), head.centres)


def fit_centroids(rows: np.ndarray, problem: Problem, recipe: KMeansRecipe) -> Centroids:
    """A whole-number seed goes to scikit-learn as it is, so the clusters are the ones that it would find."""
    seed = problem.settings["random_state"]
    seed = seed if isinstance(seed, Integral) else problem.rng.integers(2**31)
    kmeans = KMeans(problem.n_clusters, n_init=recipe.restarts, random_state=seed).fit(rows.astype(np.float32))
    variance = max(float(kmeans.inertia_) / rows.size, _LEAST_VARIANCE)
    # A Gaussian's own sharpness would be overconfident in many dimensions.
    sharpness = 1 / (2 * variance * np.sqrt(rows.shape[1]))
    return Centroids(kmeans.cluster_centers_.astype(np.float64), float(sharpness))
