"""Whether a confounder holds all the clusters that the data has, so that removing it leaves only noise."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound.algorithms.clarity import gaussian_like
from unconfound.algorithms.effects import Regression
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix, some_rows
from unconfound.encoding.joint_pca import JointPCA
from unconfound.errors import listing
from unconfound.system.library_warnings import ignoring
from unconfound.system.threads import single_threaded_libraries

_SAMPLE = 1_500
_FEWEST_ROWS = 100  # with fewer, clusters cannot be told from noise
_COMPONENTS = 20
_MOST_CLUSTERS = 10
_RESTARTS = 3
_LEAST_EFFECT = 0.2  # the confounder's share of the variance
# How near to what k-means explains of a Gaussian it must come. On the real benchmark tasks it is at least 0.04 off.
_LIKE_NOISE = 0.04
_GAUSSIANS = 3


def emptying_confounder(views: list[Matrix], covariates: Covariates, n_clusters: int) -> list[str]:
    """The confounders' names, if they explain much and what they leave is just as clustered as a Gaussian."""
    confounder = covariates.confounder
    n_rows = len(confounder.codes)
    if n_rows < max(_FEWEST_ROWS, 10 * confounder.width) or confounder.is_continuous.all() or n_clusters < 2:
        return []
    if covariates.kept is not None:  # its effect stays, whatever else goes
        return []
    rng = np.random.default_rng(0)
    rows = some_rows(n_rows, _SAMPLE, rng)
    sample = [view[rows] for view in views]
    points = JointPCA.fit(sample, rng, even=True, components=_COMPONENTS)(sample)
    residuals = points - Regression(confounder[rows].design()).explained(points)
    if residuals.var(0).sum() > (1 - _LEAST_EFFECT) * points.var(0).sum():
        return []
    # Many kinds of row, cut in two, look like noise. So a finer division must too.
    counts = sorted({min(n_clusters, _MOST_CLUSTERS), _MOST_CLUSTERS})
    is_noise = all(_is_like_noise(residuals, count, rng) for count in counts)
    return [variable.name for variable in confounder.variables] if is_noise else []


def _is_like_noise(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> bool:
    of_noise = np.mean([_explained(gaussian_like(points, rng), n_clusters) for _ in range(_GAUSSIANS)])
    return bool(abs(_explained(points, n_clusters) - of_noise) < _LIKE_NOISE * of_noise)


def holds_all_structure(names: list[str]) -> str:
    return (
        f"The confounder, {listing(names)}, seems to hold all the structure: within its groups the rows are no more "
        "clustered than noise, so these clusters may be arbitrary. If its groups are the kinds of row that you are "
        "after, do not remove it."
    )


def _explained(points: np.ndarray, n_clusters: int) -> float:
    """The sum of squares between the clusters of k-means."""
    repeated_rows_pass = ignoring(category=ConvergenceWarning)
    with repeated_rows_pass, single_threaded_libraries():
        inertia = KMeans(n_clusters, n_init=_RESTARTS, random_state=0).fit(points).inertia_
    return float(len(points) * points.var(0).sum() - inertia)
