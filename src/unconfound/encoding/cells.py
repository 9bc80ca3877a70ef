"""One column's cells read as text, numbers or dates, and the judgement of which they are."""

import re
from typing import Literal, NoReturn

import numpy as np
import pandas as pd

from unconfound.data.dataset import IMAGE_ENDINGS, MISSING_SPELLINGS
from unconfound.errors import InputError

Kind = Literal["number", "date", "category", "text", "image", "identifier", "empty"]

LONGEST_CELL = 100_000
_FEW_VALUES = 12
_WORDS_IN_FREE_TEXT = 4
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})"
_DATE = (
    rf"(?i)(?:\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}|\d{{4}}-[01]\d|{_DAY_AND_MONTH}"
    rf"|\d{{1,2}}\.?[ -]{_MONTH},?[ -]\d{{2,4}}"
    rf"|{_MONTH} (?:\d{{1,2}}(?:st|nd|rd|th)?,? )?\d{{4}})(?:,?[ T]\d{{1,2}}:\d\d.*)?"
)
_NUMBER_WITH_A_UNIT = r"[+-]?[\d.,]*\d ?[A-Za-zµ°/²³]{1,6}|[A-Z]{3} [+-]?[\d.,]*\d"
_EPOCH, _DAY = pd.Timestamp(0, tz="UTC"), pd.Timedelta(days=1)


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with None for whatever is missing."""
    text = column.astype(object).astype(str).str.strip().astype(object)
    return text.where(column.notna().to_numpy() & ~text.str.lower().isin(MISSING_SPELLINGS), None)


def as_floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    text = as_text(column)
    numbers = pd.to_numeric(text, errors="coerce")
    _require_all(text, numbers, "a number")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def as_days(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Days since 1970."""
    if column.dtype.kind == "M":
        moments = pd.to_datetime(column, utc=True)
    else:
        text = as_text(column)
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us").copy()
        if (others := (moments.isna() & text.notna()).to_numpy()).any():
            rest = text[others]
            if day_first is None:
                day_first = is_day_first(rest, None)
            spelled = rest.where(rest.str.fullmatch(_DATE))
            parsed = pd.to_datetime(spelled, format="mixed", dayfirst=bool(day_first), errors="coerce", utc=True)
            moments[others] = parsed.dt.as_unit("us").array
        _require_all(text, moments, "a date")
    return ((moments - _EPOCH.as_unit("s")) / _DAY).to_numpy(np.float64, na_value=np.nan)


def from_days(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((days * 86_400).clip(-6e10, 2e11).round().astype("int64").astype("datetime64[s]"))


def is_day_first(column: pd.Series, given: str | None) -> bool | None:
    """Whether 01/02/2024 is in February. None if the column has no such date."""
    text = as_text(column).dropna()
    parts = text.astype("string").str.extract(f"^{_DAY_AND_MONTH}").dropna().astype(int)
    day_first, month_first = (parts[0] > 12).any(), (parts[1] > 12).any()
    if given is not None and not (month_first if given == "day-first" else day_first):
        return given == "day-first"
    if parts.empty:
        return None
    if given is None and day_first != month_first:
        return bool(day_first)
    example = text[text.str.match(_DAY_AND_MONTH)].iloc[0]
    remedy = "Write them as 2024-12-31, or fit with --dates day-first or month-first (Inputs(dates=…) in Python)."
    if day_first or month_first:
        remedy = "Its dates disagree with each other or with --dates. Write them as 2024-12-31."
    raise InputError(
        f"Column {str(column.name)!r} holds dates such as {example!r}, with the day or the month first. {remedy}"
    )


def kind_of(column: pd.Series) -> Kind:
    """What most of a column is. A cell that disagrees is an error later, never a reason for another kind."""
    if column.isna().all():
        return "empty"
    if column.dtype.kind in "iuf":
        return "identifier" if _only_numbers_rows(column) else "number"
    if column.dtype.kind == "M":
        return "date"
    if column.dtype.kind == "b":
        return "category"
    text = as_text(column).dropna()
    if text.empty:
        return "empty"
    require_short(text)
    sample, n_values = text.iloc[:: max(1, len(text) // 5_000)], text.nunique()
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_declared and (numbers := pd.to_numeric(sample, errors="coerce")).notna().mean() > 0.5:
        return "identifier" if len(numbers) == len(column) and _only_numbers_rows(numbers) else "number"
    if not is_declared and sample.str.fullmatch(_DATE).mean() > 0.5:
        return "date"
    if sample.str.lower().str.endswith(IMAGE_ENDINGS).mean() > 0.5:
        return "image"
    if n_values <= _FEW_VALUES:
        return "category"
    if not is_declared and not _has_id_name(column) and sample.str.fullmatch(_NUMBER_WITH_A_UNIT).mean() > 0.9:
        _refuse(text, 0, "a plain number")
    # Scripts without spaces show as long cells that are mostly not ASCII.
    words = sample.str.split().str.len() + sample.str.count(r"[\u0e00-\u0e7f\u3040-\u9fff]") / 2
    if words.mean() >= _WORDS_IN_FREE_TEXT and n_values > 0.1 * len(text):
        return "text"
    return "identifier" if n_values > 0.9 * len(text) else "category"


def require_short(text: pd.Series) -> None:
    if (too_long := (text.str.len() > LONGEST_CELL).to_numpy()).any():
        raise InputError(
            f"Row {text.index[too_long.argmax()]}, column {str(text.name)!r} holds more than {LONGEST_CELL:,} "
            "characters. Shorten it, or look for a quote that is not closed."
        )


def _has_id_name(column: pd.Series) -> bool:
    return re.search(r"(^|[\W_])(id|ID|Id)$|[a-z]I[dD]$", str(column.name)) is not None


def _only_numbers_rows(column: pd.Series) -> bool:
    if len(column) <= _FEW_VALUES or column.hasnans:
        return False
    if _has_id_name(column):
        return column.nunique() > 0.9 * len(column) and bool((column % 1 == 0).all())
    return column.iloc[0] in (0, 1) and bool((np.diff(column.to_numpy(float)) == 1).all())


def _require_all(text: pd.Series, parsed: pd.Series, expected: str) -> None:
    if (stray := (parsed.isna() & text.notna()).to_numpy()).any():
        _refuse(text, int(stray.argmax()), expected)


def _refuse(text: pd.Series, position: int, expected: str) -> NoReturn:
    name = str(text.name)
    raise InputError(
        f"In row {text.index[position]}, column {name!r} holds {text.iloc[position][:60]!r}, which is not {expected}. "
        f"Fix or blank the cell, or fit with the column as categories (--categorical {name}) or without it (--drop)."
    )
