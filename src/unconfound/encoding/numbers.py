"""Numbers and dates: checked, scaled, and kept from ruling the distances by their tails."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import ONLY_VIEW, NamedMatrix
from unconfound.data.matrices import Matrix, chunks, dense
from unconfound.encoding import cells
from unconfound.encoding.scaling import column_moments, share_a_unit, wild_cells, without
from unconfound.encoding.sentinels import require_no_codes
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn

LARGEST_VALUE = 1e100  # squares and their sums stay finite
_HEAVY_KURTOSIS = 10  # a Gaussian has 3, and an exponential 9
_TAIL_UNIT = 2  # median deviations, within which a heavy-tailed column stays nearly linear
_LARGEST_SINH_ARGUMENT = 200  # keeps an inverted tail below LARGEST_VALUE
_KNEE = 3.0  # standard deviations, beyond which a table's values grow only logarithmically


@dataclass(frozen=True)
class Plain:
    """A matrix as it comes, or with each column standardised."""

    width: int
    centres: np.ndarray | None = None
    spreads: np.ndarray | None = None

    @classmethod
    def fit(cls, data: NamedMatrix, scale: str) -> tuple["Plain", Matrix]:
        """The encoder, and the data under it."""
        matrix = data.flattened()
        if scale != "columns":
            return cls(matrix.shape[1]), matrix
        plain = cls.standardising(without(matrix, wild_cells(matrix)) if isinstance(matrix, np.ndarray) else matrix)
        return plain, plain.scaled(matrix)

    @classmethod
    def standardising(cls, matrix: Matrix) -> "Plain":
        centres, spreads = column_moments(matrix)
        shift = None if sparse.issparse(matrix) else centres  # centring would fill in the zeros
        return cls(matrix.shape[1], shift, np.where(spreads > 0, spreads, 1.0))

    def transform(self, data: NamedMatrix, where: str) -> Matrix:
        return self.scaled(data.flattened())

    def scaled(self, matrix: Matrix) -> Matrix:
        if self.spreads is None:
            return matrix
        if self.centres is not None:
            return (dense(matrix) - self.centres) / self.spreads
        return matrix @ sparse.diags_array(1 / self.spreads)

    def invert(self, matrix: np.ndarray) -> np.ndarray:
        if self.spreads is None:
            return matrix
        shift = 0 if self.centres is None else self.centres
        return matrix * self.spreads + shift


@dataclass(frozen=True)
class Numbers:
    """All the numeric and date columns of a table."""

    columns: list[str]
    dates: list[list[Any]]  # pairs of a column's name and whether its day comes first
    scaling: Plain
    medians: np.ndarray | None = None
    tail_units: np.ndarray | None = None  # 0 where a column's tail is left alone

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        parsed: Mapping[str, cells.Column],
        dates: dict[str, bool | None],
        scale: str,
        where: str,
        vouched_for: Collection[str] = (),
    ) -> tuple["Numbers", np.ndarray]:
        """The block, and the frame's values for `encode`. `parsed` holds its columns, with what is known of them."""
        columns = list(frame)
        date_orders = [list(pair) for pair in dates.items()]
        matrix = _as_matrix(frame, parsed, dates, where)
        require_no_codes(matrix, columns, {*vouched_for, *dates})
        unscaled = cls(columns, date_orders, Plain(len(columns)))
        if scale == "none":
            return unscaled, matrix

        is_wild = wild_cells(matrix)
        tame = without(matrix, is_wild)
        centres, spreads = column_moments(tame)
        these = f"the {counted(len(columns), 'numeric column')}" + f" of {where}" * (where != ONLY_VIEW)
        if scale == "auto" and not dates and share_a_unit(columns, spreads):
            notice(f"Scale: {these} seem to share a unit, and keep their relative scale (--scale columns overrides).")
            return unscaled, matrix

        notice(f"Scale: each of {these} is standardised (--scale none keeps their relative scale).")
        medians, tail_units = _heavy_tails(tame, centres, spreads)
        if tail_units.any():
            notice(f"Heavy tails are compressed in {listing(np.array(columns)[tail_units > 0])}.")
        compressed = _compress_tails(matrix, medians, tail_units)
        scaling = Plain.standardising(without(compressed, is_wild))
        if is_wild.any():
            places = [f"row {frame.index[row]}, column {columns[column]}" for row, column in np.argwhere(is_wild)]
            warn(
                f"These cells lie far outside their columns, and do not count in their scale: {listing(places)}.",
                DataWarning,
            )
        return cls(columns, date_orders, scaling, medians, tail_units), compressed

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> list[str]:
        return self.columns

    def weighted(self, weights: Mapping[str, float]) -> "Numbers":
        """With the variance of each standardised column multiplied by its weight."""
        if self.scaling.spreads is None:
            return self
        factors = np.sqrt([weights.get(name, 1.0) for name in self.columns])
        return replace(self, scaling=replace(self.scaling, spreads=self.scaling.spreads / factors))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The values from `fit` as columns are compared: if they are standardised, with no wild cell."""
        return values if self.tail_units is None else self.scaling.scaled(values).clip(-_KNEE, _KNEE)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The features, from values whose tails are compressed."""
        return values if self.tail_units is None else _soft_clip(self.scaling.scaled(values))

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        matrix = _as_matrix(frame[self.columns], {}, dict(self.dates), where)
        if self.tail_units is None or self.medians is None:
            return matrix
        return self.encode(_compress_tails(matrix, self.medians, self.tail_units))

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        if self.tail_units is not None and self.medians is not None:
            matrix = self.scaling.invert(_undo_soft_clip(matrix))
            heavy = self.tail_units > 0
            compressed = matrix[:, heavy].clip(-_LARGEST_SINH_ARGUMENT, _LARGEST_SINH_ARGUMENT)
            matrix[:, heavy] = np.sinh(compressed) * self.tail_units[heavy] + self.medians[heavy]
        frame = pd.DataFrame(matrix, columns=self.columns)
        dates = {name: cells.from_days(frame[name].to_numpy()) for name, _ in self.dates}
        return frame.assign(**dates)


