"""A table's columns cut into bins for rules, and a set of bins said in words or in SQL."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sqlglot import exp

from unconfound.algorithms.decision_lists import GAP
from unconfound.data.groups import NA, folded, group_codes, group_name
from unconfound.data.missing import blanked_column, codes_by_name
from unconfound.data.numbers import parse_numbers
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.views import Encoding

_MOST_CUTS = 64
_OTHER = GAP + 1  # the bin of a value that the model has no indicator for
# A database may load these words as truth values, which it then spells as one of two texts.
_AS_STORED = {
    **dict.fromkeys(["true", "t", "yes", "y"], ("true", "1")),
    **dict.fromkeys(["false", "f", "no", "n"], ("false", "0")),
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d(:\d\d)?")
_DAY = 86_400  # seconds
_TIME_UNITS = (_DAY, 3_600, 60, 1)
_MOMENT = "%Y-%m-%d %H:%M:%S"
_UTC = "+00:00"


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

    def in_words(self, allowed: np.ndarray) -> str:
        low, high = self._ends(allowed)
        if not allowed[GAP + 1 :].any():
            return f"{self.name} is missing"
        if low is None and high is None:
            return f"{self.name} is not missing"
        told = f"{self.name} ≥ {low}" if high is None else f"{f'{low} ≤ ' * (low is not None)}{self.name} < {high}"
        return f"({told} or missing)" if allowed[GAP] else told

    def in_sql(self, allowed: np.ndarray) -> Any:
        column: Any = exp.column(self.name, quoted=True)
        for code in self.codes:
            column = exp.Nullif(this=column, expression=exp.Literal.number(group_name(code)))
        low, high = (each and self._literal(each) for each in self._ends(allowed))
        if not allowed[GAP + 1 :].any():
            return column.is_(exp.null()) if allowed[GAP] else exp.false()
        limits = [column >= low] if low else []
        limits += [column < high] if high else []
        within = exp.and_(*limits) if limits else exp.not_(column.is_(exp.null()))
        return exp.or_(within, column.is_(exp.null())) if allowed[GAP] else within

    def _ends(self, allowed: np.ndarray) -> tuple[str | None, str | None]:
        passing = np.flatnonzero(allowed[GAP + 1 :])
        spelled = [None, *map(self._spelled, self.cuts), None]
        return (spelled[passing[0]], spelled[passing[-1] + 1]) if len(passing) else (None, None)

    def _spelled(self, cut: float) -> str:
        if not self.is_date:
            return group_name(cut)
        moment = cells.from_days(np.array([cut / _DAY]))[0]
        is_a_day = cut % _DAY == 0 and not self.moment_format.endswith(_UTC)
        return str(moment.date()) if is_a_day else moment.strftime(self.moment_format)

    def _literal(self, spelled: str) -> Any:
        return exp.Literal.string(spelled) if self.is_date else exp.Literal.number(spelled)


@dataclass(frozen=True)
class Categories:
    """After the gap's bin and that of all other values, there is one for each of the model's."""

    name: str
    values: list[str]
    spellings: list[list[str]]  # for each bin, as the table has them
    is_text: bool  # in any database
    must_be_text: bool  # some values are one and the same otherwise, as 1.1 and 1.10 are

    @property
    def n_bins(self) -> int:
        return len(self.spellings)

    def in_words(self, allowed: np.ndarray) -> str:
        names = ["missing", "", *map(repr, self.values)]
        listed = [names[each] for each in np.flatnonzero(allowed != allowed[_OTHER])]
        return f"{self.name} is {'not ' * bool(allowed[_OTHER])}{' or '.join(listed)}"

    def in_sql(self, allowed: np.ndarray) -> Any:
        """A value that the model never saw is in no list, and so goes with the rare ones."""
        column: Any = exp.column(self.name, quoted=True)
        text = exp.Trim(this=column if self.is_text else exp.cast(column, "VARCHAR(4000)"))
        listed = np.flatnonzero(allowed != allowed[_OTHER])
        spellings = [exp.Literal.string(spelling) for each in listed for spelling in self.spellings[each]]
        is_listed = text.isin(*spellings) if spellings else None
        is_null = column.is_(exp.null())
        if allowed[_OTHER]:
            passes = exp.not_(is_listed or is_null)
            return exp.or_(passes, is_null) if allowed[GAP] else passes
        return exp.or_(is_listed, is_null) if allowed[GAP] else is_listed or exp.false()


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
    return Measurement(name, cuts, False, numeric_codes), _bins(values, cuts)


def _dates(name: str, days: np.ndarray, training: np.ndarray, moment_format: str) -> tuple[Measurement, np.ndarray]:
    """They are cut at whole days, unless one day holds more rows than a bin should; and so on, down to seconds."""
    seconds = np.round(days * _DAY, 3)  # a fraction of a day is not exact
    known = seconds[training][~np.isnan(seconds[training])]
    for unit in _TIME_UNITS:
        floored = known // unit * unit
        if np.unique(floored, return_counts=True)[1].max(initial=0) <= max(len(known) / _MOST_CUTS, 1):
            break
    cuts = [_roundest_moment(below, value) for below, value in _neighbours_to_cut(floored)]
    return Measurement(name, cuts, True, [], moment_format), _bins(seconds, cuts)


def _moment_format(column: cells.Column) -> str:
    """As the table writes a time of day, since SQLite compares it as text."""
    text = column.text.dropna()
    separator = "T" if text.str.contains(r"\dT\d").any() else " "
    has_a_zone = text.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$").any()
    has_seconds = text.str.contains(r"[ T]\d+:\d\d:\d\d").any()
    return f"%Y-%m-%d{separator}%H:%M{':%S' if has_seconds or has_a_zone else ''}{_UTC if has_a_zone else ''}"


def _neighbours_to_cut(known: np.ndarray) -> list[tuple[float, float]]:
    distinct = np.unique(known)
    starts = np.arange(1, len(distinct))
    if len(starts) > _MOST_CUTS:  # at quantiles of the rows and of the values, since one value may fill most rows
        shares = np.linspace(0, 1, _MOST_CUTS // 2, endpoint=False)[1:]
        of_rows = np.searchsorted(distinct, np.quantile(known, shares), "right")
        starts = np.intersect1d(starts, [*of_rows, *(shares * len(distinct)).astype(int)])
    return [(distinct[start - 1], distinct[start]) for start in starts]


def _bins(values: np.ndarray, cuts: list[float]) -> np.ndarray:
    return np.where(np.isnan(values), GAP, GAP + 1 + np.searchsorted(cuts, values, "right"))


def _roundest_moment(below: float, value: float) -> float:
    """A whole day, hour, minute or second that is over `below` and no more than `value`."""
    unit = next(unit for unit in _TIME_UNITS if below // unit < value // unit)
    return _roundest(below // unit, value // unit) * unit if unit == _DAY else float(value // unit * unit)


def _roundest(below: float, value: float) -> float:
    """The number with the fewest digits that is over `below` and no more than `value`."""
    for digits in range(-math.ceil(math.log10(max(abs(below), abs(value)))), 18):
        for candidate in (round(float(value), digits), round(float(below + value) / 2, digits)):
            if below < candidate <= value:
                return candidate
    return float(value)


def _categories(category: Category, column: pd.Series, codes: list[str]) -> tuple[Categories, np.ndarray]:
    own_codes, names = group_codes(blanked_column(column, codes), keep_na=NA in category.values)
    positions = {folded(value): _OTHER + 1 + position for position, value in enumerate(category.values)}
    bins = np.array([*(positions.get(folded(name), _OTHER) for name in names), GAP])[own_codes]
    spellings: list[set[str]] = [set(), set(), *({value} for value in category.values)]
    for own_bin, cell in pd.DataFrame({"bin": bins, "cell": column.array}).dropna().drop_duplicates().to_numpy(object):
        spellings[own_bin].add(group_name(cell))

    stored = _as_stored(category.values, set().union(*spellings))
    owners = {folded(spelling): own_bin for own_bin, own in enumerate(spellings) for spelling in own}
    must_be_text = False
    for own_bin, own in enumerate(spellings):
        for form in [form for spelling in own for form in stored.get(spelling, ())]:
            if owners.setdefault(folded(form), own_bin) == own_bin:
                own.add(form)
            else:
                must_be_text = True
    in_order = [sorted(own) for own in spellings]
    return Categories(category.column, category.values, in_order, not stored, must_be_text), bins


def _as_stored(values: list[str], spellings: set[str]) -> dict[str, tuple[str, ...]]:
    """If a database may load these values as something other than text: the texts that each spelling then casts to."""
    if all(folded(value) in _AS_STORED for value in values):
        return {each: _AS_STORED[folded(each)] for each in spellings if folded(each) in _AS_STORED}
    if all(map(_NUMBER.fullmatch, values)):
        numbers = {each: Decimal(each) for each in spellings if _NUMBER.fullmatch(each)}
        decimals = max(len(f"{number:f}".partition(".")[2]) for number in numbers.values())
        return {each: _number_as_stored(number, decimals) for each, number in numbers.items()}
    if all(map(_DATE_OR_TIME.fullmatch, values)):
        return {each: _moment_as_stored(each) for each in spellings}
    return {}


def _moment_as_stored(spelling: str) -> tuple[str, ...]:
    """To the second and to the microsecond. A date may become its midnight."""
    missing = {0: " 00:00:00", 1: ":00"}.get(spelling.count(":"), "")
    whole = spelling.replace("T", " ") + missing
    return whole, f"{whole}.000000"


def _number_as_stored(number: Decimal, decimals: int) -> tuple[str, ...]:
    """As an integer or a plain fraction, as a DECIMAL with so many places, and as a float in DuckDB and in SQLite."""
    plain = str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")
    as_a_float = repr(float(number))
    in_sqlite = re.sub(r"^(-?\d)e", r"\1.0e", as_a_float)
    return plain, f"{number:.{decimals}f}", as_a_float, in_sqlite
