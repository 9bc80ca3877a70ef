"""All the rows of data in parts, in memory that does not grow with them: rows that are alike are counted, not kept."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.covariates import Covariates
from unconfound.data.dataset import stacked_tables
from unconfound.data.variables import as_groups
from unconfound.errors import InputError

_CHUNKS_BETWEEN_MERGES = 32
# Weights within this ratio count at their mean. Sums stay exact, and the effective size is off by under 0.1%.
_LIKE_WEIGHTS = 1.1


@dataclass(frozen=True)
class Tally:
    """An entry for each combination of the values of `columns` and the groups. `covariates.repeats` are their rows."""

    columns: pd.DataFrame
    covariates: Covariates

    @classmethod
    def of_rows(
        cls, columns: Mapping[str, object], covariates: Covariates, cuts: Mapping[str, np.ndarray], repeats: int = 1
    ) -> "Tally":
        """An entry for each. Measurements will count by their bins between `cuts`, and columns of None are left out."""
        given = {name: getattr(values, "array", values) for name, values in columns.items() if values is not None}
        own_repeats = np.full(len(covariates.confounder.codes), repeats)
        return cls(pd.DataFrame(given), replace(covariates, kept=None, known=None, repeats=own_repeats, cuts=cuts))

    @classmethod
    def joined(cls, tallies: Sequence["Tally"]) -> "Tally":
        columns = stacked_tables([tally.columns for tally in tallies], ignore_index=True)
        return cls(columns, Covariates.joined([tally.covariates for tally in tallies]))

    @classmethod
    def summed(cls, tallies: Iterable["Tally"]) -> "Tally":
        held = []
        for tally in tallies:
            held.append(tally)
            if len(held) > _CHUNKS_BETWEEN_MERGES:
                held = [cls.joined(held).merged()]
        if not held:
            raise InputError("The data holds no rows.")
        return cls.joined(held).merged()

    @property
    def repeats(self) -> np.ndarray:
        repeats = self.covariates.repeats
        return np.ones(len(self.columns), np.intp) if repeats is None else repeats

    def merged(self) -> "Tally":
        """With one entry, the first, for all that are alike."""
        kinds = np.zeros(len(self.columns), np.intp)
        for key in self._keys():
            codes, distinct = pd.factorize(key, use_na_sentinel=False)
            kinds, _ = pd.factorize(kinds * len(distinct) + codes)
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
        repeats = np.bincount(kinds, self.repeats).astype(np.intp)
        weights = self.covariates.weights
        if weights is not None:
            weights = np.bincount(kinds, weights * self.repeats) / repeats
        return Tally(self.columns.iloc[firsts], replace(self.covariates[firsts], repeats=repeats, weights=weights))

    def _keys(self) -> list[object]:
        covariates = self.covariates
        confounder = covariates.confounder
        keys: list[object] = [column for _, column in self.columns.items()]
        for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True):
            keys.append(as_groups(variable, codes, covariates.cuts.get(variable.name, np.empty(0))).codes)
        if covariates.weights is not None:
            with np.errstate(divide="ignore"):
                keys.append(np.floor(np.log(covariates.weights) / np.log(_LIKE_WEIGHTS)))
        return keys
