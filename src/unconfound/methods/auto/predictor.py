"""The predictor that repeats the chosen clusters, and the corrected rows, from the features alone."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import log_softmax

from unconfound.algorithms.microclusters import means_of, microclusters, microclusters_within
from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN, pooled_means
from unconfound.algorithms.whitening import whitening_of
from unconfound.data.matrices import chunks, some_rows, typical_size
from unconfound.methods.auto.spaces import Source
from unconfound.model.kernels import Bumps, GroupEffects
from unconfound.model.network import Dense, Layer

_PROTOTYPES = 24
_ROWS_A_PROTOTYPE = 20
_MOST_GROUPS = 1_000  # the largest; each costs every row a little time
_UNKNOWN_SHARE = 0.01  # of new rows, that are expected from a group that training never saw
_PRIOR_ROWS = 5  # with which a group's mix of prototypes is drawn to that of all

_ROWS_A_LANDMARK = 6
_SHARPNESS = 8.0  # a bump falls by e to this power, at the usual squared distance from a row to its landmark
_RIDGE = 0.5  # rows' worth, on a column with a variance of 1
_RIDGE_ON_BUMPS = 0.01
_ROWS_FOR_CALIBRATION = 1_000
_LEAST_DOUBT = 0.01  # of a unanimous vote; with none, the faintest lead between two clusters would seem certain
_TEMPERATURES = np.geomspace(2, 24, 14)


def correcting_layers(source: Source) -> list[Layer]:
    """The layers that take the groups' gains and shifts out of the components, without being told the groups."""
    shifts = source.share * source.shifts
    if not shifts.any():
        return []
    corrected = source.rows - shifts
    prototypes, own = microclusters(corrected, min(_PROTOTYPES, max(2, len(corrected) // _ROWS_A_PROTOTYPE)))
    whitening = whitening_of(corrected - prototypes[own], rows=corrected)
    shifts = shifts @ whitening

    groups = pd.MultiIndex.from_arrays(source.groupings.groups).factorize()[0]
    counts = np.bincount(groups * len(prototypes) + own, minlength=(groups.max() + 1) * len(prototypes))
    counts = counts.reshape(-1, len(prototypes))
    sizes = counts.sum(1)
    stored = np.argsort(-sizes, kind="stable")[: min(_MOST_GROUPS, (sizes >= FEWEST_IN_A_MEAN).sum())]
    mix = counts.sum(0) / len(own)
    unknown = len(own) * (1 + _UNKNOWN_SHARE) - sizes[stored].sum()
    shares = np.vstack([counts[stored] + _PRIOR_ROWS * mix, unknown * mix]) / len(own)

    variances, directions = np.linalg.eigh(shifts.T @ shifts / len(shifts))
    effects = GroupEffects(
        means_of(source.gains, groups)[stored],
        means_of(shifts, groups)[stored],
        prototypes @ whitening,
        np.log(shares),
        directions / np.sqrt(1 + variances.clip(min=0)) @ directions.T,
    )
    return [linear(whitening), effects]


def learned_layers(
    inputs: np.ndarray, cells: np.ndarray | None, shares: np.ndarray, embedding: np.ndarray, n_landmarks: int
) -> list[Layer]:
    """One ridge regression of the embedding and the vote's shares, on the inputs and on bumps at landmarks.

    Distances are measured in the spread within `cells`, if any are given. The outputs end with logits, which are as
    sure as the vote was.
    """
    labels = shares.argmax(1)
    metric = np.eye(inputs.shape[1])
    if cells is not None:
        metric = whitening_of(inputs - means_of(inputs, cells)[cells], rows=inputs)
    scaling = linear(metric / typical_size((inputs - inputs.mean(0)) @ metric), inputs.mean(0))
    points = scaling(inputs).astype(np.float32)

    sizes = np.bincount(labels)
    counts = np.ceil(min(n_landmarks, len(points) / _ROWS_A_LANDMARK) * sizes / len(points)).astype(int)
    landmarks, owners, own = microclusters_within(points, labels, counts)
    spread = ((points - landmarks[own]) ** 2).sum(1).mean()
    landmarks = np.unique(pooled_means(landmarks, np.bincount(own, minlength=len(owners)), owners, across=True), axis=0)
    bumps = Bumps(landmarks, float(_SHARPNESS / max(spread, 1e-3 * points.shape[1])))

    targets = np.hstack([embedding, shares]).astype(np.float32)
    weights = sizes[labels] ** -0.5  # so that a rare cluster is learned too
    penalties = np.concatenate([_RIDGE * points.var(0) + 1e-6, np.full(len(landmarks), _RIDGE_ON_BUMPS)])
    coefficients = _ridge(bumps, points, targets, weights / weights.mean(), penalties)
    few = some_rows(len(points), _ROWS_FOR_CALIBRATION, np.random.default_rng(0))
    of_shares = coefficients[:, embedding.shape[1] :]
    of_shares *= temperature(bumps(points[few]) @ of_shares, shares[few])
    return [scaling, bumps, linear(coefficients)]


def _ridge(
    bumps: Bumps, points: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Features × targets. The bumps sum to 1, so they hold the intercept."""
    gram = np.diag(penalties)
    cross = np.zeros((len(penalties), targets.shape[1]))
    for run in chunks(len(points), len(penalties)):
        roots = np.sqrt(weights[run, None])
        features = roots * bumps(points[run])
        gram += features.T @ features
        cross += features.T @ (roots * targets[run])
    return linalg.cho_solve(linalg.cho_factor(gram), cross)


def temperature(fitted: np.ndarray, shares: np.ndarray) -> float:
    """The factor under which the softmax of the fitted shares comes closest to the real ones."""
    shares = (1 - _LEAST_DOUBT) * shares + _LEAST_DOUBT / shares.shape[1]
    return float(max(_TEMPERATURES, key=lambda factor: (shares * log_softmax(factor * fitted, axis=1)).sum()))


def linear(matrix: np.ndarray, centre: np.ndarray | None = None) -> Dense:
    """The layer `(rows − centre) @ matrix`."""
    bias = np.zeros(matrix.shape[1]) if centre is None else -centre @ matrix
    return Dense(np.ascontiguousarray(matrix.T, np.float32), bias.astype(np.float32))
