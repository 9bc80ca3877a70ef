"""A column of categories as indicators."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unconfound.data.groups import NA, folded, group_codes, merged_spellings, na_is_a_name
from unconfound.errors import DataWarning, counted, listing
from unconfound.findings import notice, warn

MOST_VALUES = 50  # limits the width that one column can add


@dataclass(frozen=True)
class Category:
    """Indicators of the commonest values, whatever their letter case.

    They are not standardised. So the column never has more variance than one standardised number, however many
    values it has, and a rare value is no farther from the rest than a common one.
    """

    column: str
    values: list[str]
    has_others: bool  # rarer values than these, or unticked boxes, were seen; like new ones, they get no indicator
    weight: float

    @classmethod
    def fit(cls, column: pd.Series, weight: float) -> tuple["Category", np.ndarray]:
        """The block, and the column's indicators for `encode`."""
        codes, spellings = group_codes(column, keep_na=na_is_a_name(column))
        codes, names = merged_spellings(codes, spellings)
        sizes = np.bincount(codes[codes >= 0])
        commonest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_VALUES])
        values = [names[code] for code in commonest]
        is_tick_box = len(names) == 1 and bool((codes < 0).any())
        if is_tick_box:
            weight *= 2**0.5  # its one indicator stands for those of both "yes" and "no"
        category = cls(str(column.name), values, is_tick_box or len(names) > len(values), weight)
        category._announce(names, spellings)
        return category, category._indicators(codes, names)

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def is_tick_box(self) -> bool:
        """Whether the column has one value or is blank, which then means "no"."""
        return self.has_others and self.width == 1

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={value}" for value in self.values]

    def weighted(self, weights: Mapping[str, float]) -> "Category":
        """With the column's variance multiplied by its weight."""
        return replace(self, weight=self.weight * weights.get(self.column, 1.0) ** 0.5)

    def encode(self, indicators: np.ndarray) -> np.ndarray:
        return indicators * self.weight

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        return self.encode(self._indicators(*group_codes(frame[self.column], keep_na=NA in self.values)))

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """The likeliest value, or None where that is one without an indicator."""
        others = self.weight - matrix.sum(1) if self.has_others else np.full(len(matrix), -np.inf)
        likeliest = np.column_stack([matrix, others]).argmax(1)
        return pd.DataFrame({self.column: np.array([*self.values, None])[likeliest]})

    def _announce(self, names: list[str], spellings: list[str]) -> None:
        if merged := sorted(set(spellings) - set(names)):
            notice(f"In {self.column!r}, {listing(merged, 3)} are merged with values that differ only in case or form.")
        if len(names) > self.width:
            notice(f"In {self.column!r}, all but the {self.width} commonest of {len(names):,} values count as one.")
        if NA in self.values:
            notice(f"In {self.column!r}, NA is read as a name like the others (--missing NA makes it a missing value).")

    def _indicators(self, codes: np.ndarray, names: list[str]) -> np.ndarray:
        """`codes` holds each row's position in `names`, or -1 for a blank cell."""
        known = {folded(value): position for position, value in enumerate(self.values)}
        positions = np.array([known.get(folded(name), -1) for name in names], int)
        unseen = [name for name, position in zip(names, positions, strict=True) if position < 0]
        if unseen and not self.has_others:
            warn(
                f"Column {self.column!r} has {counted(len(unseen), 'value')} that the model never saw: "
                f"{listing(unseen)}. They count as none of {listing(self.values)}; respell them if they are one.",
                DataWarning,
            )
        indicators = positions[:, None] == np.arange(self.width)
        missing = np.full(self.width, 0.0 if self.is_tick_box else np.nan)
        return np.vstack([indicators, missing])[codes]
