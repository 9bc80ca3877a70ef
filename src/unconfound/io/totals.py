"""Rows of totals and averages. One goes only if it says what it is, and the numbers bear that out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unconfound.errors import DataWarning, counted, listing
from unconfound.findings import notice, warn
from unconfound.io.table import Table

_TOTAL = r"(?:grand )?(?:totals?|sum):?"
_SUBTOTAL = r"(?:.* )?(?:sub-?|sub |grand )totals?(?:[ :].*)?"
_MEAN = r"(?:mean|average|avg):?"
_ANY_SUMMARY = rf"(?:{_SUBTOTAL}|(?:.* )?totals?:?|totals?[ :].*|sum:?|summe|gesamt|totale|{_MEAN})"
_TOLERANCE = 1e-3  # relative, for the rounding of the cells
_FEWEST_ROWS_SUMMED = 2  # other than zeros; a number that equals one above it proves nothing


def without_totals(table: Table, *, is_first: bool, is_last: bool) -> Table:
    """The flags say whether these rows start and end the file."""
    frame = table.frame
    labels = _labels(frame)
    if labels.empty:
        return table
    numbers = frame.select_dtypes("number")
    is_summary = _adds_up(numbers.to_numpy(float), labels)
    if 2 * is_summary.sum() < len(labels):  # the word is a value like any other, and a few add up by chance
        is_summary[:] = False
    elif not is_first:  # the first may sum rows of the part before, but is worded as the others are
        words = labels.str.lower().str.extract("(total|sum|gesamt)")[0]
        is_summary[0] |= words.iloc[0] in set(words[is_summary].dropna())
    if is_last and labels.index[-1] == len(frame) - 1:
        is_summary[-1] |= _ends_in_totals(numbers, labels, is_whole=is_first)

    doubtful = labels[~is_summary & labels.str.fullmatch(_SUBTOTAL, case=False).to_numpy(bool)]
    if len(doubtful):
        warn(
            f"Rows called {listing(doubtful.unique(), 3)} do not add up, and are read as data. Delete any totals.",
            DataWarning,
        )
    skipped = labels[is_summary]
    if skipped.empty:
        return table
    if list(skipped.index) == [len(frame) - 1]:
        notice("Skipped the last row, which holds totals.")
    else:
        notice(f"Skipped {counted(len(skipped), 'row')} of totals: {listing(skipped.unique(), 3)}.")
    stored = None if table.stored is None else table.stored.drop(index=skipped.index)
    return replace(table, frame=frame.drop(index=skipped.index).reset_index(drop=True), stored=stored)


def _labels(frame: pd.DataFrame) -> pd.Series:
    """The first cell of each row that sounds like a summary, by the row's position."""
    found: dict[int, str] = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and pd.api.types.infer_dtype(frame[name]) == "string":
            cells = frame[name]
            matches = cells[cells.str.fullmatch(_ANY_SUMMARY, case=False, na=False)]
            found = matches.to_dict() | found
    return pd.Series(found, dtype=object).sort_index()


def _adds_up(values: np.ndarray, labels: pd.Series) -> np.ndarray:
    """Whether half of a labelled row's numbers sum up the rows since the last such row, those above, or all."""
    rows = labels.index.to_numpy()
    stated = values[rows]
    is_known = np.isfinite(values)
    is_known[rows] = False
    is_mean = labels.str.fullmatch(_MEAN, case=False).to_numpy(bool)[:, None]
    n_telling = (np.isfinite(stated) & (stated != 0)).sum(1)
    adds_up = np.zeros(len(rows), bool)
    summed = (np.where(is_known, values, 0), is_known, is_known & (values != 0))
    for sums, counts, n_terms in zip(*(_sums(each, rows) for each in summed), strict=True):
        expected = np.where(is_mean, sums / np.maximum(counts, 1), sums)
        agrees = (
            np.isclose(stated, expected, rtol=_TOLERANCE, atol=0) & (stated != 0) & (n_terms >= _FEWEST_ROWS_SUMMED)
        )
        adds_up |= agrees.any(1) & (2 * agrees.sum(1) >= n_telling)
    return adds_up


def _sums(values: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    running = values.cumsum(0)
    above = running[rows]
    return [np.diff(above, axis=0, prepend=0), above, running[-1:]]


def _ends_in_totals(numbers: pd.DataFrame, labels: pd.Series, *, is_whole: bool) -> bool:
    """Whether the last row alone is called Total, and sums a column. In a file's last part, it may exceed the sum."""
    if not labels.str.fullmatch(_TOTAL, case=False).iloc[-1] or (labels == labels.iloc[-1]).sum() > 1:
        return False
    above = numbers.iloc[:-1]
    is_sum = (above.sum() / numbers.iloc[-1]).between(int(is_whole) - _TOLERANCE, 1 + _TOLERANCE)
    return bool((is_sum & ((above.abs() > 0).sum() >= _FEWEST_ROWS_SUMMED)).any())
