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
from unconfound.errors import InputError, counted, listing, notice
from unconfound.matrices import Matrix, dense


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
        these = f"the {counted(view.shape[1], 'column')} of {_spoken(name)}"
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
        given = dataset.views
        if list(given) == [ONLY_VIEW] and (len(self.views) == 1 or isinstance(given[ONLY_VIEW], pd.DataFrame)):
            chosen = [given[ONLY_VIEW]] * len(self.views)  # each view takes its own columns from the one table
        elif set(given) == {view.name for view in self.views}:
            chosen = [given[view.name] for view in self.views]
        elif list(given) == [str(position) for position in range(len(self.views))]:
            chosen = list(given.values())
        else:
            expected = listing([view.name for view in self.views])
            raise InputError(f"The model was fitted on the views {expected}, but got {listing(given)}. Give the same.")
        return [
            view.transform(self._matched(view, data, method), self.allow_missing)
            for view, data in zip(self.views, chosen, strict=True)
        ]

    def invert(self, joined: np.ndarray, index: pd.Index | None = None) -> Any:
        """Encoded rows in the user's columns and units: one table or array, or a dict of them by view."""
        parts = np.split(joined, np.cumsum([view.width for view in self.views])[:-1], axis=1)
        views = {view.name: view.invert(part, index) for view, part in zip(self.views, parts, strict=True)}
        return views if len(views) > 1 else views[self.views[0].name]

    def _matched(self, view: ViewEncoding, data: Any, method: str) -> Any:
        if view.columns is not None and isinstance(data, pd.DataFrame):
            if self.source.numbered_columns and list(data.columns) == list(range(data.shape[1])):
                data = data.set_axis(data.columns + 1, axis=1)  # pandas numbers from 0, the command from 1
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
