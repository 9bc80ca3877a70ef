from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.confounder import group_codes
from unconfound.errors import counted, listing, warn

MOST_LEVELS = 50


@dataclass(frozen=True)
class Category:
    """Indicators of the commonest levels, whatever their letter case.

    They are not standardised. So the column never has more variance than one standardised number, however many
    levels it has, and a rare level is no farther from the rest than a common one.
    """

    column: str
    levels: list[str]
    has_others: bool  # rarer levels than these were seen; like new ones, they get no indicator
    weight: float

    @classmethod
    def fit(cls, column: pd.Series, weight: float) -> "Category":
        codes, names = group_codes(column)
        merged, _ = pd.factorize(pd.Series(names, dtype=object).str.casefold())
        sizes = np.bincount(merged[codes[codes >= 0]])
        kept = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS])
        spellings = np.unique(merged, return_index=True)[1]
        return cls(str(column.name), [names[first] for first in spellings[kept]], len(sizes) > len(kept), weight)

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels]

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        codes, names = group_codes(frame[self.column])
        known = {level.casefold(): position for position, level in enumerate(self.levels)}
        positions = np.array([known.get(name.casefold(), -1) for name in names], int)
        if not self.has_others and (new := [name for name, found in zip(names, positions, strict=True) if found < 0]):
            warn(f"Column {self.column!r} has {counted(len(new), 'level')} that the model never saw: {listing(new)}.")
        indicators = (positions[:, None] == np.arange(len(self.levels))) * self.weight
        return np.vstack([indicators, np.full(len(self.levels), np.nan)])[codes]

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """The likeliest level, or None where that is one without an indicator."""
        others = self.weight - matrix.sum(1) if self.has_others else np.full(len(matrix), -np.inf)
        return pd.DataFrame({self.column: np.array([*self.levels, None])[np.column_stack([matrix, others]).argmax(1)]})
