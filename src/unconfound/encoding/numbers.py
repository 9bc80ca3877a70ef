"""A table or matrix as plain numbers, or the cell that is not one."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.dataset import MISSING_SPELLINGS
from unconfound.errors import InputError
from unconfound.matrices import Matrix, pieces

LARGEST_VALUE = 1e100  # squares and their sums stay finite


def as_numbers(view: Any, name: str, *, allow_missing: bool) -> Matrix:
    matrix = _frame_as_numbers(view, name) if isinstance(view, pd.DataFrame) else view
    if matrix.dtype.kind == "f" and (cell := _first_bad_cell(matrix, allow_missing)):
        row, column = cell
        value = float(matrix[row, column])
        if isinstance(view, pd.DataFrame):
            place = f"row {view.index[row]}, column {str(view.columns[column])!r}"
        else:
            place = f"row {row}, column {column} (counting from 0)"
        if np.isnan(value):
            problem = "a missing value (NaN), which this method cannot take. Fill it in, drop its row, or use Fair-MVC"
        else:
            problem = f"{value}. Replace it with a finite number of a size below {LARGEST_VALUE:g}"
        raise InputError(f"In {name}, {place} holds {problem}.")
    return matrix


def _frame_as_numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(np.result_type(np.float32, *set(frame.dtypes)))
    return np.column_stack([_column_as_numbers(column, name) for _, column in frame.items()])


def _column_as_numbers(column: pd.Series, name: str) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        cells = column.astype(object)
        missing = cells.isna() | cells.astype(str).str.strip().str.lower().isin(MISSING_SPELLINGS)
        column = pd.to_numeric(cells.mask(missing), errors="coerce")
        stray = (column.isna() | (column.dtype.kind == "c")) & ~missing
        if stray.any():
            row = stray.to_numpy().argmax()
            raise InputError(
                f"In {name}, row {cells.index[row]}, column {str(cells.name)!r} holds {str(cells.iloc[row])[:60]!r}, "
                "which is not a number. Fix the cell, or leave the column out (--drop, or --id if it names the rows)."
            )
    return column.to_numpy(np.float64, na_value=np.nan)


def _first_bad_cell(matrix: Matrix, allow_missing: bool) -> tuple[int, int] | None:
    largest = min(LARGEST_VALUE, float(np.finfo(matrix.dtype).max))

    def is_bad(values: np.ndarray) -> np.ndarray:
        return np.abs(values) > largest if allow_missing else ~(np.abs(values) <= largest)

    if sparse.issparse(matrix):
        stored: Any = matrix
        for position in np.flatnonzero(is_bad(stored.data))[:1]:
            return int(np.searchsorted(stored.indptr, position, "right")) - 1, int(stored.indices[position])
        return None
    for run in pieces(*matrix.shape):
        if (bad := is_bad(matrix[run])).any():
            row, column = np.argwhere(bad)[0]
            return run.start + int(row), int(column)
    return None
