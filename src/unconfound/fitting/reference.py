"""Fitting what a model needs to judge and to map rows that it has never seen."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from unconfound.algorithms.effects import Regression, WithinClasses, shrinkage
from unconfound.algorithms.microclusters import microclusters, microclusters_within
from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN, pooled_means
from unconfound.algorithms.whitening import whitening_of
from unconfound.data.covariates import Covariates
from unconfound.data.known import Known
from unconfound.data.matrices import Matrix, cluster_means
from unconfound.fitting.patches import input_space
from unconfound.model.coverage import Coverage
from unconfound.model.novelty import Novelty, NoveltyScorer
from unconfound.model.patches import InputSpace, Patches, narrowed
from unconfound.model.reference import Reference
from unconfound.system.library_warnings import ignoring

SAMPLE = 8_000
_FOLDS = 5
_ENOUGH_HELD_OUT = 400  # rows; with fewer in one fold, further folds take their turn
_RELIABLE = 0.7  # the share of a component's variance that new rows must show too
_ROWS_A_PATCH = 8
_MOST_PATCHES = 400
_PATCH_NOISE_FLOOR = 0.02
_PRIOR_ROWS = 5  # with which a patch's radius is drawn to the usual one
_RADIUS_POWER = 0.25  # of its mean squared distance. At 0.5, a diffuse patch would swallow new classes.
_ROWS_FOR_SPREADS = 500

_ROWS_A_PROTOTYPE = 30
_MOST_PROTOTYPES_A_CLASS = 12
_CLASSIFIER_WHITENING = 0.3  # a power. Fully whitened, it leans on quiet directions, which differ most between groups.
_CLASSIFIER_FREEDOM = 0.1  # scikit-learn's C. A stiffer classifier carries over better to other groups.
_WORTH_INTERCEPTS = 0.01  # a gain in the labels' mean recall; less may be chance
_LOUDEST_MEANS = 0.1  # of the variance within the groups
_LEAST_SHIFT = 0.02  # the variance of a new group's shift in any direction


@dataclass(frozen=True)
class TrainingRows:
    """A sample of the ordinary rows of a fit."""

    views: list[Matrix]
    gap_shares: np.ndarray
    covariates: Covariates
    clusters: np.ndarray


def coverage_of(rows: TrainingRows, rng: np.random.Generator) -> Coverage:
    """Fit what judges and maps new rows. What is ordinary is measured on rows that it was not fitted on."""
    n_rows = len(rows.clusters)
    folds = np.array_split(rng.permutation(n_rows), min(_FOLDS, n_rows))
    is_small = len(folds[0]) < _ENOUGH_HELD_OUT
    kept = np.arange(n_rows) if is_small else np.delete(np.arange(n_rows), folds[0])
    space = input_space([view[kept] for view in rows.views], rng)
    coordinates = space(rows.views)
    classes = _classes(rows)
    design = rows.covariates.imputed(coordinates, rng).confounder.design()
    effects = WithinClasses(design, classes).effects(coordinates[:, :-1])
    effects[(design != 0).sum(0) < FEWEST_IN_A_MEAN] = 0  # that of a tiny group would give its rows away
    mean_design = design.sum(0) / n_rows
    shifts = design @ effects - mean_design @ effects

    # Each pair is of the rows as they are, and of the rows without their groups' effects, if those differ.
    scores = []
    width = None
    for held_out in folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))]:
        others = np.delete(np.arange(n_rows), held_out) if n_rows > 1 else held_out
        own_space = input_space([view[others] for view in rows.views], rng) if is_small and _is_cut(space) else space
        pair = _with_and_without(
            coordinates if own_space is space else own_space(rows.views), shifts @ (space.axes.T @ own_space.axes)
        )
        width = width or (_n_reliable(pair[0][others], pair[0][held_out]) if _is_cut(space) else space.axes.shape[1])
        patches = [_patches(narrowed(each[others], width)) for each in pair]
        scores.append(
            [NoveltyScorer(own, np.empty(0)).scores(each[held_out]) for own, each in zip(patches, pair, strict=True)]
        )
    pair = _with_and_without(coordinates, shifts)
    if is_small and width:
        patches = [_patches(narrowed(each, width)) for each in pair]
    scorers = [_scorer(*each) for each in zip(patches, np.hstack(scores), pair, strict=True)]

    gap_shares = np.quantile(rows.gap_shares, np.linspace(0, 1, _ENOUGH_HELD_OUT))
    novelty = Novelty(space, scorers[0], _spreads(space, patches[0], rows.views), gap_shares)
    return Coverage(novelty, _reference(pair[-1][:, :-1], shifts, effects, design, classes, scorers[-1], rows))


def _scorer(patches: Patches, held_out: np.ndarray, coordinates: np.ndarray) -> NoveltyScorer:
    """Training rows must pass as ordinary too. In very wide data, those that gave the components lie further out."""
    own = np.quantile(NoveltyScorer(patches, np.empty(0)).scores(coordinates), np.linspace(0, 1, len(held_out)))
    return NoveltyScorer(patches, np.maximum(np.sort(held_out), own))


def _n_reliable(seen: np.ndarray, held_out: np.ndarray) -> int:
    """Count the components that hold for new rows. The others fit the noise of their own rows, which then stand out."""
    is_reliable = (held_out[:, :-1] ** 2).mean(0) >= _RELIABLE * (seen[:, :-1] ** 2).mean(0)
    return max(1, int(is_reliable.sum()))


def _is_cut(space: InputSpace) -> bool:
    """Whether the components leave some directions out. If not, they cannot favour the rows that they came from."""
    return space.axes.shape[1] < len(space.means)


def _with_and_without(coordinates: np.ndarray, shifts: np.ndarray) -> list[np.ndarray]:
    return [coordinates, coordinates - np.pad(shifts, ((0, 0), (0, 1)))] if shifts.any() else [coordinates]


def _classes(rows: TrainingRows) -> np.ndarray:
    """A row's known label; failing that, the commonest one in its cluster; and failing that, its cluster."""
    if rows.covariates.known is None:
        return np.unique(rows.clusters, return_inverse=True)[1]
    counts = rows.covariates.known.counts(rows.clusters, rows.clusters.max() + 1)
    of_clusters = np.where(counts.any(1), counts.argmax(1), counts.shape[1] + np.arange(len(counts)))
    return np.unique(
        np.where(rows.covariates.known.codes >= 0, rows.covariates.known.codes, of_clusters[rows.clusters]),
        return_inverse=True,
    )[1]


