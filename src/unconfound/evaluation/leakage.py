"""How much of a confounder is left in the clusters, and in the space that they were found in."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import entr
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.preprocessing import StandardScaler

from unconfound import metrics
from unconfound.algorithms.neighbours import nearest

_MOST_SHUFFLES = 999  # the smallest p-value is then 0.001
_FEWEST_SHUFFLES = 39  # and then 0.025, which can still be significant
_CELLS_TO_SHUFFLE = 10_000_000  # over all shuffles, to bound the time
_SHUFFLE_BATCHES = 10  # to bound the memory
_ROUNDING = 1e-12

_MOST_PROBED_GROUPS = 30  # the forest's memory grows with the number of classes
_MOST_PROBED_STRATA = 3
_FEWEST_TO_PROBE = 8  # rows of a group, so that at least two are held out
_FOLDS = 3
_DRAWS = 19  # the lowest of so many is a 95% bound
# A small forest, since an audit fits two for each confounder and their scores are only figures in the report.
_TREES = 16
_ROWS_A_LEAF = 5
_FEATURES_A_SPLIT = 12
_NEIGHBOURS = 15  # as is usual for the neighbour graphs of single cells


def shuffles_for(n_cells: int) -> int:
    """Choose how often to shuffle a table of this size, so that the time stays bounded."""
    return int(np.clip(_CELLS_TO_SHUFFLE // n_cells, _FEWEST_SHUFFLES, _MOST_SHUFFLES))


def permutation_p_value(counts: np.ndarray, rng: np.random.Generator) -> float:
    """The share of shuffles of the rows that leak as much as this cluster × group table.

    Shuffling the rows is drawing tables with the same margins, whose cost does not grow with the rows. With a table for
    each stratum of a kept factor, along a first axis, the rows are shuffled within the strata.
    """
    tables = [table[table.any(1)][:, table.any(0)] for table in counts.reshape(-1, *counts.shape[-2:])]
    tables = [table for table in tables if min(table.shape) > 1]
    if not tables:
        return 1.0
    n_rows = sum(table.sum() for table in tables)

    def entropy(tables: np.ndarray) -> np.ndarray:
        return entr(tables / n_rows).sum((-2, -1))

    n_shuffles = shuffles_for(sum(table.size for table in tables))
    batches = np.array_split(np.arange(n_shuffles), _SHUFFLE_BATCHES)
    by_chance = np.zeros(n_shuffles)
    for table in tables:
        shuffles = stats.random_table(table.sum(1), table.sum(0), seed=rng)
        # Boyett's sampler, which SciPy would pick for sparse tables, is the slower one at every size that matters here.
        by_chance += np.concatenate([entropy(shuffles.rvs(len(batch), method="patefield")) for batch in batches])
    # With the margins fixed, a table leaks more exactly when its entropy is lower.
    n_as_leaky = (by_chance <= sum(map(entropy, tables)) + _ROUNDING).sum()
    return float((1 + n_as_leaky) / (1 + n_shuffles))


def room_for_leakage(tables: np.ndarray) -> np.ndarray:
    """For each of strata × clusters × groups, its rows times the entropy of their groups."""
    sizes = tables.sum(1)
    return entr(sizes).sum(1) - entr(sizes.sum(1))


def leakage_within(tables: np.ndarray) -> float:
    """The mean over strata × clusters × groups. Each counts by how much there is to tell about its rows' groups."""
    weights = room_for_leakage(tables)
    if not weights.sum() > _ROUNDING:
        return 0.0
    return float(np.average([metrics.leakage_of_table(table) for table in tables], weights=weights))


