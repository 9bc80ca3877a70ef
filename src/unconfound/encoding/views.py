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
        views = [ViewEncoding.fit(name, view, confounder, choices) for name, view in dataset.views.items()]
        encoding = cls(views, dataset.source, choices.allow_missing)
        matrices = encoding._with_gaps(dataset, "the model")
        for view, matrix in zip(views, matrices, strict=True):
            if len(views) > 1 and not column_moments(matrix)[1].any():
                warn(f"Nothing varies in {view_in_words(view.name)}, so it cannot help. Leave it out.")
        if not choices.allow_missing:
            encoding = replace(
                encoding, views=[view.with_filler(each) for view, each in zip(views, matrices, strict=True)]
            )
        return encoding, encoding._filled(matrices)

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
        encoders = [*(view.encoder for view in self.views), *(b.scaling for b in self.blocks(Numbers))]
        scales = {"none" if each.spreads is None else "columns" for each in encoders if isinstance(each, Plain)}
        return "mixed" if len(scales) > 1 else next(iter(scales), "none")

    def blocks(self, *kinds: type) -> list[Any]:
        tables = [view.encoder for view in self.views if isinstance(view.encoder, TableEncoder)]
        return [block for table in tables for block in table.blocks if isinstance(block, kinds)]

    def treatments(self) -> dict[str, str]:
        """How each column of a table is read, and each other view as a whole."""
        told = {v.name: type(v.encoder).__name__.lower() for v in self.views if not isinstance(v.encoder, TableEncoder)}
        for block in self.blocks(Numbers):
            told |= dict.fromkeys(block.columns, "number") | {name: "date" for name, _ in block.dates}
        told |= {block.column: "category" for block in self.blocks(Category)}
        return told | {block.column: "image" if block.image_size else "text" for block in self.blocks(Media)}

    def pretrained_features(self, matrices: list[Matrix]) -> pd.DataFrame | None:
        """The part of these encoded rows that came from a pretrained encoder, as it gave it."""
        found = []
        for view, matrix in zip(self.views, matrices, strict=True):
            start = 0
            for block in view.encoder.blocks if isinstance(view.encoder, TableEncoder) else []:
                if isinstance(block, Media) and block.encoder is not None:
                    found.append(block.invert(matrix[:, start : start + block.width]).astype(np.float32))
                start += block.width
        return pd.concat(found, axis=1) if found else None

    def transform(self, dataset: Dataset, method: str) -> list[Matrix]:
        return self._filled(self._with_gaps(dataset, method))

    def _filled(self, matrices: list[Matrix]) -> list[Matrix]:
        filled = []
        for view, matrix in zip(self.views, matrices, strict=True):
            if view.filler is not None and (gappy := np.isnan(matrix).any(1).sum()):
                notice(
                    f"{counted(gappy, 'row')} of {view_in_words(view.name)} have gaps, filled from their other columns."
                )
                matrix = view.filler(matrix)
            filled.append(matrix)
        return filled

    def _with_gaps(self, dataset: Dataset, method: str) -> list[Matrix]:
        matrices = []
        for view, data in zip(self.views, self.paired(dataset), strict=True):
            if data is not None:
                data = self._renumbered(data) if isinstance(data, pd.DataFrame) else data
                matrices.append(view.transform(data, self.allow_missing, method))
                continue
            lack = f"The data lacks the view {view.name!r}" + (f" ({listing(view.columns, 3)})" if view.columns else "")
            if not self.allow_missing:
                raise InputError(f"{lack}, which {method} needs. Give it too (--view NAME=FILE for a file of its own).")
            warn(f"{lack}, so the labels rest on the other views.")
            matrices.append(np.broadcast_to(np.nan, (dataset.shape[0], view.width)))
        may_have_gaps = self.allow_missing or all(isinstance(view.encoder, TableEncoder) for view in self.views)
        if may_have_gaps and (blank := np.all([is_blank(matrix) for matrix in matrices], 0)).any():
            rows = np.flatnonzero(blank) if dataset.index is None else dataset.index[blank]
            raise InputError(
                f"No {'view' if len(matrices) > 1 else 'feature'} has any value for {counted(len(rows), 'row')}: "
                f"{listing(rows, 5)}{' (counting from 0)' if dataset.index is None else ''}. Drop or fill those rows."
            )
        return matrices

    def paired(self, dataset: Dataset) -> list[Any]:
        """The data for each view, by name, by position or from one table. None for a view that is absent."""
        names, given = [view.name for view in self.views], dataset.views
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
                own = {name: data for name, data in given.items() if name != ONLY_VIEW}
                return [own.get(view.name, table if self._is_in(table, view) else None) for view in self.views]
        raise InputError(
            f"The model was fitted on the views {listing(names)}, but got {listing(given)}. "
            "Use the same names, or in Python a list with None for an absent one."
        )

    def _is_in(self, table: pd.DataFrame, view: ViewEncoding) -> bool:
        """Whether a table has any of a view's columns. A name that two tables used could belong to either."""
        own, from_main_file = (
            set(view.columns or ()),
            self.source.from_file and view.name not in self.source.joined_views,
        )
        others = {name for other in self.views if other is not view for name in other.columns or ()}
        return bool(own & set(column_names(self._renumbered(table)))) and (from_main_file or not own & others)

    def _renumbered(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.source.numbered_width and list(table.columns) == list(range(table.shape[1])):
            return table.set_axis(table.columns + 1, axis=1)  # pandas numbers from 0, the command from 1
        return table

    def invert(self, joined: np.ndarray, index: pd.Index | None = None) -> Any:
        """Encoded rows in the user's columns and units: one table or array, or a dict of them by view."""
        parts = np.split(joined, np.cumsum([view.width for view in self.views])[:-1], axis=1)
        views = {view.name: view.invert(part, index) for view, part in zip(self.views, parts, strict=True)}
        return views if len(views) > 1 else views[self.views[0].name]