def _patches(coordinates: np.ndarray) -> Patches:
    centres, own = microclusters(coordinates, min(len(coordinates) // _ROWS_A_PATCH, _MOST_PATCHES))
    residuals = coordinates - centres[own]
    whitening = whitening_of(residuals, _PATCH_NOISE_FLOOR, coordinates)
    distances = ((residuals @ whitening) ** 2).sum(1) + 1e-12
    count = len(centres)
    totals = np.bincount(own, distances, count) / distances.mean()
    radii = ((totals + _PRIOR_ROWS) / (np.bincount(own, minlength=count) + _PRIOR_ROWS)) ** _RADIUS_POWER
    return Patches(centres, whitening, radii)


def _spreads(space: InputSpace, patches: Patches, views: list[Matrix]) -> np.ndarray:
    few = min(_ROWS_FOR_SPREADS, 2 + 10**6 // len(space.means))
    spreads = space.spreads_about(patches, [view[:few] for view in views])
    return spreads + 0.1 * spreads.mean() + 1e-12


def _reference(
    corrected: np.ndarray,
    shifts: np.ndarray,
    effects: np.ndarray,
    design: sparse.csr_array,
    classes: np.ndarray,
    scorer: NoveltyScorer,
    rows: TrainingRows,
) -> Reference:
    counts = (np.bincount(classes) // _ROWS_A_PROTOTYPE).clip(1, _MOST_PROTOTYPES_A_CLASS)
    prototypes, owners, prototype_of = microclusters_within(corrected, classes, counts)
    sizes = np.bincount(prototype_of)
    prototypes = pooled_means(prototypes, sizes, owners, across=True)
    about_classes = corrected - cluster_means(corrected, classes, len(counts))[classes]
    whitening = whitening_of(np.vstack([corrected - prototypes[prototype_of], about_classes]), rows=corrected)
    weights, bias = _classifier(corrected, whitening, rows.covariates.known)
    return Reference(
        whitening,
        effects,
        design.sum(0) / len(classes),
        _shift_covariance(shifts @ whitening, corrected @ whitening, rows.covariates.confounder.strata().max() + 1),
        prototypes @ whitening,
        owners,
        sizes,
        scorer,
        [] if rows.covariates.known is None else rows.covariates.known.names,
        weights,
        bias,
        _squeeze(corrected + shifts, design),
    )


def _squeeze(components: np.ndarray, design: sparse.csr_array) -> np.ndarray:
    """It does not depend on the clusters, so that the scores of different fits can be compared."""
    means = Regression(design).explained(components)
    return shrinkage(means, _LOUDEST_MEANS * (components - means).var(0).mean() + 1e-12)


def _shift_covariance(shifts: np.ndarray, rows: np.ndarray, n_groups: int) -> np.ndarray:
    """The fewer groups training had, the less their own directions say about the next, and the wider this is."""
    identity = np.eye(shifts.shape[1])
    if n_groups == 1:
        return identity * (rows.var(0).mean() + _LEAST_SHIFT)
    covariance = shifts.T @ shifts / len(shifts) * n_groups / (n_groups - 1)
    return covariance + identity * (covariance.diagonal().mean() * min(1, 2 / (n_groups - 1)) + _LEAST_SHIFT)


def _classifier(corrected: np.ndarray, whitening: np.ndarray, known: Known | None) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression on the rows with a known label, as weights on whitened components.

    Without intercepts, a row's label does not depend on its group's scale, which is hard to estimate. So it has them
    only if the labels need them, as when one lies between others.
    """
    n_labels = 0 if known is None else len(known.names)
    if known is None or n_labels < 2:
        return np.zeros((len(whitening), n_labels)), np.zeros(n_labels)
    unit = np.sqrt((corrected**2).mean()) or 1.0
    scales = (unit * np.linalg.norm(whitening, axis=0)) ** (_CLASSIFIER_WHITENING - 1)
    rows, codes = corrected[known.codes >= 0] @ whitening * scales, known.codes[known.codes >= 0]
    with ignoring(message="The number of unique classes"):  # one row of each class is allowed
        plain, full = (
            LogisticRegression(C=_CLASSIFIER_FREEDOM, fit_intercept=has_intercepts, max_iter=300).fit(rows, codes)
            for has_intercepts in (False, True)
        )
    is_right = np.array([each.predict(rows) == codes for each in (plain, full)], float)
    gained = np.average(is_right[1] - is_right[0], weights=1 / np.bincount(codes)[codes])
    model = full if gained > _WORTH_INTERCEPTS else plain
    missing = n_labels - len(model.coef_)  # of two labels, scikit-learn gives only the second's logit
    return np.pad((model.coef_ * scales).T, ((0, 0), (missing, 0))), np.pad(model.intercept_, (missing, 0))
