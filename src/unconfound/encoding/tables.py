"""A table of mixed columns as one matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import ONLY_VIEW
from unconfound.data.matrices import side_by_side
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.scaling import column_moments
from unconfound.errors import InputError, listing, notice, warn

_ROWS_TO_MISS_A_COLUMN = 20
_TOLD = {
    "identifier": "Set aside {}, whose values hardly repeat, like ids. --id keeps one in the results; "
    "--categorical, --continuous or --text makes it a feature.",
    "empty": "Set aside {}, which are empty.",
    "date": "Read as dates: {}.",
    "category": "Read as categories: {}.",
}


@dataclass(frozen=True)
class TableEncoder:
    columns: list[str]
    blocks: list[Numbers | Category | Media]

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, forced: Mapping[str, cells.Kind], scale: str, inputs: Inputs, where: str
    ) -> "TableEncoder":
        kinds = {name: forced.get(name) or cells.kind_of(column) for name, column in frame.items()}
        kinds |= {name: "empty" for name in forced if name in frame and cells.as_text(frame[name]).isna().all()}

        def of(*wanted: str) -> list[str]:
            return [name for name, kind in kinds.items() if kind in wanted]

        for kind, message in _TOLD.items():
            if of(kind):
                notice(message.format(listing(of(kind))))
        if not (columns := of("number", "date", "category", "text", "image")):
            raise InputError(
                f"No column of {where} can be a feature: {listing(kinds)} are empty or only name the rows. "
                "--text, --categorical or --continuous says how to read one."
            )
        if where == ONLY_VIEW and columns == of("text", "image"):  # said now, and not after minutes of encoding
            blank = frame[columns].apply(cells.as_text).isna().all(axis=1).to_numpy()
            if blank.any():
                raise InputError(f"{listing(columns)} is empty in the rows {listing(frame.index[blank])}. Drop them.")
        blocks: list[Numbers | Category | Media] = []
        unit = 1.0  # the spread of a typical numeric column, which the other kinds are matched to
        if numeric := of("number", "date"):
            dates = {name: cells.is_day_first(frame[name], inputs.dates) for name in of("date")}
            blocks.append(Numbers.fit(frame[numeric], dates, scale, where))
            if len(numeric) < len(columns):
                unit = float(np.median(column_moments(blocks[0].transform(frame, where))[1])) or 1.0
        blocks += [Category.fit(frame[name], unit) for name in of("category")]
        blocks += [Media.fit(frame, name, kinds[name], inputs, len(columns) - 1, unit) for name in of("text", "image")]
        return cls(columns, blocks)

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def transform(self, frame: pd.DataFrame, where: str) -> Any:
        parts = [block.transform(frame, where) for block in self.blocks]
        if len(frame) >= _ROWS_TO_MISS_A_COLUMN and (empty := list(self._empty_columns(parts))):
            warn(f"In {where}, {listing(empty)} are empty in every row, so the labels rest on guesses at them.")
        return side_by_side(parts)

    def _empty_columns(self, parts: list[np.ndarray]) -> Iterator[str]:
        for block, part in zip(self.blocks, parts, strict=True):
            names = block.columns if isinstance(block, Numbers) else [block.column]
            yield from (names[n] for n in np.flatnonzero(np.isnan(part[0, : len(names)])) if np.isnan(part[:, n]).all())

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        parts = np.split(matrix, np.cumsum([block.width for block in self.blocks])[:-1], axis=1)
        frame = pd.concat([block.invert(part) for block, part in zip(self.blocks, parts, strict=True)], axis=1)
        own = [name for name in self.columns if name in frame]
        return frame[[*own, *frame.columns.difference(own, sort=False)]]