@dataclass(frozen=True)
class ProbeScores:
    """How well a confounder can be recovered from a space. A figure is None where there are too few rows to measure it.

    The probes score from 0, chance, to 1 on rows that they did not learn from: balanced accuracy for groups, and R²
    for a measurement. `mixing` is the share of a row's neighbours that are in another group, over the share by chance.
    """

    linear_probe: float | None
    nonlinear_probe: float | None
    mixing: float | None

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        groups: np.ndarray,
        measurements: np.ndarray | None,
        rng: np.random.Generator,
        samples: np.ndarray | None = None,
    ) -> "ProbeScores":
        """The probes predict `measurements` if there are any, and otherwise `groups`, in which -1 is unknown.

        With `samples`, they are scored on samples that they did not learn from, so knowing a donor is of no help.
        """
        known = groups >= 0
        mixing = _mixing(points[known], groups[known])
        sizes = np.bincount(groups[known], minlength=1)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_PROBED_GROUPS]
        probed = largest[sizes[largest] >= _FEWEST_TO_PROBE]
        folds = _folds(groups, probed, samples, rng)
        if len(np.unique(groups[folds >= 0])) < 2:
            return cls(None, None, mixing)
        linear, nonlinear = _held_out_scores(points, groups, measurements, folds, samples, rng)
        return cls(linear, nonlinear, mixing)

    @classmethod
    def within(
        cls,
        strata: np.ndarray,
        points: np.ndarray,
        groups: np.ndarray,
        measurements: np.ndarray | None,
        rng: np.random.Generator,
        samples: np.ndarray | None = None,
    ) -> "ProbeScores":
        """The mean over the largest few strata in which the groups mix."""
        is_known = (groups >= 0) & (strata >= 0)
        counts = pd.crosstab(strata[is_known], groups[is_known])
        n_mixed = (counts.sum(axis=1) - counts.max(axis=1)).nlargest(_MOST_PROBED_STRATA)
        scores = [
            cls.of(points, np.where(strata == stratum, groups, -1), measurements, rng, samples)
            for stratum in n_mixed.index
        ]
        table = pd.DataFrame(map(astuple, scores), n_mixed.index, range(3), dtype=float)
        means = table.mul(n_mixed, axis=0).sum() / table.notna().mul(n_mixed, axis=0).sum()
        return cls(*(None if np.isnan(mean) else float(mean) for mean in means))

    @property
    def best_probe(self) -> float:
        return max(self.linear_probe or 0.0, self.nonlinear_probe or 0.0)


def _folds(groups: np.ndarray, probed: np.ndarray, samples: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Deal each probed group's rows, or whole samples, into folds. The rest get -1, as does a group in one fold."""
    rows = rng.permutation(np.flatnonzero(np.isin(groups, probed)))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    folds = np.full(len(groups), -1)
    folds[rows] = pd.factorize(rows if samples is None else samples[rows])[0] % _FOLDS
    return np.where(pd.Series(folds).groupby(groups).transform("nunique") > 1, folds, -1)


def _held_out_scores(
    points: np.ndarray,
    groups: np.ndarray,
    measurements: np.ndarray | None,
    folds: np.ndarray,
    samples: np.ndarray | None,
    rng: np.random.Generator,
) -> list[float]:
    """Score a ridge model and a forest. Worse than chance counts as chance.

    A few samples may be guessed right by luck. So each is held out in turn, and the score is a lower bound.
    """
    points = np.asarray(StandardScaler().fit_transform(points))
    forest = {
        "n_estimators": _TREES,
        "min_samples_leaf": _ROWS_A_LEAF,
        "max_features": min(points.shape[1], _FEATURES_A_SPLIT),
        "random_state": int(rng.integers(2**31)),
    }
    if measurements is None:
        target = groups
        probes = [RidgeClassifier(class_weight="balanced"), ExtraTreesClassifier(class_weight="balanced", **forest)]
        score = partial(balanced_accuracy_score, adjusted=True)
    else:
        target = measurements
        probes = [Ridge(), ExtraTreesRegressor(**forest)]
        score = r2_score
    held_out = [0] if samples is None else np.unique(folds[folds >= 0])
    test = np.isin(folds, held_out)
    draws: list[np.ndarray | None] = [None]
    if samples is not None:  # Rubin's Bayesian bootstrap, which leaves out no group
        units, names = pd.factorize(samples[test])
        draws = list(rng.exponential(size=(_DRAWS, len(names)))[:, units])
    scores = []
    for probe in probes:
        predicted = target.copy()
        for fold in held_out:
            train = (folds >= 0) & (folds != fold)
            predicted[folds == fold] = probe.fit(points[train], target[train]).predict(points[folds == fold])
        scores.append(max(0.0, min(float(score(target[test], predicted[test], sample_weight=each)) for each in draws)))
    return scores


def _mixing(points: np.ndarray, groups: np.ndarray) -> float | None:
    sizes = np.bincount(groups)
    if np.count_nonzero(sizes) < 2:
        return None
    by_chance = 1 - (sizes * (sizes - 1)).sum() / (len(groups) * (len(groups) - 1))
    is_in_another_group = groups[nearest(points, _NEIGHBOURS)] != groups[:, None]
    return float(is_in_another_group.mean() / by_chance)
