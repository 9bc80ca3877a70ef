"""The encoding of one view: which kind it is, and how new data is matched to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import MOST_CHANNELS, ONLY_VIEW, UNNAMED_TEXT, NamedMatrix, checked_matrix, repeats
from unconfound.data.matrices import Matrix, dense
from unconfound.encoding.cells import Kind
from unconfound.encoding.counts import Counts, looks_like_counts
from unconfound.encoding.gaps import Filler
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Plain, require_finite
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.errors import InputError, counted, listing, notice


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
    encoder: TableEncoder | Plain | Counts | Signals
    filler: Filler | None = None  # for a table's gaps, when the method cannot take them

    @classmethod
    def fit(cls, name: str, view: Any, confounder: Confounder, choices: Choices) -> "ViewEncoding":
        where, kind = view_in_words(name), choices.inputs.matrix
        if isinstance(view, pd.DataFrame) and kind != "counts":
            frame = view.set_axis(column_names(view), axis=1)
            table = TableEncoder.fit(frame, choices.kinds, choices.scale, choices.inputs, where)
            return cls(name, [len(table.columns)], table.columns, table)
        data = as_labelled(view)
        matrix, shape = data.matrix, list(data.matrix.shape[1:])
        if kind == "auto" and matrix.ndim == 3:
            kind = "signals" if shape[1] > 2 * shape[0] else "pixels"
        elif (
            kind == "auto" and isinstance(view, NamedMatrix) and view.columns is not None and looks_like_counts(matrix)
        ):
            kind = "counts"
        if kind in ("signals", "counts") and matrix.ndim != 2 and (kind, matrix.ndim) != ("signals", 3):
            raise InputError(f"{where} has the shape {matrix.shape}, which is not that of {kind}. Check --matrix.")
        flat = _checked(data, where, choices.allow_missing and kind not in ("signals", "counts"))
        encoder: Plain | Counts | Signals = Plain(flat.shape[1])
        if kind == "counts":
            encoder = Counts.fit(
                flat, data.columns, confounder if data.present is None else confounder[data.present], where
            )
        elif kind == "signals":
            encoder = Signals.fit(_windows(matrix), where)
        elif choices.scale == "columns":
            encoder = Plain.standardising(flat)
        if matrix.ndim > 2 and kind != "signals":
            notice(f"{where} is read as pixels of shape {tuple(shape)}; signals must be rows × channels × time.")
        return cls(name, shape, data.columns, encoder)

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def names(self) -> list[Any]:
        """Of the encoded features."""
        if isinstance(self.encoder, TableEncoder):
            return self.encoder.names
        return self.columns if self.columns and isinstance(self.encoder, Plain) else list(range(self.width))

    @property
    def image_shape(self) -> list[int] | None:
        """The shape in which the encoded features are a picture, with its channels first, last or absent."""
        if isinstance(self.encoder, TableEncoder):
            block, *others = self.encoder.blocks
            is_pixels = isinstance(block, Media) and block.encoder is None and not others
            return [block.image_size or 0] * 2 + [3] if isinstance(block, Media) and is_pixels else None
        is_picture = len(self.shape) == 2 or (len(self.shape) == 3 and min(self.shape[::2]) <= MOST_CHANNELS)
        return self.shape if isinstance(self.encoder, Plain) and is_picture else None

    def with_filler(self, encoded: Matrix) -> "ViewEncoding":
        is_table = isinstance(self.encoder, TableEncoder)
        return replace(self, filler=Filler.fit(encoded, np.random.default_rng(0))) if is_table else self

    def transform(self, view: Any, allow_missing: bool, method: str) -> Matrix:
        """Gaps are left as NaN."""
        where, encoder = view_in_words(self.name), self.encoder
        if isinstance(view, pd.DataFrame) and self.columns is not None and not isinstance(encoder, Counts):
            if list(view) == [UNNAMED_TEXT] and len(self.columns) == 1:
                view = view.set_axis(self.columns, axis=1)
            view = view.iloc[:, self._positions(column_names(view))].set_axis(self.columns, axis=1)
            if isinstance(encoder, TableEncoder):
                return encoder.transform(view, where)
        data = as_labelled(view)
        is_named = data.columns is not None and self.columns is not None
        if is_named and data.columns != self.columns and not isinstance(encoder, Counts):
            data = replace(data, matrix=data.matrix[:, self._positions(data.columns or [])], columns=self.columns)
        if not is_named and list(data.matrix.shape[1:]) != self.shape:
            found, expected = (" × ".join(map(str, each)) for each in (data.matrix.shape[1:], self.shape))
            raise InputError(
                f"{where} has {found} features, but {method} is expecting {expected} features as input. Its shape is "
                f"{data.matrix.shape}. Give one row for each sample, shaped as at the fit; it may need transposing."
            )
        if isinstance(encoder, TableEncoder):
            encoded = encoder.transform(pd.DataFrame(dense(data.matrix), columns=self.columns), where)
        else:
            flat = _checked(data, where, allow_missing and isinstance(encoder, Plain))
            if isinstance(encoder, Counts):
                encoded = encoder.transform(flat, data.columns, where)
            else:
                encoded = encoder.transform(_windows(data.matrix) if isinstance(encoder, Signals) else flat)
        if data.present is None:
            return encoded
        if not allow_missing:
            raise InputError(f"{counted((~data.present).sum(), 'row')} lack {where}. Use Fair-MVC, or drop them.")
        spread_out = np.full((len(data.present), self.width), np.nan)
        spread_out[data.present] = dense(encoded)
        return spread_out

    def invert(self, matrix: np.ndarray, index: pd.Index | None) -> Any:
        decoded = self.encoder.invert(matrix)
        if isinstance(decoded, pd.DataFrame):
            return decoded if index is None else decoded.set_axis(index)
        return decoded.reshape(-1, *self.shape) if self.columns is None else pd.DataFrame(decoded, index, self.columns)

    def _positions(self, names: list[str]) -> np.ndarray:
        positions = pd.Index(names).get_indexer(self.columns)
        if absent := [name for name, position in zip(self.columns or [], positions, strict=True) if position < 0]:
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


def as_labelled(view: Any) -> NamedMatrix:
    if isinstance(view, pd.DataFrame):
        return NamedMatrix(checked_matrix(view.to_numpy()), column_names(view), view.index)
    return view if isinstance(view, NamedMatrix) else NamedMatrix(view)


def _checked(data: NamedMatrix, where: str, allow_missing: bool) -> Matrix:
    flat = data.matrix if data.matrix.ndim == 2 else data.matrix.reshape(data.matrix.shape[0], -1)
    index = data.index if data.present is None or data.index is None else data.index[data.present]
    require_finite(flat, where, allow_missing=allow_missing, index=index, columns=data.columns)
    return flat


def _windows(matrix: Matrix) -> np.ndarray:
    return matrix if matrix.ndim == 3 else dense(matrix)[:, None]
