"""Ways to take a confounder out of some rows, each of which fails on some data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from unconfound.algorithms.effects import Regression, additive_fit
from unconfound.algorithms.kmeans import KMeans
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import on_sphere, some_rows, typical_size

_ROWS_FOR_EFFECTS = 5_000
_BINS = 6  # of a continuous confounder
_MOST_PATCHES, _ROWS_A_PATCH = 120, 20
_NEARBY, _SHARPNESS = 0.1, 4.5  # over this share of the patches, a row's weight falls by e to this power
_DIVERSITY = 1.5  # the power of the pressure on each patch to hold every group
_RIDGE = 0.4  # of a group's expected weight in a patch: where it has much less, it is left alone
_MOST_KEPT_LEVELS = 20


@dataclass(frozen=True)
class Groupings:
    """Each confounder as numbered groups, with a continuous one in bins; and the levels of the factors to keep."""

    groups: list[np.ndarray]
    levels: np.ndarray

    @classmethod
    def of(cls, confounder: Confounder) -> "Groupings":
        groups = [
            pd.factorize(_binned(codes) if is_continuous else codes)[0]
            for codes, is_continuous in zip(confounder.codes.T, confounder.is_continuous, strict=True)
        ]
        none = np.zeros(len(confounder.codes), int)
        levels = none if confounder.kept is None else confounder.kept.strata()
        return cls(groups, levels if levels.max() < _MOST_KEPT_LEVELS else none)

    def __getitem__(self, rows: np.ndarray) -> "Groupings":
        return Groupings([each[rows] for each in self.groups], self.levels[rows])

    @cached_property
    def cells(self) -> list[np.ndarray]:
        """Each confounder's groups, split by level."""
        return [pd.factorize(each * _MOST_KEPT_LEVELS + self.levels)[0] for each in self.groups]


