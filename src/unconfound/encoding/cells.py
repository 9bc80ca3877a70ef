"""One column's cells read as text, numbers or dates, and the judgement of which they are."""

from contextlib import suppress
from datetime import UTC
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from dateutil import parser

from unconfound.data.dataset import IMAGE_ENDINGS, MISSING_SPELLINGS
from unconfound.data.long_cells import require_short
from unconfound.data.numbers import parse_numbers
from unconfound.encoding import identifiers
from unconfound.encoding.words import UNSPACED
from unconfound.errors import InputError

Kind = Literal["number", "date", "category", "text", "image", "identifier", "person", "file", "empty"]

_SAMPLE_SIZE = 5_000  # evenly spaced cells, by which a long column is judged
FEW_VALUES = 12  # so few distinct values are categories, whatever they look like
_MAJORITY = 0.5
_NEARLY_ALL = 0.9
_WORDS_IN_FREE_TEXT = 4  # on average; names and labels have fewer
_DISTINCT_SHARE_OF_FREE_TEXT = 0.1  # sentences that repeat more are the answers on a form
_CHARACTERS_IN_AN_UNSPACED_WORD = 2
_MONTHS_IN_A_YEAR = 12
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})"
_DATE = (
    rf"(?i)(?:\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}|\d{{4}}-[01]\d|{_DAY_AND_MONTH}"
    rf"|\d{{1,2}}\.?[ -]{_MONTH},?[ -]\d{{2,4}}"
    rf"|{_MONTH} (?:\d{{1,2}}(?:st|nd|rd|th)?,? )?\d{{4}})(?:,?[ T]\d{{1,2}}:\d\d.*)?"
)
_NUMBER_WITH_A_UNIT = r"[+-]?[\d.,]*\d ?[A-Za-zµ°/²³]{1,6}|[A-Z]{3} [+-]?[\d.,]*\d"
_SECONDS_IN_A_DAY = 86_400
_PRINTABLE_SECONDS = (-6e10, 253_402_300_799)  # from 1970: within the years 1 to 9999


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with None for whatever is missing."""
    text = column.astype(object).astype(str).str.strip().astype(object)
    is_known = column.notna().to_numpy() & ~text.str.lower().isin(MISSING_SPELLINGS)
    return text.where(is_known, None)


class Column:
    """A table's column, which keeps what it has parsed, so that judging its kind and encoding it share the work."""

    def __init__(self, values: pd.Series) -> None:
        self.values = values

    @cached_property
    def text(self) -> pd.Series:
        return as_text(self.values)

    @cached_property
    def _numbers(self) -> pd.Series:
        """NaN where a cell is missing or is not a number."""
        return parse_numbers(self.text)

    def floats(self) -> np.ndarray:
        if self.values.dtype.kind in "biuf":
            return self.values.to_numpy(np.float64, na_value=np.nan)
        _require_all(self.text, self._numbers, "a number")
        return self._numbers.to_numpy(np.float64, na_value=np.nan)

    def days(self, day_first: bool | None) -> np.ndarray:
        """Days since 1970."""
        if self.values.dtype.kind == "M":
            moments = pd.to_datetime(self.values, utc=True)
        else:
            moments = _parse_dates(self.text, day_first)
        since_1970 = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(since_1970 / np.timedelta64(1, "D"))

    def kind(self) -> Kind:
        """What most of the column is. A cell that disagrees is an error later, never a reason for another kind."""
        values = self.values
        if values.isna().all():
            return "empty"
        if identifiers.has_bookkeeping_heading(values):
            return "identifier"
        if values.dtype.kind in "iuf":
            return _kind_of_numbers(values)
        if values.dtype.kind == "M":
            return "date"
        if values.dtype.kind == "b":
            return "category"
        return self._kind_of_text()

    def _kind_of_text(self) -> Kind:
        text = self.text.dropna()
        if text.empty:
            return "empty"
        require_short(text)
        sample = text.iloc[:: max(1, len(text) // _SAMPLE_SIZE)]

        # The values of a pandas Categorical stay categories, even if they look like numbers or dates.
        is_declared = isinstance(self.values.dtype, pd.CategoricalDtype)
        if not is_declared:
            numbers = self._numbers_in(sample, is_every_cell=len(sample) == len(text))
            # A marker such as "." may fill most cells, and yet be one of very many values.
            n_numbers = numbers.nunique()
            is_varied = n_numbers > max(FEW_VALUES, _NEARLY_ALL * sample.nunique())
            if numbers.notna().mean() > _MAJORITY or is_varied:
                return _kind_of_numbers(self._numbers)
            if sample.str.fullmatch(_DATE).mean() > _MAJORITY:
                return "date"
        if sample.str.lower().str.endswith(IMAGE_ENDINGS).mean() > _MAJORITY:
            return "image"
        if identifiers.names_people(sample):
            return "person"
        if identifiers.names_files(sample):
            return "file"

        n_distinct = text.nunique()
        if n_distinct <= FEW_VALUES:
            return "category"
        has_id_heading = not is_declared and identifiers.has_id_heading(self.values)
        if not (is_declared or has_id_heading) and sample.str.fullmatch(_NUMBER_WITH_A_UNIT).mean() > _NEARLY_ALL:
            _refuse(text, 0, "a plain number")
        is_wordy = _word_counts(sample).mean() >= _WORDS_IN_FREE_TEXT
        if is_wordy and n_distinct > _DISTINCT_SHARE_OF_FREE_TEXT * len(text):
            return "text"
        return "identifier" if has_id_heading or n_distinct > _NEARLY_ALL * len(text) else "category"

    def _numbers_in(self, sample: pd.Series, *, is_every_cell: bool) -> pd.Series:
        """A long column is not parsed whole until its sample has shown that it holds numbers."""
        if is_every_cell:
            return self._numbers[self.text.notna().to_numpy()]
        return parse_numbers(sample)


def _kind_of_numbers(numbers: pd.Series) -> Kind:
    if identifiers.is_row_number(numbers) or identifiers.is_clock(numbers):
        return "identifier"
    is_tick_box = numbers.hasnans and (numbers.dropna() == 1).all()
    return "category" if is_tick_box or identifiers.are_codes(numbers) else "number"


def from_days(days: np.ndarray) -> pd.DatetimeIndex:
    seconds = (days * _SECONDS_IN_A_DAY).clip(*_PRINTABLE_SECONDS).round()
    return pd.DatetimeIndex(seconds.astype("int64").astype("datetime64[s]"))


def is_day_first(text: pd.Series, given: str | None) -> bool | None:
    """Whether 01/02/2024 is in February, in a column's text. None if it has no such date and no order is given."""
    text = text.dropna()
    parts = text.astype("string").str.extract(f"^{_DAY_AND_MONTH}").dropna().astype(int)
    shows_day_first = (parts[0] > _MONTHS_IN_A_YEAR).any()
    shows_month_first = (parts[1] > _MONTHS_IN_A_YEAR).any()
    if given == "day-first" and not shows_month_first:
        return True
    if given == "month-first" and not shows_day_first:
        return False
    if parts.empty:
        return None
    if given is None and shows_day_first != shows_month_first:
        return bool(shows_day_first)

    example = text[text.str.match(_DAY_AND_MONTH)].iloc[0]
    if shows_day_first or shows_month_first:
        remedy = "Its dates disagree with each other or with --dates. Write them as 2024-12-31."
    else:
        remedy = "Write them as 2024-12-31, or pass --dates day-first or month-first (Inputs(dates=…) in Python)."
    raise InputError(
        f"Column {str(text.name)!r} holds dates such as {example!r}, with the day or the month first. {remedy}"
    )


def _word_counts(text: pd.Series) -> pd.Series:
    return text.str.split().str.len() + text.str.count(f"[{UNSPACED}]") / _CHARACTERS_IN_AN_UNSPACED_WORD


def _parse_dates(text: pd.Series, day_first: bool | None) -> pd.Series:
    """ISO 8601 first, which is quick and unambiguous; then the other spellings, cell by cell."""
    moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us").copy()
    is_left = (moments.isna() & text.notna()).to_numpy()
    if is_left.any():
        rest = text[is_left]
        if day_first is None:
            day_first = is_day_first(rest, None)
        _require_order(rest, day_first)
        date_like = rest.where(rest.str.fullmatch(_DATE))
        parsed = pd.to_datetime(date_like, format="mixed", dayfirst=bool(day_first), errors="coerce", utc=True)
        parsed = parsed.dt.as_unit("us").copy()
        for cell in date_like[parsed.isna()].dropna().unique():  # in nanoseconds, pandas ends with the year 2262
            with suppress(ValueError, OverflowError):
                moment = parser.parse(cell, dayfirst=bool(day_first) and not cell[:4].isdecimal())
                parsed[(date_like == cell).to_numpy()] = pd.Timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))
        moments[is_left] = parsed.array
    _require_all(text, moments, "a date")
    return moments


