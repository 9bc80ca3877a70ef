"""ISM: the iterative spectral method for alternative clustering (Wu, Ioannidis, Sznaier, Li, Kaeli and Dy 2018)."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from unconfound.algorithms.kmeans import KMeans
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, cluster_means, pieces, squared_distances
from unconfound.data.records import Grid, Vector, sound
from unconfound.estimator.base import Clusterer
from unconfound.model.feed import Feed
from unconfound.model.recipe import BaseRecipe

_SETTLED = 1e-3  # the change in the projection at which the iteration stops


@dataclass(frozen=True, kw_only=True)
class ISMRecipe(BaseRecipe):
    max_rows: int | None = 2_000  # the landmarks: time and memory grow with their square
    components: int | None = 50
    dimensions: int | None = None  # of the projection; None is the number of clusters
    novelty: float = 2.0  # the paper's λ
    bandwidth: float = 0.5  # of the kernel, in median distances
    iterations: int = 10
    neighbours: int = 5  # of each cluster, by which a row is labelled


@dataclass(frozen=True)
class Landmarks:
    projection: Grid
    places: Grid
    labels: Vector


class ISM(Clusterer):
    """Spectral clusters in the linear projection that shows them best and the confounder least."""

    _method = "ism"
    _recipe_type = ISMRecipe
    recipe_: ISMRecipe

    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        self._feed = Feed.fit(views, self.recipe_.components, None, rng)
        rows = self._feed(views)
        design = confounder.imputed(rows, rng).design().toarray()
        known = linalg.orth(design - design.mean(0), 1e-8) if design.size else design
        projection, spectral = alternate(rows - rows.mean(0), known, self.n_clusters_, self.recipe_)
        kmeans = KMeans(self.n_clusters_, n_init=10, random_state=rng.integers(2**31))
        self._landmarks = Landmarks(projection, rows @ projection, kmeans.fit_predict(normalize(spectral)))
        self.cluster_centers_ = cluster_means(self._landmarks.places, self._landmarks.labels, self.n_clusters_)
        self.history_ = []

    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        """A cluster costs the mean squared distance to its nearest landmarks, in units of the nearest cluster's."""
        rows = self._feed(views) @ self._landmarks.projection
        remoteness = np.full((len(rows), self.n_clusters_), np.inf)
        for cluster in np.unique(self._landmarks.labels):
            own = self._landmarks.places[self._landmarks.labels == cluster]
            count = min(self.recipe_.neighbours, len(own))
            for run in pieces(len(rows), len(own)):
                remoteness[run, cluster] = np.partition(squared_distances(rows[run], own), count - 1)[:, :count].mean(1)
        return rows, 3 * np.log((remoteness + 1e-9).clip(max=1e100))

    def _state(self) -> dict[str, Any]:
        return {"feed": asdict(self._feed), "landmarks": asdict(self._landmarks)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._feed = sound(Feed(**state["feed"]))
        self._landmarks = sound(Landmarks(**state["landmarks"]))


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
