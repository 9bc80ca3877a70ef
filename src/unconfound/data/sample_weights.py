"""Sampling weights: how many people or things each row stands for."""

from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import Dataset, one_per_row
from unconfound.data.numbers import parse_numbers
from unconfound.errors import InputError

_NAME = "sample_weight (--weights)"
_FEWEST_DRAWN = 2_000  # rows; fewer than these would lose more than repeating the heavy ones costs


def read_weights(values: Any, dataset: Dataset, *, is_part: bool = False) -> np.ndarray | None:
    """Those of one part of a file may all be zero."""
    if values is None:
        return None
    values = one_per_row(values, _NAME, dataset)
    column = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))
    weights = parse_numbers(column).to_numpy(copy=True)
    is_bad = ~(np.isfinite(weights) & (weights >= 0))
    if is_bad.any():
        row = int(is_bad.argmax())
        found = "is missing" if pd.isna(column.iloc[row]) else f"is {str(column.iloc[row])[:60]!r}"
        raise InputError(
            f"{_NAME} {found} in row {column.index[row]}. A weight is a number of 0 or more, never negative or "
            "missing; give 0 to a row that is not to count."
        )
    if not is_part:
        require_some_weight(weights)
    return weights


def require_some_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise InputError(f"{_NAME} is zero in every row, so no row counts. Give some a weight over 0.")


def effective_size(weights: np.ndarray, repeats: np.ndarray | None = None) -> float:
    """The number of equal rows that would be as precise (Kish 1965)."""
    if not weights.any():
        return 0.0
    relative = weights / weights.max()
    in_all = relative if repeats is None else relative * repeats
    return float(in_all.sum() ** 2 / (in_all * relative).sum())


def counted_by(
    keys: np.ndarray, size: int, weights: np.ndarray | None = None, repeats: np.ndarray | None = None
) -> np.ndarray:
    """The rows under each key, or their weight. An entry stands for its one of `repeats` rows."""
    if weights is None:
        return np.bincount(keys, repeats, size).astype(np.intp, copy=False)
    return np.bincount(keys, weights if repeats is None else weights * repeats, size)


def drawn_by_weight(weights: np.ndarray, most: int | None) -> np.ndarray:
    """Sorted rows, each about as often as its weight says. Equal weights give each row once.

    They are as many as the effective size, so that few repeat: copies would be each other's nearest neighbours.
    """
    counted = np.flatnonzero(weights)
    if np.ptp(weights[counted]) == 0:
        return counted
    size = int(min(max(effective_size(weights), min(len(counted), _FEWEST_DRAWN)), most or np.inf))
    order = np.random.default_rng(0).permutation(counted)
    ends = np.cumsum(weights[order])
    return np.sort(order[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)])
