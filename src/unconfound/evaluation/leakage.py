"""How much of a confounder is left in the clusters, and in the space that they were found in."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import entr
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.preprocessing import StandardScaler

from unconfound.algorithms.neighbours import nearest

_MOST_SHUFFLES, _FEWEST_SHUFFLES = 999, 39
_CELLS_TO_SHUFFLE = 10_000_000
_MOST_PROBED_GROUPS = 30
_FEWEST_TO_PROBE = 8  # rows of a group
_FEATURES_A_SPLIT = 12
_NEIGHBOURS = 15
_BALANCED = {"class_weight": "balanced"}


@dataclass(frozen=True)
class Leakage:
    """`score` runs from 0, no more than chance, to 1. `p_value` is the share of shuffles that leak as much."""

    score: float
    p_value: float

    @classmethod
    def of(cls, counts: np.ndarray, rng: np.random.Generator) -> "Leakage":
        """From a cluster × group table. Shuffling the rows is drawing tables with its margins, at any row count."""
        counts = counts[counts.any(1)][:, counts.any(0)]
        if min(counts.shape) < 2:
            return cls(0.0, 1.0)
        tables = stats.random_table(counts.sum(1), counts.sum(0), seed=rng)
        n_shuffles = int(np.clip(_CELLS_TO_SHUFFLE // counts.size, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
        batches = np.array_split(np.arange(n_shuffles), min(n_shuffles, 10))
        entropies = [entr(margin / counts.sum()).sum() for margin in (counts.sum(0), counts.sum(1))]

        def information(table: np.ndarray) -> np.ndarray:
            return sum(entropies) - entr(table / counts.sum()).sum((-2, -1))

        # Boyett's sampler, which SciPy would pick for sparse tables, is the slower one at every size that matters here.
        chance = np.concatenate([information(tables.rvs(len(batch), method="patefield")) for batch in batches])
        found, room = information(counts), min(entropies) - chance.mean()
        score = np.clip((found - chance.mean()) / room, 0, 1) if room > 1e-9 else 0.0
        return cls(float(score), float((1 + (chance >= found - 1e-12).sum()) / (1 + n_shuffles)))


@dataclass(frozen=True)
class Traces:
    """What a space shows of a confounder. A figure is None where there are too few rows to measure it.

    The probes score from 0, chance, to 1 on rows that they did not learn from: balanced accuracy for groups, and R²
    for a measurement. `mixing` is the share of a row's neighbours that are in another group, over the share by chance.
    """

    linear_probe: float | None
    nonlinear_probe: float | None
    mixing: float | None

    @classmethod
    def of(
        cls, points: np.ndarray, groups: np.ndarray, measurements: np.ndarray | None, rng: np.random.Generator
    ) -> "Traces":
        known = groups >= 0
        mixing = _mixing(points[known], groups[known])
        sizes = np.bincount(groups[known], minlength=1)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_PROBED_GROUPS]
        probed = largest[sizes[largest] >= _FEWEST_TO_PROBE]
        if len(probed) < 2:
            return cls(None, None, mixing)
        rows = rng.permutation(np.flatnonzero(np.isin(groups, probed)))
        rows = rows[np.argsort(groups[rows], kind="stable")]  # so that every third row is a stratified test set
        test, train = rows[::3], np.delete(rows, np.s_[::3])
        points, forest = np.asarray(StandardScaler().fit_transform(points)), {"n_estimators": 40, "min_samples_leaf": 3}
        forest |= {"max_features": min(points.shape[1], _FEATURES_A_SPLIT), "random_state": int(rng.integers(2**31))}
        target, probes = groups, [RidgeClassifier(**_BALANCED), ExtraTreesClassifier(**forest, **_BALANCED)]
        if measurements is not None:
            target, probes = measurements, [Ridge(), ExtraTreesRegressor(**forest)]
        guesses = [probe.fit(points[train], target[train]).predict(points[test]) for probe in probes]
        linear, nonlinear = (
            balanced_accuracy_score(target[test], guess, adjusted=True)
            if measurements is None
            else r2_score(target[test], guess)
            for guess in guesses
        )
        return cls(max(0.0, float(linear)), max(0.0, float(nonlinear)), mixing)

    @property
    def best_probe(self) -> float:
        return max(self.linear_probe or 0.0, self.nonlinear_probe or 0.0)


def _mixing(points: np.ndarray, groups: np.ndarray) -> float | None:
    sizes = np.bincount(groups)
    if np.count_nonzero(sizes) < 2:
        return None
    by_chance = 1 - (sizes * (sizes - 1)).sum() / (len(groups) * (len(groups) - 1))
    return float((groups[nearest(points, _NEIGHBOURS)] != groups[:, None]).mean() / by_chance)
