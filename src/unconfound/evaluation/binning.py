"""A table's columns cut into bins for rules, and a set of bins said in words."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unconfound.algorithms.decision_lists import GAP
from unconfound.data.groups import NA, folded, group_codes, group_name
from unconfound.data.missing import blanked_column, codes_by_name
from unconfound.data.numbers import parse_numbers
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.views import Encoding

_MOST_CUTS = 64
_WIDEST_GAPS = 8  # between values, which are cut too: clusters part there, and a quantile seldom falls in one
OTHER = GAP + 1  # the bin of a value that the model has no indicator for
_DAY = 86_400  # seconds
_TIME_UNITS = (_DAY, 3_600, 60, 1)
_MOMENT = "%Y-%m-%d %H:%M:%S"
UTC = "+00:00"


@dataclass(frozen=True)
class Measurement:
    """After the gap's bin, there is one below the first cut and one from each cut up."""

    name: str
    cuts: list[float]  # of dates, in seconds since 1970
    is_date: bool
    codes: list[float]  # that stand for a gap
    moment_format: str = _MOMENT

    @property
    def n_bins(self) -> int:
        return len(self.cuts) + 2

    def bins(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), GAP, GAP + 1 + np.searchsorted(self.cuts, values, "right"))

    def in_words(self, allowed: np.ndarray) -> str:
        low, high = self.ends(allowed)
        if not allowed[GAP + 1 :].any():
            return f"{self.name} is missing"
        if low is None and high is None:
            return f"{self.name} is not missing"
        told = f"{self.name} ≥ {low}" if high is None else f"{f'{low} ≤ ' * (low is not None)}{self.name} < {high}"
        return f"({told} or missing)" if allowed[GAP] else told

    def ends(self, allowed: np.ndarray) -> tuple[str | None, str | None]:
        """The cut that the allowed values start from, and the one that they stay under. None is open."""
        passing = np.flatnonzero(allowed[GAP + 1 :])
        spelled = [None, *map(self._spelled, self.cuts), None]
        return (spelled[passing[0]], spelled[passing[-1] + 1]) if len(passing) else (None, None)

    def _spelled(self, cut: float) -> str:
        if not self.is_date:
            return group_name(cut)
        moment = cells.from_days(np.array([cut / _DAY]))[0]
        is_a_day = cut % _DAY == 0 and not self.moment_format.endswith(UTC)
        return str(moment.date()) if is_a_day else moment.strftime(self.moment_format)


@dataclass(frozen=True)
class Categories:
    """After the gap's bin and that of all other values, there is one for each of the model's."""

    name: str
    values: list[str]

    @property
    def n_bins(self) -> int:
        return OTHER + 1 + len(self.values)

    def in_words(self, allowed: np.ndarray) -> str:
        names = ["missing", "", *map(repr, self.values)]
        listed = [names[each] for each in np.flatnonzero(allowed != allowed[OTHER])]
        if not allowed[OTHER]:
            return f"{self.name} is {' or '.join(listed)}"
        return f"{self.name} is {'none of' if len(listed) > 1 else 'not'} {', '.join(listed)}"


Binned: TypeAlias = Measurement | Categories


def binned(frame: pd.DataFrame, encoding: Encoding, training: np.ndarray) -> tuple[list[Binned], np.ndarray]:
    """The model's numbers, dates and categories that the table has, and columns × rows of bins."""
    codes = codes_by_name(encoding.missing, list(frame))
    found: list[tuple[Binned, np.ndarray]] = []
    for block in encoding.blocks(Numbers):
        dates = dict(block.dates)
        for name in filter(frame.__contains__, block.columns):
            column = cells.Column(blanked_column(frame[name], codes.get(name, [])))
            if name in dates:
                found.append(_dates(name, column.days(dates[name]), training, _moment_format(column)))
            else:
                found.append(_numbers(name, column.floats(), training, codes.get(name, [])))
    for block in encoding.blocks(Category):
        if block.column in frame:
            found.append(_categories(block, frame[block.column], codes.get(block.column, [])))
    return [column for column, _ in found], np.array([bins for _, bins in found], np.intp)


