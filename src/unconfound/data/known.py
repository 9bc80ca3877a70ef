"""Labels that the user already has, for some or all of the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import Dataset, one_per_row
from unconfound.data.groups import group_codes
from unconfound.data.numbers import parse_numbers
from unconfound.errors import InputError, counted, listing
from unconfound.findings import notice

MOST_LABELS = 1_000
_UNLABELLED = "-1"  # as in scikit-learn's semi-supervised estimators
_FEWEST_IN_A_SAMPLE = 30


@dataclass(frozen=True)
class Known:
    codes: np.ndarray  # positions in `names`, or -1
    names: list[str]

    @classmethod
    def read(cls, values: Any, dataset: Dataset) -> "Known":
        """Missing values and -1 mark the rows without a label."""
        codes, names = group_codes(one_per_row(values, "known", dataset, ", with None or -1 where there is no label"))
        is_unlabelled = np.array([*(name == _UNLABELLED for name in names), True])[codes]
        known = cls(np.where(is_unlabelled, -1, codes), names)[slice(None)]
        if not known.names:
            raise InputError("known (--known) has no label for any row. Give some, or leave it out.")
        n_labelled = int((known.codes >= 0).sum())
        # One row of each class is a fair way to give labels, but not if they are fractions or there are no other rows.
        never_repeat = len(known.names) == n_labelled > 2
        has_fractions = (parse_numbers(known.names) % 1 > 0).any()
        if len(known.names) > MOST_LABELS or (never_repeat and (n_labelled == len(codes) or has_fractions)):
            raise InputError(
                f"known (--known) has {len(known.names):,} different values, so it looks like an identifier or a "
                f"measurement. Name a column of classes, with at most {MOST_LABELS:,}."
            )
        notice(
            f"Read {counted(len(known.names), 'known label')} for {counted(n_labelled, 'row')}: "
            f"{listing(known.names, 5)}."
        )
        return known

    def __getitem__(self, rows: Any) -> "Known":
        """With only the labels that these rows have."""
        codes = self.codes[rows]
        present = np.unique(codes[codes >= 0])
        return Known(np.where(codes >= 0, np.searchsorted(present, codes), -1), [self.names[each] for each in present])

    def counts(self, clusters: np.ndarray, n_clusters: int) -> np.ndarray:
        """Clusters × labels."""
        has_label = self.codes >= 0
        cells = clusters[has_label].astype(np.intp) * len(self.names) + self.codes[has_label]
        return np.bincount(cells, minlength=n_clusters * len(self.names)).reshape(n_clusters, -1)

    def with_every_label(self, sample: np.ndarray) -> np.ndarray:
        """The sampled rows, and the first few of each label, so that sampling loses none."""
        is_early = pd.Series(self.codes).groupby(self.codes).cumcount().to_numpy() < _FEWEST_IN_A_SAMPLE
        return np.union1d(sample, np.flatnonzero(is_early & (self.codes >= 0)))
