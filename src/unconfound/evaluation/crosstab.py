"""Each segment against each column, in the columns' own units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from unconfound.data.matrices import dense
from unconfound.encoding.readable import Features

Unit = Literal["count", "share", "number", "date"]
TABULATED = ("number", "date", "category")  # genes and words are too many, and have the table of traits
_NOTABLE = 0.5  # standard deviations of all the rows: Cohen's medium effect


@dataclass(frozen=True)
class Line:
    """One measure of a column in each set of rows, the first of which is all of them. NaN where none has a value."""

    column: str
    measure: str
    unit: Unit
    values: np.ndarray
    sides: np.ndarray | None = None  # 1 where a value is notably over that of all the rows, and -1 where under


def sizes(members: list[np.ndarray], weights: np.ndarray) -> list[Line]:
    """Count each set of rows, and give its share of the weight."""
    return [
        Line("Rows", "count", "count", np.array([len(rows) for rows in members])),
        Line("Rows", "share", "share", np.array([weights[rows].sum() for rows in members]) / weights.sum()),
    ]


def lines_of(features: Features, members: list[np.ndarray], weights: np.ndarray) -> Iterator[Line]:
    """Give each number's mean and median, each category's shares, and the share of gaps in a column that has any."""
    features = features.with_gaps()
    for position, (name, column) in enumerate(zip(features.names, features.columns, strict=True)):
        values = dense(features.values[:, [position]])[:, 0].astype(np.float64)
        is_missing = np.isnan(values)
        known = [rows[~is_missing[rows] & (weights[rows] > 0)] for rows in members]
        means = _means(values, known, weights)
        spread = np.sqrt(_means((values - means[0]) ** 2, known[:1], weights))
        varies = np.fmax.reduce(values) > np.fmin.reduce(values)  # or the means differ only by rounding
        sides = np.sign(means - means[0]) * (np.abs(means - means[0]) > _NOTABLE * spread) * varies
        if features.kind == "category":
            yield Line(column, name.removeprefix(f"{column} = "), "share", means, sides)
        else:
            unit: Unit = "date" if features.kind == "date" else "number"
            yield Line(column, "mean", unit, means, sides)
            yield Line(column, "median", unit, np.array([_median(values[rows], weights[rows]) for rows in known]))
        is_last_of_its_column = features.columns[position + 1 : position + 2] != [column]
        if is_last_of_its_column and is_missing.any():
            yield Line(column, "(missing)", "share", _means(is_missing, members, weights))


def _means(values: np.ndarray, members: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.array(
        [np.average(values[rows], weights=weights[rows]) if weights[rows].any() else np.nan for rows in members]
    )


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Take the weighted median. It lies midway between two values that have half of the weight on each side."""
    if not len(values):
        return np.nan
    lower, upper = (sign * np.quantile(sign * values, 0.5, weights=weights, method="inverted_cdf") for sign in (1, -1))
    return float(lower + upper) / 2
