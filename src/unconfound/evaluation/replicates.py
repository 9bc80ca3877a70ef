"""Whether clusters depend on an attribute beyond chance, when whole samples are the replicates and rows are not."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Attribute
from unconfound.data.matrices import indicators
from unconfound.data.samples import is_nested
from unconfound.evaluation.leakage import shuffles_for

_ROUNDING = 1e-9
_ADDITIONS_A_CELL = 20  # summing a unit's share takes about this much less time than drawing a cell of a table


@dataclass(frozen=True)
class Replicates:
    """What an attribute's tests counted in place of rows."""

    column: str | None  # the confounder that was taken for the sample, unless the sample was given
    count: int


def samples_of(
    attribute: Attribute, given: np.ndarray | None, confounders: list[Attribute]
) -> tuple[Replicates, np.ndarray] | tuple[None, None]:
    """Find each row's sample: the one given, or else its group of the coarsest confounder nested in the attribute.

    There is none where no group holds two samples, as when the attribute is the donor itself. Rows then count.
    """
    candidates: list[tuple[str | None, np.ndarray]] = [(None, given)] if given is not None else []
    if given is None:
        coarsest_first = sorted(confounders, key=lambda each: len(each.groups))
        candidates = [(each.name, each.codes) for each in coarsest_first if is_nested(each.codes, attribute.codes)]
    for name, samples in candidates:
        if not is_nested(attribute.codes, samples):
            return Replicates(name, len(np.unique(samples[(samples >= 0) & (attribute.codes >= 0)]))), samples
    return None, None


@dataclass(frozen=True)
class SampleShuffles:
    """How far each group's mean share of each cluster lies from all groups', as found and in shuffles of the samples.

    A unit is one sample's rows in one group. A sample in several groups is paired, and its units trade groups among
    themselves. The other samples trade groups with each other. Each unit counts once, whatever its size.
    """

    scores: np.ndarray  # (1 + shuffles) × clusters × groups, in standard errors

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        attribute: Attribute,
        samples: np.ndarray,
        rng: np.random.Generator,
        strata: np.ndarray | None = None,
    ) -> "SampleShuffles":
        """Rows with -1 in any vector are left out. With `strata`, only what those leave unexplained counts."""
        is_known = (labels >= 0) & (attribute.codes >= 0) & (samples >= 0) & (True if strata is None else strata >= 0)
        n_groups = len(attribute.groups)
        shape = (int(labels.max()) + 1, n_groups)
        rows = attribute[is_known] if strata is None else replace(attribute[is_known], repeats=None)
        masses = np.ones(len(rows.codes))
        for factor in (rows.weights, rows.repeats):
            masses *= 1 if factor is None else factor
        if not masses.any():
            return cls(np.zeros((1, *shape)))
        keys, units = np.unique(samples[is_known].astype(np.int64) * n_groups + rows.codes, return_inverse=True)
        members = indicators(labels[is_known]) * masses[:, None]
        members.resize(len(masses), shape[0])
        counts = (indicators(units).T @ members).toarray()
        sizes = counts.sum(1)
        if strata is not None:
            of_strata = (indicators(strata[is_known]).T @ members).toarray()
            mixes = of_strata / of_strata.sum(1, keepdims=True).clip(min=_ROUNDING)
            counts -= indicators(units).T @ (indicators(strata[is_known]) * masses[:, None]) @ mixes
        shares = counts[sizes > 0] / sizes[sizes > 0, None]
        unit_samples, unit_groups = np.divmod(keys[sizes > 0], n_groups)
        return cls(_shuffled(shares, unit_samples, unit_groups, n_groups, rng))

    @property
    def p_value(self) -> float:
        """The share of the shuffles whose scores have as large a sum of squares."""
        totals = (self.scores**2).sum((1, 2))
        return float(np.mean(totals >= totals[0] - _ROUNDING))

    def beyond_chance(self, alpha: float) -> np.ndarray:
        """Mark the cells whose score the largest of a shuffle rarely reaches (Westfall and Young 1993)."""
        sizes = np.abs(self.scores)
        largest = np.sort(sizes.max((1, 2)))
        return 1 - np.searchsorted(largest, sizes[0] - _ROUNDING) / len(largest) < alpha


def _shuffled(
    shares: np.ndarray, samples: np.ndarray, groups: np.ndarray, n_groups: int, rng: np.random.Generator
) -> np.ndarray:
    """Score units × clusters under their own groups, and under shuffled ones."""
    blocks = np.where(np.bincount(samples)[samples] > 1, samples, -1)
    order = np.argsort(blocks, kind="stable")
    blocks, shares = blocks[order], shares[order]
    deviations = shares - pd.DataFrame(shares).groupby(blocks).transform("mean").to_numpy()
    members = indicators(groups[order])
    members.resize(len(blocks), n_groups)
    summing = members.T.tocsr()
    n_shuffles = shuffles_for(shares.size // _ADDITIONS_A_CELL + shares.shape[1] * n_groups)
    shuffled = (deviations[np.argsort(blocks + rng.random(len(blocks)))] for _ in range(n_shuffles))
    sums = np.array([summing @ deviations, *(summing @ each for each in shuffled)]).transpose(0, 2, 1)
    errors = np.sqrt((sums**2).mean(0))
    return sums / np.where(errors > _ROUNDING, errors, np.inf)
