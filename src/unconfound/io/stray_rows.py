"""Rows among the data that are not data: empty ones, drawn lines, and the header again."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unconfound.errors import InputError, counted, listing
from unconfound.findings import notice
from unconfound.io.decimals import is_number
from unconfound.io.dialect import RULE

_BYTE_ORDER_MARK = "\ufeff"  # which each of several joined files may have started with


def find(columns: list[pa.ChunkedArray], header: list[list[str]], path: Path) -> np.ndarray:
    """Whether each row is one. The user is told of them."""
    is_stray = _throughout(columns, lambda cells: pc.match_substring_regex(cells, f"^({RULE})?$"))
    if is_stray.any():
        is_empty = _throughout(columns, lambda cells: pc.equal(cells, ""))
        if n_rules := int((is_stray & ~is_empty).sum()):
            notice(f"Skipped {counted(n_rules, 'line')} drawn across the table.")
    is_header = np.zeros_like(is_stray)
    for names in header:
        is_header |= _repeats_of(names, columns, path)
    if is_header.any():
        notice(f"Skipped {counted(int(is_header.sum()), 'line')} where the header is repeated.")
    return is_stray | is_header


def without(is_stray: np.ndarray, columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    if not is_stray.any():
        return columns
    is_data = pa.array(~is_stray)
    return [column.filter(is_data) for column in columns]


def _repeats_of(names: list[str], columns: list[pa.ChunkedArray], path: Path) -> np.ndarray:
    is_repeat = np.zeros(len(columns[0]), bool)
    # A row may match one heading, or headings that are numbers, by chance.
    if len(names) == 1 or all(is_number(name) for name in names if name):
        return is_repeat
    spellings = pa.array([*names, *(_BYTE_ORDER_MARK + name for name in names), f'{_BYTE_ORDER_MARK}"{names[0]}"'])
    is_candidate = _throughout(columns, lambda cells: pc.is_in(cells, spellings))
    for row in np.flatnonzero(is_candidate):
        cells = [column[row].as_py() for column in columns]
        cells[0] = cells[0].removeprefix(_BYTE_ORDER_MARK).strip('"')
        is_repeat[row] = cells == names
        if cells != names and all(names) and sorted(cells) == sorted(names):
            raise InputError(
                f"The header of {path} comes again with its columns in another order: {listing(cells)}. "
                "Give the parts one order, or pass --no-header if the first line is data."
            )
    return is_repeat


def _throughout(columns: list[pa.ChunkedArray], test: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> np.ndarray:
    """The rows in which every cell passes."""
    passes = np.ones(len(columns[0]), bool)
    for column in columns:
        if not passes.any():  # usually at once, which spares a wide table
            break
        passes &= test(column).to_numpy(zero_copy_only=False)
    return passes
