"""ISM: the iterative spectral method for alternative clustering (Wu, Ioannidis, Sznaier, Li, Kaeli and Dy 2018)."""

import math

import numpy as np
from scipy import linalg
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.microclusters import microclusters_within
from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN
from unconfound.data.matrices import cluster_means, squared_distances
from unconfound.methods.baselines.recipes import ISMRecipe
from unconfound.model.heads import Landmarks
from unconfound.model.method import Problem, Solution
from unconfound.model.network import Network
from unconfound.model.predictors import JoinedViews
from unconfound.model.preprocessor import Preprocessor

_SETTLED = 1e-3  # the change in the projection at which the iteration stops


def fit(problem: Problem, recipe: ISMRecipe) -> Solution:
    preprocessor = Preprocessor.fit(problem.views, recipe.components, None, problem.rng)
    rows = preprocessor(problem.views)
    design = problem.confounder.imputed(rows, problem.rng).design().toarray()
    known = linalg.orth(design - design.mean(0), 1e-8) if design.size else design
    projection, spectral = alternate(rows - rows.mean(0), known, problem.n_clusters, recipe)
    kmeans = KMeans(problem.n_clusters, n_init=10, random_state=problem.rng.integers(2**31))
    labels = kmeans.fit_predict(normalize(spectral))
    places = rows @ projection
    counts = np.bincount(labels, minlength=problem.n_clusters) // FEWEST_IN_A_MEAN
    landmarks, owners, own = microclusters_within(places, labels, counts)
    n_neighbours = math.ceil(recipe.neighbours / FEWEST_IN_A_MEAN)
    sizes = np.bincount(own, minlength=len(owners))
    head = Landmarks(
        projection, landmarks[sizes > 0], owners[sizes > 0], problem.n_clusters, n_neighbours, sizes[sizes > 0]
    )
    return Solution(JoinedViews(preprocessor, Network(), head), cluster_means(places, labels, problem.n_clusters))


def alternate(rows: np.ndarray, known: np.ndarray, n_clusters: int, recipe: ISMRecipe) -> tuple[np.ndarray, np.ndarray]:
    """W and U that maximise HSIC(XW, U) − λ·HSIC(XW, c). `known` is an orthonormal basis of the centred confounder."""
    room = rows.shape[1] - min(known.shape[1], rows.shape[1] // 2)  # a projection of full rank would remove nothing
    dimensions = min(recipe.dimensions or n_clusters, room)
    # The paper starts from all of X. Its clusters are then the confounder's, and say nothing of where others lie.
    projected, projection = rows - known @ (known.T @ rows), np.zeros((rows.shape[1], dimensions))
    for _ in range(recipe.iterations):
        kernel, spectral = _spectral(projected, n_clusters, recipe.bandwidth)
        spectral -= spectral.mean(0)
        pull = spectral @ spectral.T - recipe.novelty * known @ known.T
        previous, projection = projection, linalg.eigh(scatter(rows, pull * kernel))[1][:, :dimensions]
        projected = rows @ projection
        if linalg.norm(projection @ projection.T - previous @ previous.T) < _SETTLED:
            break
    return projection.copy(), _spectral(projected, n_clusters, recipe.bandwidth)[1]


def scatter(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The paper's Φ: ½ Σᵢⱼ weightᵢⱼ (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ. The objective's gradient is a negative multiple of ΦW."""
    return rows.T @ (weights.sum(1)[:, None] * rows - weights @ rows)


def _spectral(rows: np.ndarray, count: int, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
    """The normalised Gaussian kernel, and its leading eigenvectors."""
    distances = squared_distances(rows, rows)
    kernel = np.exp(-distances / (2 * bandwidth**2 * np.median(distances[::7]) + 1e-12))
    scale = kernel.sum(1) ** -0.5
    kernel *= scale * scale[:, None]
    return kernel, randomized_svd(kernel, count, n_oversamples=20, n_iter=6, random_state=0)[0]