@dataclass
class Corrections:
    """`rows` are centred, with a mean square of 1. The effect of `confounder.kept` stays in every result."""

    rows: np.ndarray
    confounder: Confounder
    groupings: Groupings
    n_clusters: int
    rounds: int
    rng: np.random.Generator

    def each(self) -> Iterator[tuple[str, np.ndarray]]:
        """The most useful first. Each is worked out only when it is asked for."""
        if not self.confounder.variables:
            yield "the rows as they are", self.rows
            yield "evened scales", _with_evened_scales(self.rows)
            return
        shifted = self.rows - self.shifts
        yield "local shifts", self._by_level(self._locally, shifted)
        yield "shift and stretch", self._by_level(matched_moments, shifted)
        yield "local shifts at evened scales", self._by_level(self._locally, _with_evened_scales(shifted))
        yield "one shift a group", shifted

    @cached_property
    def shifts(self) -> np.ndarray:
        """What the confounder adds to each row. Whatever a kept factor could explain as well is left to that factor."""
        design, kept = self.confounder.design(), self.confounder.kept
        if not design.shape[1]:
            return np.zeros_like(self.rows)
        both = design if kept is None else sparse.hstack([design, kept.design()], format="csr")
        sample = self.confounder.sample(max(_ROWS_FOR_EFFECTS, 20 * both.shape[1], self.n_clusters), self.rng)
        effects = additive_fit(self.rows[sample], both[sample], self.n_clusters, self.rng)[0]
        if kept is not None:
            of_kept, own = Regression(kept.design()[sample]), design[sample].toarray()
            own, total = (
                each - each.mean(0) - of_kept.fitted(of_kept.coefficients(each))
                for each in (own, both[sample] @ effects)
            )
            effects = linalg.pinv(own, atol=1e-3) @ total
        shifts = design @ effects
        return shifts - shifts.mean(0)

    def _by_level(self, correct: Callable[[np.ndarray, np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """The kept effect is set aside meanwhile, and only rows that share their kept level are brought together."""
        of_kept = Regression((self.confounder.kept or Confounder.read(None, rows.shape)).design())
        kept = of_kept.fitted(of_kept.coefficients(rows))
        rows = rows - kept
        for grouping in self.groupings.groups:
            for level in np.unique(self.groupings.levels):
                members = np.flatnonzero(self.groupings.levels == level)
                groups = pd.factorize(grouping[members])[0]
                if groups.max() > 0:
                    centre = rows[members].mean(0)
                    rows[members] = centre + correct(rows[members] - centre, groups)
        return rows + kept

    def _locally(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        n_patches = min(_MOST_PATCHES, max(self.n_clusters, len(rows) // _ROWS_A_PATCH), len(rows))
        return locally_shifted(rows, groups, n_patches, self.rounds, self.rng)


def _binned(values: np.ndarray) -> np.ndarray:
    """By quantiles. A value that fills a whole bin gets one to itself."""
    cuts = np.quantile(values, np.arange(1, _BINS) / _BINS)
    bins = np.searchsorted(cuts, values)
    return np.where(
        np.isin(values, cuts) & (pd.Series(values).groupby(values).transform("size") > len(values) / _BINS),
        -1 - bins,
        bins,
    )


def locally_shifted(
    rows: np.ndarray, groups: np.ndarray, n_patches: int, rounds: int, rng: np.random.Generator
) -> np.ndarray:
    """Cover the rows with soft patches that are pressed to mix the groups, and remove each group's offset in each.

    This is the idea of Harmony (Korsunsky et al. 2019). A patch that lacks a group does not move it.
    """
    order = np.argsort(groups, kind="stable")
    rows, groups, sizes = rows[order].astype(np.float32), groups[order], np.bincount(groups)
    runs = [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)]
    sample = on_sphere(rows)[some_rows(len(rows), _ROWS_FOR_EFFECTS, rng)]
    patches = KMeans(n_patches, n_init=1, max_iter=8, random_state=rng.integers(2**31)).fit(sample).cluster_centers_
    corrected, pressure = rows, np.ones((len(sizes), n_patches), np.float32)
    for _ in range(rounds):
        points = on_sphere(corrected)
        for _ in range(2):
            cosines = points @ (patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-9)).T
            cosines -= cosines.max(1, keepdims=True)
            reach = -np.median(np.quantile(cosines[:: len(rows) // 500 + 1], 1 - _NEARBY, axis=1))
            nearness = np.exp(cosines * (_SHARPNESS / max(reach, 1e-6)))
            for _ in range(2):
                weights = nearness * pressure[groups]
                weights /= weights.sum(1, keepdims=True)
                observed = np.array([weights[run].sum(0) for run in runs])
                expected = np.outer(sizes / len(rows), observed.sum(0)).astype(np.float32)
                pressure *= (((expected + 1) / (observed + 1)) ** _DIVERSITY / pressure) ** (1 / (1 + _DIVERSITY))
            patches = weights.T @ points
        means = np.array([weights[run].T @ rows[run] for run in runs]) / (observed[..., None] + 1e-9)
        trust = (observed / (observed + 1 + _RIDGE * expected))[..., None]
        offsets = trust * (means - (trust * means).sum(0) / (trust.sum(0) + 1e-9))
        corrected = rows - np.concatenate([weights[run] @ offset for run, offset in zip(runs, offsets, strict=True)])
    return corrected[np.argsort(order)].astype(np.float64)


def matched_moments(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give each group the same mean and covariance, by the linear map that moves its rows least.

    The target is the harmonic mean of the covariances, so a direction that only some groups vary in is damped.
    """
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    centred = [rows[each] - rows[each].mean(0) for each in members]
    scatters, prior_rows = [each.T @ each for each in centred], 2 * rows.shape[1]
    pooled = sum(scatters) / len(rows) + 1e-6 * np.eye(rows.shape[1])
    covariances = [
        (each + prior_rows * pooled) / (len(own) + prior_rows) for each, own in zip(scatters, members, strict=True)
    ]
    target, matched = np.linalg.inv(np.linalg.inv(covariances).mean(0)), np.empty_like(rows)
    for own, each, covariance in zip(members, centred, covariances, strict=True):
        root = _root(covariance)
        inverse = np.linalg.inv(root)
        matched[own] = each @ (inverse @ _root(root @ target @ root) @ inverse)
    return matched


def _with_evened_scales(rows: np.ndarray) -> np.ndarray:
    """Shrink the directions of more than average variance, so that one large contrast does not hide the rest."""
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    evened = rows @ (directions * np.maximum(variances, variances.mean() + 1e-12) ** -0.25 @ directions.T)
    return evened * (typical_size(rows) / typical_size(evened))


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(min=1e-18)) @ vectors.T
