"""All the rows of data in parts, in memory that does not grow with them: rows that are alike are counted, not kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.covariates import Covariates
from unconfound.data.dataset import stacked_tables
from unconfound.data.sample_weights import counted_by
from unconfound.data.variables import as_groups
from unconfound.model.fitted import OUTLIER

_CHUNKS_BETWEEN_MERGES = 32
# Weights within this ratio count at their mean. Sums stay exact, and the effective size is off by under 0.1%.
_LIKE_WEIGHTS = 1.1


@dataclass(frozen=True)
class Tally:
    """An entry for each combination of the values of `columns` and the groups. `covariates.repeats` are their rows."""

    columns: pd.DataFrame
    covariates: Covariates

    @classmethod
    def by_row(cls, columns: Mapping[str, object], covariates: Covariates) -> "Tally":
        """An entry for each row, which stays apart from the others. Columns of None are left out."""
        given = {name: getattr(values, "array", values) for name, values in columns.items() if values is not None}
        return cls(pd.DataFrame(given), covariates)

    @classmethod
    def of_rows(
        cls, columns: Mapping[str, object], covariates: Covariates, cuts: Mapping[str, np.ndarray], repeats: int = 1
    ) -> "Tally":
        """An entry for each row, to be merged. Measurements will count by their bins between `cuts`."""
        own_repeats = np.full(len(covariates.confounder.codes), repeats)
        return cls.by_row(columns, replace(covariates, kept=None, known=None, repeats=own_repeats, cuts=cuts))

    @classmethod
    def joined(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        columns = stacked_tables([tally.columns for tally in tallies], ignore_index=True)
        return cls(columns, Covariates.joined([tally.covariates for tally in tallies]))

    @property
    def is_by_row(self) -> bool:
        return self.covariates.repeats is None

    @property
    def repeats(self) -> np.ndarray:
        repeats = self.covariates.repeats
        return np.ones(len(self.columns), np.intp) if repeats is None else repeats

    def sizes(self, n_clusters: int) -> np.ndarray:
        """Count the outliers, and then each cluster's rows."""
        return counted_by(self.columns["cluster"].to_numpy() - OUTLIER, n_clusters + 1, repeats=self.covariates.repeats)

    def merged(self) -> "Tally":
        """With one entry, the first, for all that are alike. A tally by row stays as it is."""
        if self.is_by_row:
            return self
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
        if covariates.samples is not None:
            keys.append(covariates.samples)
        if covariates.weights is not None:
            with np.errstate(divide="ignore"):
                keys.append(np.floor(np.log(covariates.weights) / np.log(_LIKE_WEIGHTS)))
        return keys


class RunningTally:
    """Adds up the tallies of chunks as they come."""

    def __init__(self) -> None:
        self._held: list[Tally] = []

    def add(self, tally: Tally) -> None:
        self._held.append(tally)
        if len(self._held) > _CHUNKS_BETWEEN_MERGES and not tally.is_by_row:
            self._held = [self.total()]

    def total(self) -> Tally:
        return Tally.joined(self._held).merged()
