"""The encoding of one view: which kind it is, and how new data is matched to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import (
    MOST_CHANNELS,
    ONLY_VIEW,
    UNNAMED_TEXT,
    NamedMatrix,
    checked_matrix,
    repeats,
    require_numeric_columns,
)
from unconfound.data.gene_names import are_genes
from unconfound.data.matrices import Matrix, dense
from unconfound.encoding import assays
from unconfound.encoding.antibodies import Antibodies, are_raw
from unconfound.encoding.cells import Kind
from unconfound.encoding.count_detection import holds_counts
from unconfound.encoding.counts import Counts
from unconfound.encoding.gaps import Filler
from unconfound.encoding.inputs import Inputs, MatrixKind
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Plain, require_finite
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn

_STEPS_TO_A_CHANNEL = 2  # a grid that is more than this many times as wide as it is high is taken for signals


@dataclass(frozen=True)
class Choices:
    """All that the user and the method have to say about the encoding."""

    scale: str
    inputs: Inputs
    kinds: Mapping[str, Kind]
    allow_missing: bool


@dataclass(frozen=True)
class ViewEncoding:
    name: str
    shape: list[int]  # of one row
    columns: list[str] | None
    encoder: TableEncoder | Plain | Counts | Signals | Antibodies
    filler: Filler | None = None  # for a table's gaps, when the method cannot take them

    @classmethod
    def fit(cls, name: str, view: Any, confounder: Confounder, choices: Choices) -> tuple["ViewEncoding", Matrix]:
        """The encoding, and the view under it. Gaps are left as NaN."""
        where = view_in_words(name)
        requested = choices.inputs.matrix
        if isinstance(view, pd.DataFrame):
            frame = with_text_names(view)
            view = _counts_of_table(frame, confounder, choices, where)
            if view is None:
                table, encoded = TableEncoder.fit(frame, choices.kinds, choices.scale, choices.inputs, where)
                return cls(name, [len(table.columns)], table.columns, table), encoded
            requested = "counts"

        data = _as_named_matrix(view)
        shape = list(data.matrix.shape[1:])
        kind = _matrix_kind(name, data, requested, confounder)
        _require_finite(data, where, choices.allow_missing and kind not in ("signals", "counts", "antibodies"))
        encoder: Plain | Counts | Signals | Antibodies
        if kind == "counts":
            encoder, encoded = Counts.fit(data, confounder, where)
        elif kind == "antibodies":
            encoder, encoded = Antibodies.fit(data, where)
        elif kind == "signals":
            encoder, encoded = Signals.fit(data, where)
        else:
            encoder, encoded = Plain.fit(data, choices.scale)
            if len(shape) > 1:
                notice(f"{where} is read as pixels of shape {tuple(shape)}; signals must be rows × channels × time.")
        encoded = _with_absent_rows(encoded, data.present, choices.allow_missing, where)
        return cls(name, shape, data.columns, encoder), encoded

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def names(self) -> list[Any]:
        """Of the encoded features."""
        if isinstance(self.encoder, TableEncoder):
            return self.encoder.names
        if isinstance(self.encoder, Plain | Antibodies) and self.columns:
            return self.columns
        return list(range(self.width))

    @property
    def image_shape(self) -> list[int] | None:
        """The shape in which the encoded features are a picture, with its channels first, last or absent."""
        if isinstance(self.encoder, TableEncoder):
            block, *others = self.encoder.blocks
            if others or not isinstance(block, Media) or block.encoder is not None:
                return None
            side = block.image_size or 0
            return [side, side, 3]
        if not isinstance(self.encoder, Plain):
            return None
        is_grey = len(self.shape) == 2
        has_channels = len(self.shape) == 3 and min(self.shape[0], self.shape[2]) <= MOST_CHANNELS
        return self.shape if is_grey or has_channels else None

    def with_filler(self, encoded: Matrix) -> "ViewEncoding":
        """Only a table gets one: gaps in other views are refused."""
        if not isinstance(self.encoder, TableEncoder):
            return self
        return replace(self, filler=Filler.fit(encoded, np.random.default_rng(0)))

    def filled(self, encoded: Matrix) -> Matrix:
        """Without gaps, if this view has a filler."""
        if self.filler is None:
            return encoded
        n_incomplete = np.isnan(encoded).any(1).sum()
        if not n_incomplete:
            return encoded
        rows = counted(n_incomplete, "row")
        notice(f"{rows} of {view_in_words(self.name)} have missing values, filled from the rest of the row.")
        return self.filler(encoded)

    def transform(self, view: Any, allow_missing: bool, method: str) -> Matrix:
        """Gaps are left as NaN."""
        where = view_in_words(self.name)
        if isinstance(view, pd.DataFrame) and self._selects_columns:
            view = self._aligned_frame(view)
            if isinstance(self.encoder, TableEncoder):
                return self.encoder.transform(view, where)
        data = self._aligned_matrix(self.as_matrix(view), method)
        if not isinstance(self.encoder, TableEncoder):  # a table checks its own cells
            _require_finite(data, where, allow_missing and isinstance(self.encoder, Plain))
        if isinstance(self.encoder, Counts):
            encoded = self.encoder.transform(data, self.columns, where)
        else:
            encoded = self.encoder.transform(data, where)
        return _with_absent_rows(encoded, data.present, allow_missing, where)

    def as_matrix(self, view: Any) -> NamedMatrix:
        """Of a table of counts, only the numbers."""
        if isinstance(view, pd.DataFrame) and isinstance(self.encoder, Counts | Antibodies):
            frame = with_text_names(view)
            return assays.as_numbers(assays.without_text(frame, self.columns or []))
        return _as_named_matrix(view)

    def invert(self, matrix: np.ndarray, index: pd.Index | None) -> Any:
        decoded = self.encoder.invert(matrix)
        if isinstance(decoded, pd.DataFrame):
            return decoded if index is None else decoded.set_axis(index)
        if self.columns is None:
            return decoded.reshape(-1, *self.shape)
        return pd.DataFrame(decoded, index, self.columns)

    @property
    def _selects_columns(self) -> bool:
        """Whether new data must have each fitted column. Counts find their own genes, and may lack some."""
        return self.columns is not None and not isinstance(self.encoder, Counts)

    def _aligned_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The fitted columns, in their order. A bare list of texts stands for a model's only column."""
        if list(frame) == [UNNAMED_TEXT] and len(self.columns or []) == 1:
            frame = frame.set_axis(self.columns, axis=1)
        positions = self._positions(column_names(frame))
        return frame.iloc[:, positions].set_axis(self.columns, axis=1)

    def _aligned_matrix(self, data: NamedMatrix, method: str) -> NamedMatrix:
        """Columns are matched by name if both sides have names. Otherwise the shape must be that of the fit."""
        if data.columns is not None and self.columns is not None:
            if self._selects_columns and data.columns != self.columns:
                return replace(data, matrix=data.matrix[:, self._positions(data.columns)], columns=self.columns)
        elif list(data.matrix.shape[1:]) != self.shape:
            found = " × ".join(map(str, data.matrix.shape[1:]))
            expected = " × ".join(map(str, self.shape))
            raise InputError(
                f"{view_in_words(self.name)} has {found} features, but {method} is expecting {expected} features as "
                f"input. Its shape is {data.matrix.shape}. Give one row for each sample, shaped as at the fit; it may "
                "need transposing."
            )
        return data

    def _positions(self, names: list[str]) -> np.ndarray:
        positions = pd.Index(names).get_indexer(self.columns)
        absent = [name for name, position in zip(self.columns or [], positions, strict=True) if position < 0]
        if absent:
            raise InputError(
                f"The data lacks {counted(len(absent), 'column')} that the model was fitted on: "
                f"{listing(absent, 20)}. Add or rename them; their order does not matter."
            )
        return positions