def _as_matrix(
    frame: pd.DataFrame, parsed: Mapping[str, cells.Column], dates: Mapping[str, bool | None], where: str
) -> np.ndarray:
    """The values in their own units, with dates in days. Columns that are not in `parsed` are read afresh."""
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes)
    if is_numeric and not dates:
        matrix = frame.to_numpy(np.result_type(np.float32, *set(frame.dtypes)))
    else:
        vectors = []
        for name in frame:
            column = parsed.get(name) or cells.Column(frame[name])
            vectors.append(column.days(dates[name]) if name in dates else column.floats())
        matrix = np.column_stack(vectors)
    require_finite(matrix, where, allow_missing=True, index=frame.index, columns=list(frame))
    return matrix


def _heavy_tails(matrix: np.ndarray, centres: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median and a robust unit of each heavy-tailed column. Both are 0 for the other columns."""
    medians = np.zeros(len(centres))
    units = np.zeros(len(centres))
    for position in np.flatnonzero(spreads):
        column = matrix[:, position]
        values = column[~np.isnan(column)]
        kurtosis = np.mean(((values - centres[position]) / spreads[position]) ** 4)
        if kurtosis > _HEAVY_KURTOSIS:
            medians[position] = np.median(values)
            deviations = np.abs(values - medians[position])
            units[position] = _TAIL_UNIT * np.median(deviations[deviations > 0])
    return medians, units


def _compress_tails(matrix: np.ndarray, medians: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A copy with the heavy-tailed columns under arcsinh, which is a logarithm that takes either sign."""
    compressed = matrix.astype(np.float64)
    heavy = units > 0
    compressed[:, heavy] = np.arcsinh((compressed[:, heavy] - medians[heavy]) / units[heavy])
    return compressed


def _soft_clip(scores: np.ndarray) -> np.ndarray:
    inner = scores.clip(-_KNEE, _KNEE)
    return inner + np.sign(scores) * np.log1p(np.abs(scores - inner))


def _undo_soft_clip(clipped: np.ndarray) -> np.ndarray:
    inner = clipped.clip(-_KNEE, _KNEE)
    return inner + np.sign(clipped) * np.expm1(np.abs(clipped - inner))


def require_finite(matrix: Matrix, where: str, *, allow_missing: bool, index: Any = None, columns: Any = None) -> None:
    """Refuse the first cell that is infinite, too large or, unless that is allowed, missing."""
    if matrix.dtype.kind != "f":
        return
    cell = _first_bad_cell(matrix, allow_missing)
    if cell is None:
        return
    row, column = cell
    if index is None:
        place = f"row {row}, column {column} (counting from 0)"
    else:
        name = column if columns is None else columns[column]
        place = f"row {index[row]}, column {str(name)!r}"
    value = float(matrix[row, column])
    if np.isnan(value):
        problem = "a missing value (NaN), which cannot be taken here. Fill it in, or give plain numbers as a DataFrame"
    else:
        problem = f"{value}. Replace it with a finite number of a size below {LARGEST_VALUE:g}"
    raise InputError(f"In {where}, {place} holds {problem}.")


def _first_bad_cell(matrix: Matrix, allow_missing: bool) -> tuple[int, int] | None:
    largest = min(LARGEST_VALUE, float(np.finfo(matrix.dtype).max))

    def is_bad(values: np.ndarray) -> np.ndarray:
        # NaN fails every comparison, so only the second form catches it.
        return np.abs(values) > largest if allow_missing else ~(np.abs(values) <= largest)

    if not isinstance(matrix, np.ndarray):
        for run in chunks(matrix.nnz, 1, narrowest=1):
            bad = np.flatnonzero(is_bad(matrix.data[run]))
            if len(bad):
                position = run.start + bad[0]
                row = np.searchsorted(matrix.indptr, position, "right") - 1
                return int(row), int(matrix.indices[position])
        return None
    for run in chunks(*matrix.shape):
        bad = is_bad(matrix[run])
        if bad.any():
            row, column = np.argwhere(bad)[0]
            return run.start + int(row), int(column)
    return None
