"""The encoding of a whole Dataset: which columns each view has, and how they are scaled."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.dataset import ONLY_VIEW, Dataset, Source
from unconfound.encoding.numbers import as_numbers
from unconfound.encoding.scaling import column_moments, share_a_unit
from unconfound.errors import InputError, counted, listing, notice, warn
from unconfound.matrices import Matrix, dense, is_blank


@dataclass(frozen=True)
class ViewEncoding:
    name: str
    width: int
    columns: list[str] | None
    centres: np.ndarray | None = None
    spreads: np.ndarray | None = None

    @classmethod
    def fit(cls, name: str, view: Any, scale: str, allow_missing: bool) -> "ViewEncoding":
        columns = _column_names(view) if isinstance(view, pd.DataFrame) else None
        if scale == "none" or (scale == "auto" and columns is None):
            return cls(name, view.shape[1], columns)
        matrix = as_numbers(view, _spoken(name), allow_missing=allow_missing)
        centres, spreads = column_moments(matrix)
        these = f"the {counted(view.shape[1], 'feature')}" + ("" if name == ONLY_VIEW else f" of {_spoken(name)}")
        if scale == "auto" and columns is not None and share_a_unit(columns, spreads):
            notice(f"Scale: {these} seem to share a unit, and keep their relative scale (--scale columns overrides).")
            return cls(name, view.shape[1], columns)
        notice(f"Scale: each of {these} is standardised (--scale none keeps their relative scale).")
        shift = None if sparse.issparse(matrix) else centres  # centring would fill in the zeros
        return cls(name, view.shape[1], columns, shift, np.where(spreads > 0, spreads, 1.0))

    def transform(self, view: Any, allow_missing: bool) -> Matrix:
        matrix = as_numbers(view, _spoken(self.name), allow_missing=allow_missing)
        if self.spreads is None:
            return matrix
        if self.centres is not None:
            return (dense(matrix) - self.centres) / self.spreads
        return matrix @ sparse.diags_array(1 / self.spreads)

    def invert(self, matrix: np.ndarray, index: pd.Index | None) -> Any:
        if self.spreads is not None:
            matrix = matrix * self.spreads + (0 if self.centres is None else self.centres)
        return matrix if self.columns is None else pd.DataFrame(matrix, index, self.columns)


@dataclass(frozen=True)
class Encoding:
    views: list[ViewEncoding]
    source: Source
    allow_missing: bool

    @classmethod
    def fit(cls, dataset: Dataset, scale: str, allow_missing: bool) -> "Encoding":
        views = [ViewEncoding.fit(name, view, scale, allow_missing) for name, view in dataset.views.items()]
        return cls(views, dataset.source, allow_missing)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Encoding":
        views = [ViewEncoding(**view) for view in state["views"]]
        return cls(views, Source(**state["source"]), state["allow_missing"])

    @property
    def columns(self) -> list[str]:
        return [name for view in self.views for name in view.columns or []]

    def transform(self, dataset: Dataset, method: str) -> list[Matrix]:
        matrices = []
        for view, data in zip(self.views, self._paired(dataset), strict=True):
            if data is not None:
                matrices.append(view.transform(self._matched(view, data, method), self.allow_missing))
                continue
            lack = f"The data lacks the view {view.name!r}" + (f" ({listing(view.columns, 3)})" if view.columns else "")
            if not self.allow_missing:
                raise InputError(f"{lack}, which {method} needs. Give it too (--view NAME=FILE for a file of its own).")
            warn(f"{lack}, so the labels rest on the other views.")
            matrices.append(np.broadcast_to(np.nan, (dataset.shape[0], view.width)))
        if self.allow_missing and (blank := np.all([is_blank(matrix) for matrix in matrices], 0)).any():
            rows = np.flatnonzero(blank) if dataset.index is None else dataset.index[blank]
            raise InputError(
                f"No view has any value for {counted(len(rows), 'row')}: {listing(rows, 5)}"
                f"{' (counting from 0)' if dataset.index is None else ''}. Drop them, or fill in a view."
            )
        return matrices

    def _paired(self, dataset: Dataset) -> list[Any]:
        """The data for each view, by name, by position or from one table. None for a view that is absent."""
        names, given = [view.name for view in self.views], dataset.views
        if set(given) <= set(names) and not dataset.listed:
            return [given.get(name) for name in names]
        if dataset.listed == len(names):
            return [given.get(str(position)) for position in range(len(names))]
        table = given.get(ONLY_VIEW)
        if table is not None and set(given) - {ONLY_VIEW} <= set(names):
            if len(names) == 1 and len(given) == 1:
                return [table]
            if isinstance(table, pd.DataFrame):
                return [given.get(view.name, table if self._is_in(table, view) else None) for view in self.views]
        raise InputError(
            f"The model was fitted on the views {listing(names)}, but got {listing(given)}. "
            "Give the same, with None for one that is absent."
        )

    def _is_in(self, table: pd.DataFrame, view: ViewEncoding) -> bool:
        """Whether a table has any of a view's columns. A name that two tables used could belong to either."""
        own, from_main_file = (
            set(view.columns or ()),
            self.source.from_file and view.name not in self.source.joined_views,
        )
        others = {name for other in self.views if other is not view for name in other.columns or ()}
        return bool(own & set(_column_names(self._renumbered(table)))) and (from_main_file or not own & others)

    def _renumbered(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.source.numbered_width and list(table.columns) == list(range(table.shape[1])):
            return table.set_axis(table.columns + 1, axis=1)  # pandas numbers from 0, the command from 1
        return table

    def invert(self, joined: np.ndarray, index: pd.Index | None = None) -> Any:
        """Encoded rows in the user's columns and units: one table or array, or a dict of them by view."""
        parts = np.split(joined, np.cumsum([view.width for view in self.views])[:-1], axis=1)
        views = {view.name: view.invert(part, index) for view, part in zip(self.views, parts, strict=True)}
        return views if len(views) > 1 else views[self.views[0].name]

    def _matched(self, view: ViewEncoding, data: Any, method: str) -> Any:
        if view.columns is not None and isinstance(data, pd.DataFrame):
            data = self._renumbered(data)
            positions = pd.Index(_column_names(data)).get_indexer(view.columns)
            if absent := [name for name, position in zip(view.columns, positions, strict=True) if position < 0]:
                raise InputError(
                    f"The data lacks {counted(len(absent), 'column')} that the model was fitted on: "
                    f"{listing(absent, 20)}. Add or rename them; their order does not matter."
                )
            return data.iloc[:, positions]
        if data.shape[1] != view.width:
            raise InputError(
                f"{_spoken(view.name)} has {data.shape[1]} features, but {method} is expecting {view.width} features "
                f"as input. Its shape is {data.shape}; rows are samples, so transpose it if they are in columns."
            )
        return data


def _spoken(view_name: str) -> str:
    return view_name if view_name == ONLY_VIEW else f"view {view_name!r}"


def _column_names(frame: pd.DataFrame) -> list[str]:
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is called {listing(repeated)}. Give each its own name.")
    return names
