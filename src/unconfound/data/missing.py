"""Codes that stand for "missing", turned into gaps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import NamedMatrix
from unconfound.data.groups import folded, group_name
from unconfound.data.numbers import parse_numbers

Codes: TypeAlias = Mapping[str, Sequence[str]]  # by a column's name, or a pattern of names
EVERY_COLUMN = "*"


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """A real name wins, so that a column may have a star or a bracket in it."""
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


def blanked(view: Any, missing: Codes, columns: list[str] | None = None) -> Any:
    """A table or matrix with gaps in place of the codes. `columns` names those of a matrix that has no names."""
    if not missing:
        return view
    if isinstance(view, pd.DataFrame):
        return _blanked_table(view, missing)
    if isinstance(view, NamedMatrix):
        return replace(view, matrix=blanked(view.matrix, missing, view.columns or columns))
    if columns is None or view.shape[1:] != (len(columns),):
        is_code = _are_codes(view, missing.get(EVERY_COLUMN, ()))
    else:
        is_code = _are_codes_by_column(view, missing, columns)
    if not is_code.any():
        return view
    if sparse.issparse(view):
        return sparse.csr_array((np.where(is_code, np.nan, view.data), view.indices, view.indptr), shape=view.shape)
    return np.where(is_code, np.nan, view)


def blanked_column(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """A code matches as text in any letter case, and as a number however it is spelled."""
    if not codes:
        return column
    if column.dtype.kind in "iuf":
        is_code = _are_codes(column.to_numpy(na_value=np.nan, dtype=_float_type(column)), codes)
    else:
        positions, distinct = pd.factorize(column)
        names = pd.Series([folded(group_name(value)) for value in distinct], dtype=object)
        numbers = parse_numbers(names).to_numpy()
        is_named = names.isin([folded(code) for code in codes]).to_numpy() | _are_codes(numbers, codes)
        is_code = np.append(is_named, False)[positions]
    return column.mask(is_code) if is_code.any() else column


def _blanked_table(frame: pd.DataFrame, missing: Codes) -> pd.DataFrame:
    codes = codes_by_name(missing, [str(name) for name in frame])
    columns = [blanked_column(column, codes.get(str(name), ())) for name, column in frame.items()]
    table = pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
    table.attrs = frame.attrs
    return table


def codes_by_name(missing: Codes, names: list[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for pattern, own in missing.items():
        for name in matching(pattern, names):
            codes.setdefault(name, []).extend(own)
    return codes


def _are_codes(values: Any, codes: Sequence[str]) -> np.ndarray:
    """Of a sparse matrix, only the stored values count."""
    values = values.data if sparse.issparse(values) else values
    numbers = parse_numbers(list(codes)).to_numpy(_float_type(values))
    return np.isin(values, numbers)


def _are_codes_by_column(matrix: Any, missing: Codes, columns: list[str]) -> np.ndarray:
    is_code = _are_codes(matrix, ())
    for pattern, codes in missing.items():
        is_meant = np.isin(columns, matching(pattern, columns))
        is_code |= _are_codes(matrix, codes) & (is_meant[matrix.indices] if sparse.issparse(matrix) else is_meant)
    return is_code


def _float_type(values: Any) -> type[np.floating[Any]]:
    """999.9 in single precision is not 999.9 in double."""
    return np.float32 if getattr(values.dtype, "numpy_dtype", values.dtype) == np.float32 else np.float64
