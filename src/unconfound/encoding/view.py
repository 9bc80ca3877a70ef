"""The encoding of one view: which kind it is, and how new data is matched to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import (
    MOST_CHANNELS,
    ONLY_VIEW,
    UNNAMED_TEXT,
    Dataset,
    NamedMatrix,
    checked_matrix,
    distinct_names,
    repeats,
    require_numeric_columns,
)
from unconfound.data.feature_names import FROM_A_CYTOMETER, last_rank, measure_markers
from unconfound.data.gene_names import are_genes, symbols_of
from unconfound.data.matrices import Matrix, dense
from unconfound.data.missing import blanked
from unconfound.encoding import assays
from unconfound.encoding.abundances import Abundances
from unconfound.encoding.antibodies import Antibodies
from unconfound.encoding.cells import Kind
from unconfound.encoding.counts import Counts
from unconfound.encoding.cytometry import Cytometry
from unconfound.encoding.empty_rows import for_every_row
from unconfound.encoding.gaps import Filler
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.matrix_kinds import MatrixKind
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Plain, require_finite
from unconfound.encoding.preparations import (
    PREPARATIONS,
    ROWS_TO_INSPECT,
    Evidence,
    Preparation,
    Prepared,
    preparation_for,
)
from unconfound.encoding.sentinels import with_unmistakable_codes
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn

_FEW_OTHERS = 6  # columns, such as ids and groups, that may lie beside the features of even a narrow assay


@dataclass(frozen=True)
class Choices:
    """All that the user and the method have to say about the encoding."""

    scale: str
    inputs: Inputs
    kinds: Mapping[str, Kind]
    allow_missing: bool


def ready_to_encode(dataset: Dataset, choices: Choices) -> tuple[Dataset, dict[str, list[str]]]:
    """Part the assays that share a matrix, and put gaps for the codes for "missing". Also gives those codes."""
    dataset = assays.separated(dataset, choices.inputs.matrix)
    missing = with_unmistakable_codes(choices.inputs.missing, dataset.views, choices.kinds)
    return replace(dataset, views={name: blanked(view, missing) for name, view in dataset.views.items()}), missing


@dataclass(frozen=True)
class ViewEncoding:
    name: str
    shape: list[int]  # of one row
    columns: list[str] | None
    encoder: TableEncoder | Plain | Prepared
    filler: Filler | None = None  # for a table's or a panel's gaps, when the method cannot take them
    set_aside: list[str] = field(default_factory=list)  # the columns beside an assay's features

    @classmethod
    def fit(cls, name: str, view: Any, confounder: Confounder, choices: Choices) -> tuple["ViewEncoding", Matrix]:
        """The encoding, and the view under it. Gaps are left as NaN."""
        where = view_in_words(name)
        if isinstance(view, pd.DataFrame):
            view = with_text_names(view)
            preparation, data = _assay_in_table(name, view, confounder, choices)
            if data is None:
                table, encoded = TableEncoder.fit(view, confounder, choices.kinds, choices.scale, choices.inputs, where)
                return cls(name, [len(table.columns)], table.columns, table), encoded
        else:
            view = data = _as_named_matrix(view)
            confounder = confounder if data.present is None else confounder[data.present]
            preparation = _assay_in_matrix(name, data, confounder, choices.inputs.matrix)
        encoder: Plain | Prepared
        if preparation is None:
            set_aside: list[str] = []
            _require_finite(data, where, choices.allow_missing)
            encoder, encoded = Plain.fit(data, choices.scale)
            if data.matrix.ndim > 2:
                shape = data.matrix.shape[1:]
                notice(f"{_subject(name)} is read as pixels of shape {shape}; signals must be rows × channels × time.")
        else:
            data, set_aside = _features_of(preparation, data, view.columns, where)
            _require_finite(data, where, preparation.takes_gaps)
            encoder, encoded = preparation.fit(data, confounder, where)
            notice(
                f"{_subject(name)} is read as {encoder.name}: {encoder.steps} (--matrix chooses another preparation)."
            )
        fitted = cls(name, list(data.matrix.shape[1:]), data.columns, encoder, set_aside=set_aside)
        return fitted, _with_absent_rows(encoded, data.present, choices.allow_missing, where)

    @property
    def kind(self) -> str:
        """The name of its preparation."""
        if isinstance(self.encoder, TableEncoder):
            return "table"
        if isinstance(self.encoder, Plain):
            return "pixels" if len(self.shape) > 1 else "numbers"
        return self.encoder.name

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def names(self) -> list[Any]:
        """Of the encoded features."""
        if isinstance(self.encoder, TableEncoder):
            return self.encoder.names
        if isinstance(self.encoder, Abundances) and self.columns:
            names = symbols_of(self.columns, self.encoder.other_names)
            chosen = [names[position] for position in self.encoder.chosen]
            return distinct_names([last_rank(name) for name in chosen]) if self.kind == "microbiome" else chosen
        if isinstance(self.encoder, Plain | Antibodies | Cytometry) and self.columns:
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
        """A table or a panel gets one. Abundances have their own, and gaps in other views are refused."""
        if not isinstance(self.encoder, TableEncoder | Cytometry | Antibodies):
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
            _require_finite(data, where, self._takes_gaps(allow_missing))
        if isinstance(self.encoder, Counts | Abundances):
            encoded = self.encoder.transform(data, self.columns, where)
        else:
            encoded = self.encoder.transform(data, where)
        return _with_absent_rows(encoded, data.present, allow_missing, where)

    def as_matrix(self, view: Any) -> NamedMatrix:
        """Of an assay's table, only the numbers."""
        if isinstance(view, pd.DataFrame) and not isinstance(self.encoder, TableEncoder | Plain):
            frame = with_text_names(view)
            return assays.as_numbers(assays.without_text(frame, self.columns or []))
        return _as_named_matrix(view)

    def invert(self, matrix: np.ndarray, index: pd.Index | None) -> Any:
        decoded = self.encoder.invert(matrix)
        if isinstance(decoded, pd.DataFrame):
            return decoded if index is None else decoded.set_axis(index)
        if isinstance(self.encoder, Abundances):
            chosen = self.encoder.chosen
            return pd.DataFrame(decoded, index, np.array(self.columns)[chosen] if self.columns else chosen)
        if self.columns is None:
            return decoded.reshape(-1, *self.shape)
        return pd.DataFrame(decoded, index, self.columns)

    def _takes_gaps(self, allow_missing: bool) -> bool:
        if isinstance(self.encoder, Plain | Cytometry | Antibodies):
            return allow_missing or self.filler is not None
        return PREPARATIONS[self.kind].takes_gaps

    @property
    def _selects_columns(self) -> bool:
        """Whether new data must have each fitted column. Counts and abundances find their own, and may lack some."""
        return self.columns is not None and not isinstance(self.encoder, Counts | Abundances)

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


