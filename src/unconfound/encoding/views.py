"""The encoding of a whole Dataset: which columns each view has, and how they are scaled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import ONLY_VIEW, Dataset, Source
from unconfound.data.matrices import Matrix, is_blank
from unconfound.encoding.categories import Category
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import Choices, ViewEncoding, column_names, view_in_words
from unconfound.errors import InputError, counted, listing, notice, warn


@dataclass(frozen=True)
class Encoding:
    views: list[ViewEncoding]
    source: Source
    allow_missing: bool

    @classmethod
    def fit(cls, dataset: Dataset, confounder: Confounder, choices: Choices) -> tuple["Encoding", list[Matrix]]:
        """The encoding, and the data under it."""
        encoding, matrices = cls.fit_with_gaps(dataset, confounder, choices)
        return encoding, encoding.filled(matrices)

    @classmethod
    def fit_with_gaps(
        cls, dataset: Dataset, confounder: Confounder, choices: Choices
    ) -> tuple["Encoding", list[Matrix]]:
        fitted = [ViewEncoding.fit(name, view, confounder, choices) for name, view in dataset.views.items()]
        views = [view for view, _ in fitted]
        matrices = [matrix for _, matrix in fitted]
        encoding = cls(views, dataset.source, choices.allow_missing)
        encoding.paired(dataset)  # refuses a list with None in it, which a later list could not be matched to
        encoding._require_no_blank_row(matrices, dataset.index)
        if len(views) > 1:
            _warn_of_constant_views(views, matrices)
        if not choices.allow_missing:
            with_fillers = [view.with_filler(matrix) for view, matrix in fitted]
            encoding = replace(encoding, views=with_fillers)
        return encoding, matrices

    def filled(self, matrices: list[Matrix]) -> list[Matrix]:
        """Without a table's gaps, if the method cannot take them."""
        return _filled(self.views, matrices)

    @property
    def feature_names(self) -> list[str]:
        """Of the encoded columns, for messages."""
        names = []
        for view in self.views:
            prefix = f"{view.name}: " if len(self.views) > 1 else ""
            kind = "column" if isinstance(view.encoder, Plain) else "component"
            names += [prefix + (name if isinstance(name, str) else f"{kind} {name + 1}") for name in view.names]
        return names

    @property
    def columns(self) -> list[str]:
        return [name for view in self.views for name in view.columns or []]

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)

    @property
    def image_shape(self) -> list[int] | None:
        """If the features are one picture."""
        return self.views[0].image_shape if len(self.views) == 1 else None

    @property
    def scale(self) -> str:
        """How plain numbers were scaled: "columns", "none", or "mixed" if the views differ."""
        scalings = [view.encoder for view in self.views if isinstance(view.encoder, Plain)]
        scalings += [block.scaling for block in self.blocks(Numbers)]
        scales = {"none" if scaling.spreads is None else "columns" for scaling in scalings}
        if len(scales) > 1:
            return "mixed"
        return scales.pop() if scales else "none"

    def blocks(self, *kinds: type) -> list[Any]:
        tables = [view.encoder for view in self.views if isinstance(view.encoder, TableEncoder)]
        return [block for table in tables for block in table.blocks if isinstance(block, kinds)]

    def treatments(self) -> dict[str, str]:
        """How each column of a table is read, and each other view as a whole."""
        treatments = {}
        for view in self.views:
            if not isinstance(view.encoder, TableEncoder):
                treatments[view.name] = type(view.encoder).__name__.lower()
        for block in self.blocks(Numbers):
            treatments |= dict.fromkeys(block.columns, "number")
            treatments |= {name: "date" for name, _ in block.dates}
        for block in self.blocks(Category):
            treatments[block.column] = "category"
        for block in self.blocks(Media):
            treatments[block.column] = "image" if block.image_size else "text"
        return treatments

    def pretrained_features(self, matrices: list[Matrix]) -> pd.DataFrame | None:
        """The part of these encoded rows that came from a pretrained encoder, as it gave it."""
        found = []
        for view, matrix in zip(self.views, matrices, strict=True):
            if not isinstance(view.encoder, TableEncoder):
                continue
            start = 0
            for block in view.encoder.blocks:
                if isinstance(block, Media) and block.encoder is not None:
                    found.append(block.invert(matrix[:, start : start + block.width]).astype(np.float32))
                start += block.width
        return pd.concat(found, axis=1) if found else None

    def transform(self, dataset: Dataset, method: str) -> list[Matrix]:
        """One matrix for each view. `method` is the model's name, for messages."""
        return self.filled(self.transform_with_gaps(dataset, method))

    def transform_with_gaps(self, dataset: Dataset, method: str) -> list[Matrix]:
        matrices = []
        for view, data in zip(self.views, self.paired(dataset), strict=True):
            if data is None:
                matrices.append(self._absent_view(view, dataset.shape[0], method))
                continue
            if isinstance(data, pd.DataFrame):
                data = self._renumbered(data)
            matrices.append(view.transform(data, self.allow_missing, method))
        self._require_no_blank_row(matrices, dataset.index)
        return matrices

    def _absent_view(self, view: ViewEncoding, n_rows: int, method: str) -> np.ndarray:
        """Rows of NaN in its place, if the method can take them."""
        lack = f"The data lacks the view {view.name!r}"
        if view.columns:
            lack += f" ({listing(view.columns, 3)})"
        if not self.allow_missing:
            raise InputError(f"{lack}, which {method} needs. Give it too (--view NAME=FILE for a file of its own).")
        warn(f"{lack}, so the labels rest on the other views.")
        return np.broadcast_to(np.nan, (n_rows, view.width))

    def _require_no_blank_row(self, matrices: list[Matrix], index: pd.Index | None) -> None:
        only_tables = all(isinstance(view.encoder, TableEncoder) for view in self.views)
        if not (self.allow_missing or only_tables):
            return  # some view has already been found to have no gaps
        blank = np.all([is_blank(matrix) for matrix in matrices], 0)
        if blank.any():
            rows = np.flatnonzero(blank) if index is None else index[blank]
            raise InputError(
                f"No {'view' if len(matrices) > 1 else 'feature'} has any value for {counted(len(rows), 'row')}: "
                f"{listing(rows, 5)}{' (counting from 0)' if index is None else ''}. Drop or fill those rows."
            )

    def paired(self, dataset: Dataset) -> list[Any]:
        """The data for each view, by name, by position or from one table. None for a view that is absent."""
        names = [view.name for view in self.views]
        given = dataset.views
        is_one_table = list(given) == [ONLY_VIEW] and len(names) > 1
        if set(given) <= set(names) and not dataset.listed and not is_one_table:
            return [given.get(name) for name in names]
        if dataset.listed == len(names):
            return [given.get(str(position)) for position in range(len(names))]
        table = given.get(ONLY_VIEW)
        if table is not None and set(given) - {ONLY_VIEW} <= set(names):
            if len(names) == 1 and len(given) == 1:
                return [table]
            if isinstance(table, pd.DataFrame):
                shared = {view.name: table for view in self.views if self._is_in(table, view)}
                separate = {name: data for name, data in given.items() if name != ONLY_VIEW}
                return [separate.get(name, shared.get(name)) for name in names]
        raise InputError(
            f"The model was fitted on the views {listing(names)}, but got {listing(given)}. "
            "Use the same names, or in Python a list with None for an absent one."
        )

    def _is_in(self, table: pd.DataFrame, view: ViewEncoding) -> bool:
        """Whether a table has any of a view's columns. A name that two tables used could belong to either."""
        own = set(view.columns or ())
        if own.isdisjoint(column_names(self._renumbered(table))):
            return False
        if self.source.from_file and view.name not in self.source.joined_views:
            return True  # the view came from the main file, as this table does
        others = {name for other in self.views if other is not view for name in other.columns or ()}
        return own.isdisjoint(others)

    def _renumbered(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.source.numbered_width and list(table.columns) == list(range(table.shape[1])):
            return table.set_axis(table.columns + 1, axis=1)  # pandas numbers from 0, the command from 1
        return table

    def invert(self, joined: np.ndarray, index: pd.Index | None = None) -> Any:
        """Encoded rows in the user's columns and units: one table or array, or a dict of them by view."""
        ends = np.cumsum([view.width for view in self.views])
        parts = np.split(joined, ends[:-1], axis=1)
        views = {view.name: view.invert(part, index) for view, part in zip(self.views, parts, strict=True)}
        return views if len(views) > 1 else views[self.views[0].name]


def _filled(views: list[ViewEncoding], matrices: list[Matrix]) -> list[Matrix]:
    """The matrices, with the gaps filled in each view that has a filler."""
    filled = []
    for view, matrix in zip(views, matrices, strict=True):
        if view.filler is not None:
            n_incomplete = np.isnan(matrix).any(1).sum()
            if n_incomplete:
                rows = counted(n_incomplete, "row")
                notice(f"{rows} of {view_in_words(view.name)} have gaps, filled from their other columns.")
                matrix = view.filler(matrix)
        filled.append(matrix)
    return filled


def _warn_of_constant_views(views: list[ViewEncoding], matrices: list[Matrix]) -> None:
    for view, matrix in zip(views, matrices, strict=True):
        _, spreads = column_moments(matrix)
        if not spreads.any():
            warn(f"Nothing varies in {view_in_words(view.name)}, so it cannot help. Leave it out.")
