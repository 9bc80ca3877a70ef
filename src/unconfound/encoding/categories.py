from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.data.groups import folded, group_codes, merged_spellings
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
        codes, names = merged_spellings(*group_codes(column))
        kept = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_LEVELS])
        return cls(str(column.name), [names[level] for level in kept], len(names) > len(kept), weight)

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels]

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        codes, names = group_codes(frame[self.column])
        known = {folded(level): position for position, level in enumerate(self.levels)}
        positions = np.array([known.get(folded(name), -1) for name in names], int)
        if not self.has_others and (new := [name for name, found in zip(names, positions, strict=True) if found < 0]):
            warn(
                f"Column {self.column!r} has {counted(len(new), 'level')} that the model never saw: {listing(new)}. "
                f"They count as none of {listing(self.levels)}; respell them if they are one."
            )
        indicators = (positions[:, None] == np.arange(len(self.levels))) * self.weight
        return np.vstack([indicators, np.full(len(self.levels), np.nan)])[codes]

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """The likeliest level, or None where that is one without an indicator."""
        others = self.weight - matrix.sum(1) if self.has_others else np.full(len(matrix), -np.inf)
        return pd.DataFrame({self.column: np.array([*self.levels, None])[np.column_stack([matrix, others]).argmax(1)]})
