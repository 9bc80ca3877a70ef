"""How SQL reads a column from the cells that a file stores, so that it sorts them into the same bins as the model."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sqlglot import exp

from unconfound.algorithms.decision_lists import GAP
from unconfound.data.groups import folded, group_name
from unconfound.data.numbers import parse_number, parse_numbers
from unconfound.evaluation.binning import OTHER, UTC, Binned, Categories, Measurement

# A database may load these words as truth values, which it then spells as one of two texts.
_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y"], ("true", "1")),
    **dict.fromkeys(["false", "f", "no", "n"], ("false", "0")),
}
_NAN = ("nan", "-nan", "NaN")  # as databases spell it; some order it above every number
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d(:\d\d(\.\d+)?)?")
_IN_A_NUMBER = set("0123456789.eE+-")
_WIDE_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # DuckDB trims these too
_EXACT_DIGITS = 15  # a longer literal, if read as a DECIMAL, may not become the nearest double


@dataclass(frozen=True)
class _Ranges:
    """A column of numbers or dates."""

    binned: Measurement
    gaps: list[str]  # texts that stand for one
    codes: list[float]  # numbers that do
    respellings: dict[str, str]  # that make a plain number of a cell such as $1,200

    @classmethod
    def of(cls, binned: Measurement, stored: pd.Series, bins: np.ndarray) -> "_Ranges":
        blanks = stored[bins == GAP].dropna().unique().tolist()
        texts = [cell for cell in blanks if isinstance(cell, str)]
        if binned.is_date:
            return cls(binned, sorted({form for text in texts for form in _trimmed(text)}), [], {})
        gaps = {form for text in texts if np.isnan(parse_number(text)) for form in _trimmed(text)}
        if stored.dtype.kind == "f" or (parse_numbers(stored.drop_duplicates()) % 1 != 0).any():  # not all integers
            gaps.update(_NAN)
        codes = parse_numbers([*binned.codes, *blanks]).dropna().unique().tolist()
        return cls(binned, sorted(gaps), codes, _respellings(binned, stored, bins))

    def condition(self, column: Any, allowed: np.ndarray, types_dates: bool) -> Any:
        low, high = self.binned.ends(allowed)
        value = self._value(column)
        if not allowed[GAP + 1 :].any():
            return value.is_(exp.null()) if allowed[GAP] else exp.false()
        ends = [(compare, end) for compare, end in ((exp.GTE, low), (exp.LT, high)) if end]
        limits = [self._limit(compare, value.copy(), end, types_dates) for compare, end in ends]
        within = exp.and_(*limits) if limits else exp.not_(value.is_(exp.null()))
        return exp.or_(within, value.is_(exp.null())) if allowed[GAP] else within

    def _value(self, column: Any) -> Any:
        """Numbers are compared as doubles, as the model holds them, whether they are stored as text or as floats."""
        value = _as_text(column) if self.respellings else column.copy()
        for old, new in self.respellings.items():
            value = exp.func("REPLACE", value, exp.Literal.string(old), exp.Literal.string(new))
        if not self.binned.is_date:
            value = exp.cast(value, "DOUBLE")
        for code in self.codes:
            value = exp.Nullif(this=value, expression=_number(group_name(code)))
        return exp.case().when(_is_among(column, self.gaps), exp.null()).else_(value) if self.gaps else value

    def _limit(self, compare: Any, value: Any, end: str, types_dates: bool) -> Any:
        if not self.binned.is_date:
            return compare(this=value, expression=_number(end))
        if not types_dates:
            return compare(this=value, expression=exp.Literal.string(end))
        if ":" not in end:
            return compare(this=exp.cast(value, "DATE"), expression=exp.DateStrToDate(this=exp.Literal.string(end)))
        kind = "TIMESTAMPTZ" if end.endswith(UTC) else "TIMESTAMP"
        moment = exp.TimeStrToTime(this=exp.Literal.string(str(pd.Timestamp(end))))
        if end.endswith(UTC):
            moment.set("zone", exp.Literal.string("UTC"))
        return compare(this=exp.cast(value, kind), expression=exp.cast(moment, kind))


@dataclass(frozen=True)
class Spellings:
    """A column of categories."""

    by_bin: list[list[str]]
    must_be_text: bool  # some values are one and the same otherwise, as 1.1 and 1.10 are

    @classmethod
    def of(cls, binned: Categories, stored: pd.Series, bins: np.ndarray) -> "Spellings":
        """The file's own come first, then the model's names, and then what a database may make of either."""
        pairs = pd.DataFrame({"bin": bins, "cell": stored.array}).dropna().drop_duplicates().to_numpy(object)
        cells = [(own, cell if isinstance(cell, str) else group_name(cell)) for own, cell in pairs]
        owners = {form: own for own, cell in cells for form in _trimmed(cell)}
        filled = {cell.strip() for own, cell in cells if own != GAP}
        owners = {name: own for own, name in enumerate(binned.values, OTHER + 1)} | owners
        typed = _as_typed(filled, set(owners))
        by_folded = {folded(spelling): own for spelling, own in owners.items()}
        must_be_text = False
        for spelling, forms in typed.items():
            own = owners.get(spelling, GAP)
            for form in forms:
                if by_folded.setdefault(folded(form), own) == own:
                    owners[form] = own
                else:
                    must_be_text = True
        by_bin = [sorted(each for each, own in owners.items() if own == one) for one in range(binned.n_bins)]
        return cls(by_bin, must_be_text)

    def condition(self, column: Any, allowed: np.ndarray, types_dates: bool) -> Any:
        """A value that the model never saw is in no list, and so goes with the rare ones."""
        spellings = [spelling for each in np.flatnonzero(allowed != allowed[OTHER]) for spelling in self.by_bin[each]]
        is_listed = _is_among(column, spellings) if spellings else None
        is_null = column.is_(exp.null())
        if allowed[OTHER]:
            passes = exp.not_(is_listed or is_null)
            return exp.or_(passes, is_null) if allowed[GAP] else passes
        return exp.or_(is_listed, is_null) if allowed[GAP] else is_listed or exp.false()


SqlColumn: TypeAlias = _Ranges | Spellings


def sql_column(binned: Binned, stored: pd.Series, bins: np.ndarray) -> SqlColumn:
    """`stored` holds the file's own cell for each of these `bins`."""
    return _Ranges.of(binned, stored, bins) if isinstance(binned, Measurement) else Spellings.of(binned, stored, bins)


