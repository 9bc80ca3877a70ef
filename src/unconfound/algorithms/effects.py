"""The part of the features that the confounder adds, told apart from the part that clusters add."""

from functools import partial

import numpy as np
from scipy import linalg, sparse

from unconfound.algorithms.cells import memberships
from unconfound.algorithms.dendrograms import cut, ward_linkage
from unconfound.algorithms.microclusters import means_of, renumbered, small_clusters
from unconfound.data.matrices import Matrix, dense, indicators
from unconfound.system.threads import at_once

_ROWS_FOR_EFFECTS = 5_000
_ROWS_FOR_EACH_EFFECT = 20
_RESTARTS = 4  # one from the rows as they are, the others from the rows less their group's mean
_KMEANS_RESTARTS = 2  # few, since the alternation refines each start
_MOST_ITERATIONS = 15
_FEWER = 0.72  # the ratio between the numbers of clusters that are tried, which leaves out none under 6
# Clusters that coincide with groups fit equally well under either name. Both constants settle such ties
# for the smaller effect, and are too small to outweigh a better fit.
_RIDGE = 1e-7
_EFFECT_PENALTY = 0.01
_PAST_THE_RIDGE = 100 * _RIDGE  # a cutoff for singular values, which settles them for the groups instead
_RIDGE_WITHIN_CLASSES = 1e-6
_RANK_TOLERANCE = 1e-9  # for each row: centred indicators are collinear, up to rounding that grows with the rows


def additive_fit(
    rows: np.ndarray, design: sparse.csr_array, n_clusters: int, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients B of `row ≈ centre of its cluster + (design − mean design) @ B`, and the clusters.

    Group means would do if every group held the same mix of clusters. When one does not, its mean holds real
    structure, and subtracting it erases that. So the clusters and B are fitted in turn, from several starts. With no
    `rng`, there are two, neither is random, and `n_clusters` is only the most that there may be.
    """
    regression = Regression(design)
    rows = rows - rows.mean(0)
    group_means = regression.coefficients(rows)
    starts = [rows] + [rows - regression.fitted(group_means)] * (1 if rng is None else _RESTARTS - 1)

    def fit_from(start: np.ndarray, seed: int | None) -> tuple[float, np.ndarray, np.ndarray]:
        improve = _alternate if rng else _with_no_spare_clusters
        return improve(rows, _first_labels(start, n_clusters, seed), regression, group_means)

    fits = at_once(partial(fit_from, start, None if rng is None else int(rng.integers(2**31))) for start in starts)
    _, coefficients, labels = min(fits, key=lambda fit: fit[0])
    return coefficients, labels


def _first_labels(rows: np.ndarray, n_clusters: int, seed: int | None) -> np.ndarray:
    if seed is None:
        return small_clusters(rows, n_clusters)
    from unconfound.algorithms.kmeans import KMeans  # slow to import

    return KMeans(n_clusters, n_init=_KMEANS_RESTARTS, random_state=seed).fit_predict(rows)


def shrinkage(effects: np.ndarray, variance: float) -> np.ndarray:
    """The symmetric matrix that squeezes each direction of the effects to under `variance`, and leaves the rest."""
    variances, directions = np.linalg.eigh(effects.T @ effects / len(effects))
    return directions / np.sqrt(1 + variances.clip(min=0) / variance) @ directions.T


class Regression:
    """Least squares on the centred design, which stays sparse."""

    def __init__(self, design: sparse.csr_array) -> None:
        n_rows = design.shape[0]
        self.design = design
        self.mean = design.sum(0) / n_rows
        gram = (design.T @ design).toarray() - n_rows * np.outer(self.mean, self.mean)
        if gram.size:
            self.inverse = linalg.pinvh(gram, atol=_RANK_TOLERANCE * n_rows) / (1 + _RIDGE)
        else:  # no confounder
            self.inverse = gram

    def coefficients(self, targets: np.ndarray) -> np.ndarray:
        return self.inverse @ (self.design.T @ (targets - targets.mean(0)))

    def fitted(self, coefficients: np.ndarray) -> np.ndarray:
        return self.design @ coefficients - self.mean @ coefficients

    def explained(self, targets: np.ndarray) -> np.ndarray:
        """The part of the centred targets that the design accounts for."""
        return self.fitted(self.coefficients(targets))


class WithinClasses:
    """The effects of a design that show within classes. What either could explain is left to the classes."""

    def __init__(self, design: sparse.csr_array, classes: np.ndarray) -> None:
        self.design = design
        self.members = indicators(classes)
        sizes = self.members.sum(0)
        self.class_mix = (self.members.T @ design).toarray() / sizes.clip(min=1)[:, None]
        gram = (design.T @ design).toarray() - self.class_mix.T * sizes @ self.class_mix
        self.inverse = np.linalg.inv(gram + _RIDGE_WITHIN_CLASSES * len(classes) * np.eye(len(gram)))

    def effects(self, rows: Matrix) -> np.ndarray:
        """The design's columns × those of the rows."""
        return self.inverse @ (dense(self.design.T @ rows) - self.class_mix.T @ dense(self.members.T @ rows))


def _alternate(
    rows: np.ndarray, labels: np.ndarray, regression: Regression, group_means: np.ndarray, cutoff: float | None = None
) -> tuple[float, np.ndarray, np.ndarray]:
    """Lloyd's iteration with the effects solved jointly with the centres. Returns a cost, B and the labels."""
    cross = regression.design.T @ rows  # which are centred
    for _ in range(_MOST_ITERATIONS):
        members = memberships(labels)
        sizes = members.sum(1)
        overlap = regression.design.T @ members.T - np.outer(regression.mean, sizes)
        mix = regression.inverse @ overlap
        centres = np.linalg.lstsq(np.diag(sizes) - mix.T @ overlap, members @ rows - mix.T @ cross, rcond=cutoff)[0]
        coefficients = group_means - mix @ centres
        closeness = rows @ centres.T - regression.fitted(coefficients @ centres.T) - (centres**2).sum(1) / 2
        previous, labels = labels, closeness.argmax(1)
        if np.array_equal(previous, labels):
            break
    effects = regression.fitted(coefficients)
    inertia = ((rows - effects - centres[labels]) ** 2).sum()
    cost = inertia * (inertia + (effects**2).sum()) ** _EFFECT_PENALTY
    return cost, coefficients, labels


def _with_no_spare_clusters(
    rows: np.ndarray, labels: np.ndarray, regression: Regression, group_means: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """`_alternate` with ever fewer clusters, and the best fit once each row pays for naming its cluster.

    With clusters to spare, each group can have its own. Whatever parts such groups is then taken for their effect.
    """
    exponent = 2 / rows.shape[1]  # by the likelihood of round Gaussians
    fits = []
    while True:
        cost, coefficients, labels = _alternate(rows, labels, regression, group_means, _PAST_THE_RIDGE)
        labels = renumbered(labels)
        sizes = np.bincount(labels)
        fits.append((cost * len(sizes) ** exponent, coefficients, labels))
        best = min(fits, key=lambda fit: fit[0])
        if len(sizes) <= 2 or cost * 2**exponent > best[0]:
            return best
        centres = means_of(rows - regression.fitted(coefficients), labels)
        labels = cut(ward_linkage(centres, sizes), round(_FEWER * len(sizes)))[labels]


def rows_for_effects(n_effects: int, n_clusters: int) -> int:
    """The size of a sample that is enough for `additive_fit`."""
    return max(_ROWS_FOR_EFFECTS, _ROWS_FOR_EACH_EFFECT * n_effects, n_clusters)