def _require_order(text: pd.Series, day_first: bool | None) -> None:
    """pandas would swap the day and month of only those cells that need it, and misread the others."""
    parts = text.astype("string").str.extract(f"^{_DAY_AND_MONTH}").astype(float)
    is_swapped = (parts[1 if day_first else 0] > _MONTHS_IN_A_YEAR).to_numpy()
    if is_swapped.any():
        row = is_swapped.argmax()
        expected, other = ("day", "month") if day_first else ("month", "day")
        raise InputError(
            f"In row {text.index[row]}, column {str(text.name)!r} holds {text.iloc[row][:60]!r}, but its dates are "
            f"read with the {expected} first. Pass --dates {other}-first, or write them as 2024-12-31."
        )


def _require_all(text: pd.Series, parsed: pd.Series, expected: str) -> None:
    stray = (parsed.isna() & text.notna()).to_numpy()
    if stray.any():
        _refuse(text, int(stray.argmax()), expected)


def _refuse(text: pd.Series, position: int, expected: str) -> NoReturn:
    name = str(text.name)
    raise InputError(
        f"In row {text.index[position]}, column {name!r} holds {text.iloc[position][:60]!r}, which is not {expected}. "
        f"Fix or blank the cell, or fit with the column as categories (--categorical {name}) or without it (--drop). "
        "--missing names a word that stands for a missing value."
    )
