"""All that a review works out before its first answer, so that each answer then takes only a few products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from unconfound.algorithms import graphs
from unconfound.algorithms.microclusters import means_of, microclusters, small_clusters
from unconfound.algorithms.neighbours import nearest
from unconfound.algorithms.spreading import Points, evening, unit_length, walks_from
from unconfound.data.matrices import chunks, on_sphere, squared_distances, unit_rows
from unconfound.encoding.joint_pca import JointPCA
from unconfound.fitting.tree import tree_sample
from unconfound.methods.auto import strength as dial
from unconfound.methods.auto.predictor import correcting_layers, linear
from unconfound.methods.auto.recipe import USUAL_STRENGTH, AutoRecipe
from unconfound.methods.auto.spaces import Source
from unconfound.model.kernels import Bumps
from unconfound.model.labelling import Fit
from unconfound.model.network import Dense, Network
from unconfound.model.predictors import runs_of_rows
from unconfound.model.revision import CorrectedComponents
from unconfound.system.memory import require_memory

_SAMPLE = 5_000
_COMPONENTS = 60
_SIDE_WEIGHT = 0.5  # of the components beside the embedding, in the distance to a landmark
_MOST_LANDMARKS, _ROWS_A_LANDMARK = 500, 5
_SHARPNESS = 4.0  # a bump falls by e to this power, at the usual squared distance from a row to its landmark
_NEIGHBOURS, _ROWS_A_NEIGHBOUR = 10, 12
_RIDGE, _RIDGE_ON_BUMPS = 1e-3, 0.01
_MOST_CANDIDATES, _ROWS_A_CANDIDATE = 500, 2


@dataclass(frozen=True)
class Canvas:
    """Answers spread over a sample. A ridge regression on bumps at landmarks then carries its classes to any row."""

    components: CorrectedComponents
    layers: tuple[Dense, Bumps]  # from the embedding and the components to the features
    features: np.ndarray  # of every row
    clusters: np.ndarray  # of every row, before the review
    n_clusters: int
    sample: np.ndarray
    solver: np.ndarray  # from the sample's targets to the features' coefficients
    walks: np.ndarray  # from the bumps to `Points.walks`
    embedding_width: int
    typical: np.ndarray  # positions in the sample: the middle row of each of many patches
    patch_sizes: np.ndarray

    @classmethod
    def of(cls, fit: Fit, ordinary: np.ndarray) -> "Canvas":
        rng = np.random.default_rng(0)
        rows = fit.rows
        n_rows, width = rows.embedding.shape
        n_features = width + _COMPONENTS + _MOST_LANDMARKS
        require_memory(4 * n_rows * n_features, f"A review of {n_rows:,} rows", "Cluster and review a sample of them.")
        clusters = rows.costs.argmin(1)
        sample = ordinary[tree_sample(clusters[ordinary], rng, _SAMPLE)]
        components = _corrected_components(fit, sample, rng)
        of_rows = [components([view[run] for view in rows.views]) for run in runs_of_rows(rows.views)]
        inputs = np.hstack([rows.embedding, np.concatenate(of_rows)])

        centre = inputs[sample].mean(0)
        parts = np.split(inputs[sample] - centre, [width], axis=1)
        factors = [
            np.full(part.shape[1], w / unit_length(part)) for part, w in zip(parts, (1, _SIDE_WEIGHT), strict=True)
        ]
        scaling = linear(np.diag(np.concatenate(factors)), centre)
        points = scaling(inputs).astype(np.float32)
        own = points[sample]
        landmarks, landmark_of = microclusters(own, max(1, min(_MOST_LANDMARKS, len(own) // _ROWS_A_LANDMARK)))
        spread = ((own - landmarks[landmark_of]) ** 2).sum(1).mean()
        bumps = Bumps(landmarks, float(_SHARPNESS / max(spread, 1e-3)))
        features = np.empty((n_rows, points.shape[1] + len(landmarks)), np.float32)
        for run in chunks(n_rows, features.shape[1]):
            features[run] = bumps(points[run])

        design = features[sample].astype(np.float64)
        penalties = np.repeat([_RIDGE, _RIDGE_ON_BUMPS], [points.shape[1], len(landmarks)])
        solver = linalg.solve(design.T @ design + np.diag(penalties), design.T, assume_a="pos").astype(np.float32)
        walks = _walks(own[:, :width], landmark_of)
        layers, n_clusters = (scaling, bumps), fit.fitted.n_clusters
        return cls(
            components, layers, features, clusters, n_clusters, sample, solver, walks, width, *_typical_rows(own)
        )

    @property
    def inputs(self) -> np.ndarray:
        """Every row's embedding and components, as the landmarks see them."""
        return self.features[:, : -len(self.walks)]

    def places(self, rows: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each row's position in the sample, or `among` some of it; or else that of the nearest row of its cluster."""
        sample = self.sample[among]
        places = sample.searchsorted(rows).clip(max=len(sample) - 1)
        if len(others := np.flatnonzero(sample[places] != rows)):
            distances = squared_distances(self.inputs[rows[others]], self.inputs[sample])
            distances += distances.max() * (self.clusters[rows[others], None] != self.clusters[sample])
            places[others] = distances.argmin(1)
        return places

    def points(self, rows: np.ndarray) -> Points:
        embedding, components, bumps = np.split(self.features[rows], [self.embedding_width, -len(self.walks)], axis=1)
        return Points(
            unit_rows(bumps @ self.walks), embedding, components / np.float32(_SIDE_WEIGHT), self.clusters[rows]
        )

    @cached_property
    def sample_points(self) -> Points:
        return self.points(self.sample)


def _corrected_components(fit: Fit, sample: np.ndarray, rng: np.random.Generator) -> CorrectedComponents:
    fitted = fit.fitted
    views = [view[sample] for view in fit.rows.views]
    pca = JointPCA.fit(views, rng, even=True, factors=fitted.encoding.view_factors, components=_COMPONENTS)
    raw = pca(views)
    share = fitted.method.removes * dial.share_removed(fitted.settings.get("strength", USUAL_STRENGTH))
    covariates = fit.rows.covariates[sample].without_absent_groups().imputed(raw, rng)
    correcting = correcting_layers(Source(raw, covariates, share, AutoRecipe()))
    corrected = Network(correcting)(raw)
    layers = [*correcting, linear(evening(corrected), corrected.mean(0))]
    return CorrectedComponents(pca.filler, pca.projection, Network(layers))


def _walks(embedding: np.ndarray, landmark_of: np.ndarray) -> np.ndarray:
    count = min(_NEIGHBOURS, 1 + len(embedding) // _ROWS_A_NEIGHBOUR)
    return walks_from(graphs.links(graphs.neighbour_graph(nearest(on_sphere(embedding), count)), landmark_of))


def _typical_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patches = small_clusters(points, min(_MOST_CANDIDATES, 1 + len(points) // _ROWS_A_CANDIDATE))
    distances = ((points - means_of(points, patches)[patches]) ** 2).sum(1)
    sizes = np.bincount(patches)
    return np.lexsort((distances, patches))[sizes.cumsum() - sizes], sizes
