"""A table of mixed columns as one matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unconfound.dataset import ONLY_VIEW
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.scaling import column_moments
from unconfound.errors import InputError, listing, notice
from unconfound.matrices import side_by_side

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
        variance = unit**2 * (len(columns) - 1) or None  # text or images count as much as the other columns together
        blocks += [Media.fit(frame, name, kinds[name], inputs, variance) for name in of("text", "image")]
        return cls(columns, blocks)

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def width(self) -> int:
        return sum(block.width if isinstance(block, Media) else len(block.names) for block in self.blocks)

    def transform(self, frame: pd.DataFrame, where: str) -> Any:
        return side_by_side([block.transform(frame, where) for block in self.blocks])

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        parts = np.split(matrix, np.cumsum([len(block.names) for block in self.blocks])[:-1], axis=1)
        frame = pd.concat([block.invert(part) for block, part in zip(self.blocks, parts, strict=True)], axis=1)
        own = [name for name in self.columns if name in frame]
        return frame[[*own, *frame.columns.difference(own, sort=False)]]