def _numbers(name: str, values: np.ndarray, training: np.ndarray, codes: list[str]) -> tuple[Measurement, np.ndarray]:
    known = values[training][~np.isnan(values[training])]
    cuts = [_roundest(below, value) for below, value in _neighbours_to_cut(known)]
    numeric_codes = parse_numbers(codes).dropna().tolist()
    measurement = Measurement(name, cuts, False, numeric_codes)
    return measurement, measurement.bins(values)


def _dates(name: str, days: np.ndarray, training: np.ndarray, moment_format: str) -> tuple[Measurement, np.ndarray]:
    """They are cut at whole days, unless one day holds more rows than a bin should; and so on, down to seconds."""
    seconds = np.round(days * _DAY, 3)  # a fraction of a day is not exact
    known = seconds[training][~np.isnan(seconds[training])]
    for unit in _TIME_UNITS:
        floored = known // unit * unit
        if np.unique(floored, return_counts=True)[1].max(initial=0) <= max(len(known) / _MOST_CUTS, 1):
            break
    cuts = [_roundest_moment(below, value) for below, value in _neighbours_to_cut(floored)]
    measurement = Measurement(name, cuts, True, [], moment_format)
    return measurement, measurement.bins(seconds)


def _moment_format(column: cells.Column) -> str:
    """As the table writes a time of day, since SQLite compares it as text."""
    text = column.text.dropna()
    separator = "T" if text.str.contains(r"\dT\d").any() else " "
    has_a_zone = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$").any()
    has_seconds = text.str.contains(r"[ T]\d+:\d\d:\d\d").any()
    return f"%Y-%m-%d{separator}%H:%M{':%S' if has_seconds or has_a_zone else ''}{UTC if has_a_zone else ''}"


def _neighbours_to_cut(known: np.ndarray) -> list[tuple[float, float]]:
    distinct = np.unique(known)
    starts = np.arange(1, len(distinct))
    if len(starts) > _MOST_CUTS:  # at quantiles of the rows and of the values, since one value may fill most rows
        shares = np.linspace(0, 1, _MOST_CUTS // 2, endpoint=False)[1:]
        of_rows = np.searchsorted(distinct, np.quantile(known, shares), "right")
        widest = np.argsort(np.diff(distinct))[-_WIDEST_GAPS:] + 1
        starts = np.intersect1d(starts, [*of_rows, *(shares * len(distinct)).astype(int), *widest])
    return [(distinct[start - 1], distinct[start]) for start in starts]


def _roundest_moment(below: float, value: float) -> float:
    """A whole day, hour, minute or second that is over `below` and no more than `value`."""
    unit = next(unit for unit in _TIME_UNITS if below // unit < value // unit)
    return _roundest(below // unit, value // unit) * unit if unit == _DAY else float(value // unit * unit)


def _roundest(below: float, value: float) -> float:
    """The number with the fewest digits that is over `below` and no more than `value`.

    It is not the decimal that `below` stands for in single precision, as 1.3 is for 1.2999999523.
    """
    for digits in range(-math.ceil(math.log10(max(abs(below), abs(value)))), 18):
        for candidate in (round(float(below + value) / 2, digits), round(float(value), digits)):
            if below < candidate <= value and not _rounds_to(candidate, below):
                return candidate
    return float(value)


def _rounds_to(number: float, single: float) -> bool:
    with np.errstate(over="ignore"):
        return float(np.float32(number)) == single


def _categories(category: Category, column: pd.Series, codes: list[str]) -> tuple[Categories, np.ndarray]:
    own_codes, names = group_codes(blanked_column(column, codes), keep_na=NA in category.values)
    positions = {folded(value): OTHER + 1 + position for position, value in enumerate(category.values)}
    bins = np.array([*(positions.get(folded(name), OTHER) for name in names), GAP])[own_codes]
    return Categories(category.column, category.values), bins