def _as_text(column: Any) -> Any:
    return exp.cast(column, "VARCHAR(4000)")


def _is_among(column: Any, texts: list[str]) -> Any:
    """No query can hold a zero byte."""
    return exp.Trim(this=_as_text(column)).isin(*(exp.Literal.string(text.replace("\0", "")) for text in texts))


def _number(spelled: str) -> Any:
    return exp.Literal.number(f"{float(spelled):.16e}" if len(spelled) > _EXACT_DIGITS else spelled)


def _trimmed(cell: str) -> set[str]:
    """What may be left of a cell once it is loaded, with any kind of line break, and trimmed by SQL."""
    forms = (cell.strip(" "), cell.strip(_WIDE_SPACES), cell.strip())
    return {form.replace("\n", line_break) for form in forms for line_break in ("\n", "\r\n", "\r")}


def _respellings(binned: Measurement, stored: pd.Series, bins: np.ndarray) -> dict[str, str]:
    """Signs and grouping go. A comma groups thousands or is the decimal mark, whichever fills the model's bins.

    A point always stays, since a database that has parsed the column spells its fractions with one.
    """
    cells = pd.DataFrame({"cell": stored.array, "bin": bins})[bins != GAP].drop_duplicates()
    texts = cells["cell"].map(str).astype(object)
    odd = set("".join(texts.str.strip(" "))) - _IN_A_NUMBER
    options = [{each: {",": comma, "−": "-"}.get(each, "") for each in sorted(odd)} for comma in ("", ".")]

    def n_right(respellings: dict[str, str]) -> int:
        return (binned.bins(parse_numbers(texts.str.translate(str.maketrans(respellings)))) == cells["bin"]).sum()

    # Where that is not enough, as for a loss in brackets, an error from the database is better than a wrong number.
    return next((each for each in options if odd and n_right(each) == len(cells)), {})


def _as_typed(filled: set[str], spellings: set[str]) -> dict[str, tuple[str, ...]]:
    """If a database may load the filled cells as something other than text: what each spelling then casts to."""
    if all(folded(cell) in _TRUTHS for cell in filled):
        return {each: _TRUTHS[folded(each)] for each in sorted(spellings) if folded(each) in _TRUTHS}
    if all(map(_NUMBER.fullmatch, filled)):
        numbers = {each: Decimal(each) for each in sorted(spellings) if _NUMBER.fullmatch(each)}
        decimals = max(len(f"{number:f}".partition(".")[2]) for number in numbers.values())
        return {each: _number_as_typed(number, decimals) for each, number in numbers.items()} | {"nan": _NAN}
    if all(map(_DATE_OR_TIME.fullmatch, filled)):
        return {each: _moment_as_typed(each) for each in sorted(spellings) if _DATE_OR_TIME.fullmatch(each)}
    return {}


def _moment_as_typed(spelling: str) -> tuple[str, ...]:
    """With the fewest decimals of a second, and with six. A date may become its midnight."""
    missing = {0: " 00:00:00", 1: ":00"}.get(spelling.count(":"), "")
    whole, _, fraction = (spelling.replace("T", " ") + missing).partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip("."), f"{whole}.{fraction:0<6}"


def _number_as_typed(number: Decimal, decimals: int) -> tuple[str, ...]:
    """As an integer or a plain fraction, as a DECIMAL with so many places, and as a float in DuckDB and in SQLite."""
    plain = str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")
    double = float(number)
    floats = [repr(double)]
    if number != int(number):  # the digits of a FLOAT, and those that SQLite's releases print
        floats += [
            f"{double:.15g}",
            f"{double:.17g}",
            *[str(np.float32(double))] * (float(np.float32(double)) == double),
        ]
    return plain, f"{number:.{decimals}f}", *floats, *(re.sub(r"^(-?\d)e", r"\1.0e", each) for each in floats)
