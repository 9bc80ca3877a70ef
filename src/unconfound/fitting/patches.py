"""Fitting the records that say where the training rows lie."""

import numpy as np

from unconfound.algorithms.microclusters import microclusters
from unconfound.algorithms.whitening import whitening_of
from unconfound.data.matrices import Matrix, some_rows
from unconfound.encoding.joint_pca import JointPCA
from unconfound.encoding.scaling import column_moments
from unconfound.model.method import Problem
from unconfound.model.patches import InputSpace, Outliers, Patches

_SAMPLE = 10_000
_COMPONENTS = 50

_ROWS_A_DENSE_PATCH = 40
_MOST_DENSE_PATCHES = 100
_TRIMMINGS = 4
_DIFFUSE = 1.4  # times the median distance from a centre: a patch of junk is wider than this
_LEAST_LIMIT = 1.3  # times that median; in many dimensions the quartiles lie very close
_SMALL = 0.5  # times the usual size. A wide patch that is larger is a wide cluster.
_FENCE = 2.0  # interquartile ranges above the third quartile, beyond which lie 0.1% of a Gaussian's rows


def input_space(views: list[Matrix], rng: np.random.Generator) -> InputSpace:
    moments = [column_moments(view) for view in views]
    spreads = [float(np.linalg.norm(spread)) or 1.0 for _, spread in moments]
    weights = 1 / np.repeat(spreads, [view.shape[1] for view in views])
    axes = JointPCA.fit(views, rng, even=True, components=_COMPONENTS).projection.axes / weights[:, None]
    return InputSpace(np.concatenate([means for means, _ in moments]), weights, axes / np.linalg.norm(axes, axis=0))


def outliers_of(problem: Problem) -> Outliers:
    """By trimming: patches are fitted, the rows far from the dense ones are set aside, and they are fitted again."""
    views = problem[some_rows(problem.n_rows, _SAMPLE, problem.rng)].views
    space = input_space(views, problem.rng)
    coordinates = space(views)
    is_inside = np.ones(len(coordinates), bool)
    for _ in range(_TRIMMINGS):
        inside = coordinates[is_inside]
        count = int(np.clip(len(inside) // _ROWS_A_DENSE_PATCH, problem.n_clusters, _MOST_DENSE_PATCHES))
        centres, own = microclusters(inside, min(count, len(inside)))
        patches = Patches(centres, whitening_of(inside - centres[own], rows=inside), np.ones(len(centres)))
        distances = patches.distances(inside)
        sizes = np.bincount(own, minlength=len(patches.centres))
        widths = np.bincount(own, distances, len(sizes)) / sizes.clip(min=1)
        is_dense = (widths <= _DIFFUSE * np.median(distances)) | (sizes >= _SMALL * np.median(sizes[own]))
        patches = Patches(patches.centres[is_dense], patches.whitening, patches.radii[is_dense])
        distances = patches.distances(coordinates)
        low, median, high = np.quantile(distances, [0.25, 0.5, 0.75])
        limit = float(max(high + _FENCE * (high - low), _LEAST_LIMIT * median, 1e-6))
        is_inside = distances <= limit
    return Outliers(space, patches, limit)