def _subject(view_name: str) -> str:
    """Name a view at the start of a notice, whose reader may never have heard of X."""
    return "The data" if view_name == ONLY_VIEW else f"The view {view_name!r}"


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
    return NamedMatrix.of(view)


def _assay_in_table(
    name: str, frame: pd.DataFrame, confounder: Confounder, choices: Choices
) -> tuple[Preparation | None, NamedMatrix | None]:
    """The preparation and the columns that it is for, or neither if the table is one of mixed columns."""
    where = view_in_words(name)
    requested: str = choices.inputs.matrix
    if requested not in ("auto", *PREPARATIONS) or requested == Signals.name:
        return None, None
    if requested == "auto" and frame.attrs.get(FROM_A_CYTOMETER):
        requested = Cytometry.name
    if requested == "auto" and frame.index.dtype.kind == "O" and are_genes(frame.index):
        warn(
            f"The rows of {where} are genes, so it is genes that are clustered. To cluster its columns, transpose it.",
            DataWarning,
        )
    is_measured = assays.measured_columns(frame)
    n_others = (~is_measured).sum()
    if requested != "auto" and n_others >= is_measured.sum():
        is_measured[:] = True  # reading them says what is wrong
    elif requested == "auto" and (
        n_others > max(_FEW_OTHERS, assays.MOST_STRAYS * frame.shape[1]) or not is_measured.any()
    ):
        return None, None
    rows = confounder.sample(ROWS_TO_INSPECT, np.random.default_rng(0))
    sample = assays.as_numbers(frame.iloc[rows, is_measured])
    preparation = preparation_for(Evidence(name, where, sample, confounder[rows], len(frame), True), requested)
    if preparation is None:
        return None, None
    data = assays.as_numbers(frame.loc[:, is_measured])
    if requested != "auto":
        return preparation, data
    if not set(choices.kinds).isdisjoint(frame.columns):
        warn(
            f"{where} looks like {preparation.name}, but has columns of a named kind, so it is not normalised. "
            f"Give the {preparation.features} a view of their own; or --matrix table.",
            DataWarning,
        )
        return None, None
    if not preparation.takes_gaps and np.isnan(data.matrix).any():
        raise InputError(
            f"{where} looks like counts of genes, but has empty cells. If they mean none, write 0 in them. If "
            "they were not measured, drop their columns. If these are no counts, pass --matrix table."
        )
    return preparation, data


def _assay_in_matrix(name: str, data: NamedMatrix, confounder: Confounder, requested: MatrixKind) -> Preparation | None:
    where = view_in_words(name)
    rows = confounder.sample(ROWS_TO_INSPECT, np.random.default_rng(0))
    sample = replace(data, matrix=data.matrix[rows], index=None, present=None)
    seen = Evidence(name, where, sample, confounder[rows], data.matrix.shape[0], False)
    preparation = preparation_for(seen, requested)
    if preparation is not None and data.matrix.ndim not in preparation.axes:
        raise InputError(
            f"{where} has the shape {data.matrix.shape}, which is not that of {requested}. Check --matrix."
        )
    return preparation


def _features_of(preparation: Preparation, data: NamedMatrix, given: Any, where: str) -> tuple[NamedMatrix, list[str]]:
    """Give an assay's features, and name the others among the `given` columns."""
    if preparation.name == Cytometry.name and data.columns:
        data = data.with_columns(np.flatnonzero(measure_markers(data.columns)))
    if not data.shape[1]:
        raise InputError(f"No column of {where} can be a feature of {preparation.name}. Check --matrix.")
    set_aside = [] if given is None else list(pd.Index(given).difference(data.columns, sort=False))
    if set_aside:
        notice(f"Set aside {listing(set_aside)}, which are not {preparation.features}. --view keeps them.")
    return data, set_aside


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
    return for_every_row(dense(encoded), present, absent=np.nan)