def view_in_words(view_name: str) -> str:
    return view_name if view_name == ONLY_VIEW else f"view {view_name!r}"


def column_names(frame: pd.DataFrame) -> list[str]:
    names = [str(name) for name in frame.columns]
    if repeated := repeats(names):
        raise InputError(f"More than one column is called {listing(repeated)}. Give each its own name.")
    return names


def with_text_names(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(column_names(frame), axis=1)


def _as_named_matrix(view: Any) -> NamedMatrix:
    if isinstance(view, pd.DataFrame):
        require_numeric_columns(view, "The model was fitted on a matrix of numbers. ")
        values = view.to_numpy()
        if values.dtype == object:
            values = np.where(pd.isna(values), np.nan, values)  # NumPy cannot convert pandas' NA
        return NamedMatrix(checked_matrix(values), column_names(view), view.index)
    return view if isinstance(view, NamedMatrix) else NamedMatrix(view)


def _counts_of_table(frame: pd.DataFrame, confounder: Confounder, choices: Choices, where: str) -> NamedMatrix | None:
    requested = choices.inputs.matrix
    if requested not in ("auto", "counts"):
        return None
    if requested == "auto" and frame.index.dtype.kind == "O" and are_genes(frame.index):
        warn(
            f"The rows of {where} are genes, so it is genes that are clustered. To cluster its columns, transpose it.",
            DataWarning,
        )
    return assays.counts_in(frame, confounder, choices.kinds, where, is_declared=requested == "counts")


def _matrix_kind(name: str, data: NamedMatrix, requested: MatrixKind, confounder: Confounder) -> str:
    """What a matrix holds: what the user says, if its shape allows that, or else what it looks like."""
    matrix = data.matrix
    where = view_in_words(name)
    if requested in ("auto", "counts") and matrix.ndim == 2 and assays.are_antibodies(name, data):
        return "antibodies" if are_raw(data) else "numbers"
    if requested != "auto":
        allowed_axes = {"counts": (2,), "signals": (2, 3)}.get(requested)
        if allowed_axes is not None and matrix.ndim not in allowed_axes:
            raise InputError(f"{where} has the shape {matrix.shape}, which is not that of {requested}. Check --matrix.")
        return requested
    if matrix.ndim == 3:
        _, height, width = matrix.shape
        return "signals" if width > _STEPS_TO_A_CHANNEL * height else "pixels"
    return "counts" if holds_counts(data, confounder, where, is_table=False) else "numbers"


def _require_finite(data: NamedMatrix, where: str, allow_missing: bool) -> None:
    index = data.index
    if index is not None and data.present is not None:
        index = index[data.present]
    require_finite(data.flattened(), where, allow_missing=allow_missing, index=index, columns=data.columns)


def _with_absent_rows(encoded: Matrix, present: np.ndarray | None, allow_missing: bool, where: str) -> Matrix:
    """The encoded rows in their places, with a row of NaN for each sample that lacks the view."""
    if present is None:
        return encoded
    if not allow_missing:
        raise InputError(f"{counted((~present).sum(), 'row')} lack {where}. Use Fair-MVC, or drop them.")
    every_row = np.full((len(present), encoded.shape[1]), np.nan)
    every_row[present] = dense(encoded)
    return every_row
