"""Numbers from cells of any type. `pandas.to_numeric` is not used, since it crashes on a hash like 12e3104049863b."""

from typing import Any

import numpy as np
import pandas as pd


def parse_number(cell: Any) -> float:
    """The number that the cell is or plainly spells, and otherwise NaN."""
    if isinstance(cell, str) and ("_" in cell or not cell.isascii()):  # Python alone would read 1_2 as 12
        return np.nan
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def parse_numbers(cells: Any) -> pd.Series:
    """Each cell of a column or a list as a float64, with NaN where it is no number. A Series keeps its index."""
    column = cells if isinstance(cells, pd.Series) else pd.Series(cells, dtype=object)
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
    else:
        values = np.fromiter(map(parse_number, column.to_numpy(object)), np.float64, len(column))
    return pd.Series(values, column.index, name=column.name)
