"""Numbers and dates: checked, scaled, and kept from ruling the distances by their tails."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.matrices import Matrix, dense, pieces
from unconfound.data.records import Vector
from unconfound.encoding import cells
from unconfound.encoding.scaling import column_moments, share_a_unit
from unconfound.errors import InputError, counted, listing, notice

LARGEST_VALUE = 1e100  # squares and their sums stay finite
_HEAVY_KURTOSIS = 10
_KNEE = 3.0  # standard deviations, beyond which a table's values grow only logarithmically


@dataclass(frozen=True)
class Plain:
    """A matrix as it comes, or with each column standardised."""

    width: int
    centres: Vector | None = None
    spreads: Vector | None = None

    @classmethod
    def standardising(cls, matrix: Matrix) -> "Plain":
        centres, spreads = column_moments(matrix)
        shift = None if sparse.issparse(matrix) else centres  # centring would fill in the zeros
        return cls(matrix.shape[1], shift, np.where(spreads > 0, spreads, 1.0))

    def transform(self, matrix: Matrix) -> Matrix:
        if self.spreads is None:
            return matrix
        if self.centres is not None:
            return (dense(matrix) - self.centres) / self.spreads
        return matrix @ sparse.diags_array(1 / self.spreads)

    def invert(self, matrix: np.ndarray) -> np.ndarray:
        return matrix if self.spreads is None else matrix * self.spreads + (0 if self.centres is None else self.centres)


@dataclass(frozen=True)
class Numbers:
    """All the numeric and date columns of a table."""

    columns: list[str]
    dates: list[list[Any]]  # pairs of a column's name and whether its day comes first
    scaling: Plain
    medians: Vector | None = None
    tail_units: Vector | None = None  # 0 where a column's tail is left alone

    @classmethod
    def fit(cls, frame: pd.DataFrame, dates: dict[str, bool | None], scale: str, where: str) -> "Numbers":
        columns = list(frame)
        raw = cls(columns, [list(pair) for pair in dates.items()], Plain(len(columns)))
        if scale == "none":
            return raw
        matrix, these = raw.transform(frame, where), f"the {counted(len(columns), 'numeric column')} of {where}"
        centres, spreads = column_moments(matrix)
        if scale == "auto" and not dates and share_a_unit(columns, spreads):
            notice(f"Scale: {these} seem to share a unit, and keep their relative scale (--scale columns overrides).")
            return raw
        notice(f"Scale: each of {these} is standardised (--scale none keeps their relative scale).")
        medians, units = np.zeros(len(columns)), np.zeros(len(columns))
        for position in np.flatnonzero(spreads):
            values = matrix[:, position][~np.isnan(matrix[:, position])]
            if np.mean(((values - centres[position]) / spreads[position]) ** 4) > _HEAVY_KURTOSIS:
                medians[position] = np.median(values)
                offsets = np.abs(values - medians[position])
                units[position] = 2 * np.median(offsets[offsets > 0])
        if units.any():
            notice(f"Heavy tails are compressed in {listing(np.array(columns)[units > 0])}.")
        softened = replace(raw, medians=medians, tail_units=units)
        return replace(softened, scaling=Plain.standardising(softened._softened(matrix)))

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> list[str]:
        return self.columns

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        frame, dates = frame[self.columns], dict(self.dates)
        if not dates and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes):
            matrix = frame.to_numpy(np.result_type(np.float32, *set(frame.dtypes)))
        else:
            read = [
                cells.as_days(frame[n], dates[n]) if n in dates else cells.as_floats(frame[n]) for n in self.columns
            ]
            matrix = np.column_stack(read)
        require_finite(matrix, where, allow_missing=True, index=frame.index, columns=self.columns)
        if self.tail_units is None:
            return matrix
        scores = self.scaling.transform(self._softened(matrix))
        inner = scores.clip(-_KNEE, _KNEE)
        return inner + np.sign(scores) * np.log1p(np.abs(scores - inner))

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        if self.tail_units is not None and self.medians is not None:
            inner = matrix.clip(-_KNEE, _KNEE)
            matrix = self.scaling.invert(inner + np.sign(matrix) * np.expm1(np.abs(matrix - inner)))
            heavy = self.tail_units > 0
            matrix[:, heavy] = np.sinh(matrix[:, heavy].clip(-200, 200)) * self.tail_units[heavy] + self.medians[heavy]
        frame = pd.DataFrame(matrix, columns=self.columns)
        return frame.assign(**{name: cells.from_days(frame[name].to_numpy()) for name, _ in self.dates})

    def _softened(self, matrix: np.ndarray) -> np.ndarray:
        matrix = matrix.astype(np.float64)
        if self.tail_units is not None and self.medians is not None:
            heavy = self.tail_units > 0
            matrix[:, heavy] = np.arcsinh((matrix[:, heavy] - self.medians[heavy]) / self.tail_units[heavy])
        return matrix


def require_finite(matrix: Matrix, where: str, *, allow_missing: bool, index: Any = None, columns: Any = None) -> None:
    if matrix.dtype.kind != "f" or not (cell := _first_bad_cell(matrix, allow_missing)):
        return
    row, column = cell
    value = float(matrix[row, column])
    place = f"row {row}, column {column} (counting from 0)"
    if index is not None:
        place = f"row {index[row]}, column {str(column if columns is None else columns[column])!r}"
    problem = f"{value}. Replace it with a finite number of a size below {LARGEST_VALUE:g}"
    if np.isnan(value):
        problem = "a missing value (NaN), which cannot be taken here. Fill it in, or give plain numbers as a DataFrame"
    raise InputError(f"In {where}, {place} holds {problem}.")


def _first_bad_cell(matrix: Matrix, allow_missing: bool) -> tuple[int, int] | None:
    largest = min(LARGEST_VALUE, float(np.finfo(matrix.dtype).max))

    def is_bad(values: np.ndarray) -> np.ndarray:
        return np.abs(values) > largest if allow_missing else ~(np.abs(values) <= largest)

    if not isinstance(matrix, np.ndarray):
        for run in pieces(matrix.nnz, 1, narrowest=1):
            for position in run.start + np.flatnonzero(is_bad(matrix.data[run]))[:1]:
                return int(np.searchsorted(matrix.indptr, position, "right")) - 1, int(matrix.indices[position])
        return None
    for run in pieces(*matrix.shape):
        if (bad := is_bad(matrix[run])).any():
            row, column = np.argwhere(bad)[0]
            return run.start + int(row), int(column)
    return None
