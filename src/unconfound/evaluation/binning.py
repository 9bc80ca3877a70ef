"""A table's columns cut into bins for rules, and a set of bins said in words or in SQL."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sqlglot import exp

from unconfound.algorithms.decision_lists import GAP
from unconfound.data.groups import NA, folded, group_codes, group_name
from unconfound.data.missing import blanked_column, codes_by_name
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.views import Encoding

_MOST_CUTS = 64
_OTHER = GAP + 1  # the bin of a level that the model has no indicator for
_AS_STORED = {"true": ["true", "1"], "false": ["false", "0"]}  # databases turn a truth value into either text


@dataclass(frozen=True)
class Measurement:
    """After the gap's bin, there is one below the first cut and one from each cut up."""

    name: str
    cuts: list[float]
    is_date: bool
    codes: list[float]  # that stand for a gap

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
            return column.is_(exp.null())
        limits = [column >= low] if low else []
        limits += [column < high] if high else []
        within = exp.and_(*limits) if limits else exp.not_(column.is_(exp.null()))
        return exp.or_(within, column.is_(exp.null())) if allowed[GAP] else within

    def _ends(self, allowed: np.ndarray) -> tuple[str | None, str | None]:
        passing = np.flatnonzero(allowed[GAP + 1 :])
        spelled = [None, *map(self._spelled, self.cuts), None]
        return (spelled[passing[0]], spelled[passing[-1] + 1]) if len(passing) else (None, None)

    def _spelled(self, cut: float) -> str:
        return str(cells.from_days(np.array([cut]))[0].date()) if self.is_date else group_name(cut)

    def _literal(self, spelled: str) -> Any:
        return exp.Literal.string(spelled) if self.is_date else exp.Literal.number(spelled)


@dataclass(frozen=True)
class Levels:
    """After the gap's bin and that of all other levels, there is one for each of the model's."""

    name: str
    levels: list[str]
    spellings: list[list[str]]  # for each bin, as the table has them
    is_text: bool  # in any database

    @property
    def n_bins(self) -> int:
        return len(self.spellings)

    def in_words(self, allowed: np.ndarray) -> str:
        names = ["missing", "", *map(repr, self.levels)]
        listed = [names[each] for each in np.flatnonzero(allowed != allowed[_OTHER])]
        return f"{self.name} is {'not ' * bool(allowed[_OTHER])}{' or '.join(listed)}"

    def in_sql(self, allowed: np.ndarray) -> Any:
        """A level that the model never saw is in no list, and so goes with the rare ones."""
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


Binned: TypeAlias = Measurement | Levels


def binned(frame: pd.DataFrame, encoding: Encoding, training: np.ndarray) -> tuple[list[Binned], np.ndarray]:
    """The model's numbers, dates and categories that the table has, and columns × rows of bins."""
    codes = codes_by_name(encoding.missing, list(frame))
    found: list[tuple[Binned, np.ndarray]] = []
    for block in encoding.blocks(Numbers):
        dates = dict(block.dates)
        for name in filter(frame.__contains__, block.columns):
            column = cells.Column(blanked_column(frame[name], codes.get(name, [])))
            values = column.days(dates[name]) if name in dates else column.floats()
            found.append(_measurement(name, values, training, name in dates, codes.get(name, [])))
    for block in encoding.blocks(Category):
        if block.column in frame:
            found.append(_levels(block, frame[block.column], codes.get(block.column, [])))
    return [column for column, _ in found], np.array([bins for _, bins in found], np.intp)


def _measurement(
    name: str, values: np.ndarray, training: np.ndarray, is_date: bool, codes: list[str]
) -> tuple[Measurement, np.ndarray]:
    known = values[training][~np.isnan(values[training])]
    distinct = np.unique(np.floor(known) if is_date else known)
    starts = np.arange(1, len(distinct))
    if len(starts) > _MOST_CUTS:  # at quantiles of the rows and of the values, since one value may fill most rows
        shares = np.linspace(0, 1, _MOST_CUTS // 2, endpoint=False)[1:]
        of_rows = np.searchsorted(distinct, np.quantile(known, shares), "right")
        starts = np.intersect1d(starts, [*of_rows, *(shares * len(distinct)).astype(int)])
    cuts = [_roundest(distinct[start - 1], distinct[start]) for start in starts]
    numeric_codes = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna().tolist()
    bins = np.where(np.isnan(values), GAP, GAP + 1 + np.searchsorted(cuts, values, "right"))
    return Measurement(name, cuts, is_date, [] if is_date else numeric_codes), bins


def _roundest(below: float, value: float) -> float:
    """The number with the fewest digits that is over `below` and no more than `value`."""
    for digits in range(-math.ceil(math.log10(max(abs(below), abs(value)))), 18):
        for candidate in (round(float(value), digits), round(float(below + value) / 2, digits)):
            if below < candidate <= value:
                return candidate
    return float(value)


def _levels(category: Category, column: pd.Series, codes: list[str]) -> tuple[Levels, np.ndarray]:
    own_codes, names = group_codes(blanked_column(column, codes), keep_na=NA in category.levels)
    positions = {folded(level): _OTHER + 1 + position for position, level in enumerate(category.levels)}
    bins = np.array([*(positions.get(folded(name), _OTHER) for name in names), GAP])[own_codes]
    spellings: list[set[str]] = [set(), set(), *({level} for level in category.levels)]
    for own_bin, cell in pd.DataFrame({"bin": bins, "cell": column.array}).dropna().drop_duplicates().to_numpy(object):
        spellings[own_bin].add(group_name(cell))

    are_numbers = pd.to_numeric(pd.Series(category.levels), errors="coerce").notna().all()
    are_truths = all(folded(level) in _AS_STORED for level in category.levels)
    for own, level in zip(spellings[_OTHER + 1 :], category.levels, strict=True):
        own.update(_AS_STORED[folded(level)] if are_truths else [])
        own.update([f"{level}.0"] if are_numbers and level.lstrip("-").isdecimal() else [])
    return Levels(
        category.column, category.levels, [sorted(own) for own in spellings], not (are_numbers or are_truths)
    ), bins
