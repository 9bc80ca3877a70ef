"""Rows that hold no evidence: those with no value, and samples with no counts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import Matrix, is_blank


def lacks_values(view: Any) -> np.ndarray:
    """Find the rows of a view, as it was given, in which every cell is missing."""
    if isinstance(view, pd.DataFrame):
        return np.asarray(view.isna().all(axis=1))
    data = NamedMatrix.of(view)
    return for_every_row(is_blank(data.flattened()), data.present, absent=True)


def for_every_row(values: np.ndarray, present: np.ndarray | None, *, absent: Any) -> np.ndarray:
    """Spread values of the rows that have a view over all rows, with `absent` for the others."""
    if present is None:
        return values
    every_row = np.full((len(present), *values.shape[1:]), absent)
    every_row[present] = values
    return every_row


def zeroed(data: NamedMatrix, rows: np.ndarray) -> NamedMatrix:
    """Put zeros in the marked rows, so that an encoder that takes no gaps can pass over them."""
    return replace(data, matrix=with_rows_set(data.matrix, rows if data.present is None else rows[data.present], 0))


def with_rows_set(matrix: Matrix, rows: np.ndarray, value: float) -> Matrix:
    """Set the marked rows to one value, in a copy if there are any."""
    if not rows.any():
        return matrix
    changed = matrix.copy() if isinstance(matrix, np.ndarray) else matrix.tolil()
    changed[np.flatnonzero(rows)] = value
    return changed if isinstance(changed, np.ndarray) else sparse.csr_array(changed)
