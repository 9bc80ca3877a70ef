"""A table of mixed columns as one matrix."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import FOLDER, NamedMatrix
from unconfound.data.matrices import dense, has_gaps, side_by_side
from unconfound.data.missing import matching
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers
from unconfound.encoding.relevance import MOST_COLUMNS, Relevance
from unconfound.encoding.scaling import column_moments
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn

Block: TypeAlias = Numbers | Category | Media

_ROWS_TO_MISS_A_COLUMN = 20  # in fewer rows, a column may be empty by chance
_PATHS_TO_TRY = 100  # of a column of images
_COLUMNS_WITH_GAPS_TOLD = 5
_NUMERIC = ("number", "date")
_MEDIA = ("text", "image")
SET_ASIDE = {"identifier": "identifier", "person": "names of people", "file": "names of files", "empty": "empty"}
_NOTICES = {
    "identifier": "Set aside {}, which look like ids or bookkeeping. --id keeps one in the results; "
    "--categorical, --continuous or --text makes it a feature.",
    "person": "Set aside {}, which seem to name people. --categorical makes one a feature.",
    "file": "Set aside {}, which name files. --categorical or --images makes one a feature.",
    "empty": "Set aside {}, which are empty.",
    "date": "Read as dates: {}.",
    "category": "Read as categories: {}.",
}


@dataclass(frozen=True)
class TableEncoder:
    columns: list[str]
    blocks: list[Block]
    set_aside: dict[str, str] = field(default_factory=dict)  # why, by the column's name

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        confounder: Confounder,
        forced: Mapping[str, cells.Kind],
        scale: str,
        inputs: Inputs,
        where: str,
    ) -> tuple["TableEncoder", np.ndarray]:
        """The encoder, and the table under it. `forced` holds the kinds that the user has named."""
        kinds, parsed = read_columns(frame, forced)
        columns = _feature_columns(kinds, where)
        numeric = _of_kind(kinds, *_NUMERIC)
        media = _of_kind(kinds, *_MEDIA)

        plain: list[tuple[Numbers | Category, np.ndarray]] = []
        unit = 1.0  # the spread of a typical numeric column, which the other kinds are matched to
        if numeric:
            dates = {name: cells.is_day_first(parsed[name].text, inputs.dates) for name in _of_kind(kinds, "date")}
            numbers, values = Numbers.fit(frame[numeric], parsed, dates, scale, where, vouched_for=forced)
            plain.append((numbers, values))
            if numbers.scaling.spreads is None and len(numeric) < len(columns):
                _, spreads = column_moments(values)
                unit = float(np.median(spreads)) or 1.0
        plain += [Category.fit(frame[name], unit) for name in _of_kind(kinds, "category")]
        if scale == "auto" and len(columns) <= MOST_COLUMNS:
            named = [name for pattern in inputs.feature_weights or {} for name in matching(pattern, columns)]
            weights = _default_weights(plain, confounder, exempt={*forced, *named})
            plain = [(block.weighted(weights), values) for block, values in plain]
        fitted: list[tuple[Block, np.ndarray]] = [(block, block.encode(values)) for block, values in plain]
        folder = frame.attrs.get(FOLDER, "")
        for name in media:
            fitted.append(
                Media.fit(parsed[name].text, folder, kinds[name], inputs, n_others=len(columns) - 1, unit=unit)
            )

        set_aside = {name: SET_ASIDE[kind] for name, kind in kinds.items() if kind in SET_ASIDE}
        table = cls(columns, [block for block, _ in fitted], set_aside)
        joined = table._join([part for _, part in fitted], where)
        _announce_gaps(table.gap_counts(joined), len(joined))
        return table, joined

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def transform(self, data: pd.DataFrame | NamedMatrix, where: str) -> np.ndarray:
        """A matrix must have the table's columns, in order."""
        frame = pd.DataFrame(dense(data.matrix), columns=self.columns) if isinstance(data, NamedMatrix) else data
        return self._join([block.transform(frame, where) for block in self.blocks], where)

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        frame = pd.concat([block.invert(part) for block, part in self.by_block(matrix)], axis=1)
        restored = [name for name in self.columns if name in frame]
        media_features = frame.columns.difference(restored, sort=False)
        return frame[[*restored, *media_features]]

    def by_block(self, encoded: np.ndarray) -> list[tuple[Block, np.ndarray]]:
        """Each block with its own features of these encoded rows."""
        ends = np.cumsum([block.width for block in self.blocks])
        return list(zip(self.blocks, np.split(encoded, ends[:-1], axis=1), strict=True))

    def with_dates(self, *, day_first: bool) -> "TableEncoder":
        blocks = [
            replace(block, dates=[[name, day_first] for name, _ in block.dates])
            if isinstance(block, Numbers)
            else block
            for block in self.blocks
        ]
        return replace(self, blocks=blocks)

    def gap_counts(self, encoded: np.ndarray) -> dict[str, int]:
        """How many of these encoded rows lack each column."""
        counts: dict[str, int] = {}
        for block, part in self.by_block(encoded):
            if isinstance(block, Numbers):
                counts |= zip(block.columns, np.isnan(part).sum(0).tolist(), strict=True)
            else:  # a category or a text is missing in all of its features at once
                counts[block.column] = int(np.isnan(part[:, 0]).sum())
        return counts

    def _join(self, parts: list[np.ndarray], where: str) -> np.ndarray:
        """The blocks' rows side by side, with a warning of any column that has no value."""
        joined = side_by_side(parts)
        if len(joined) < _ROWS_TO_MISS_A_COLUMN or not has_gaps(joined[0]):
            return joined
        if empty := [name for name, count in self.gap_counts(joined).items() if count == len(joined)]:
            warn(
                f"In {where}, {listing(empty)} are empty in every row, so the labels rest on guesses at them.",
                DataWarning,
            )
        return joined


def read_columns(
    frame: pd.DataFrame, forced: Mapping[str, cells.Kind]
) -> tuple[dict[str, cells.Kind], dict[str, cells.Column]]:
    """Each column's kind, and the columns whose parsed cells the blocks will need. The rest would only hold memory."""
    kinds: dict[str, cells.Kind] = {}
    parsed = {}
    for name, values in frame.items():
        column = cells.Column(values)
        if name not in forced:
            kinds[name] = column.kind()
        elif column.text.isna().all():
            kinds[name] = "empty"
        else:
            kinds[name] = forced[name]
        if kinds[name] in _NUMERIC + _MEDIA:
            parsed[name] = column
    if _of_kind(kinds, *_NUMERIC):  # with no measurements beside them, pictures that are absent are an error
        guessed = [name for name in _of_kind(kinds, "image") if name not in forced]
        folder = frame.attrs.get(FOLDER, "")
        absent = [name for name in guessed if not _has_any_file(parsed[name].text, folder)]
        if absent:
            warn(
                f"The images that {listing(absent)} name are not found from {folder or '.'}, and are not used.",
                DataWarning,
            )
        kinds |= dict.fromkeys(absent, "file")
    return kinds, parsed


def _default_weights(
    fitted: list[tuple[Numbers | Category, np.ndarray]], confounder: Confounder, exempt: Collection[str]
) -> dict[str, float]:
    """Weigh the columns by their relevance, but for those that the user has spoken of, and say which count less."""
    columns: dict[str, np.ndarray] = {}
    two_valued: dict[str, float] = {}
    exempt = set(exempt)
    dates: set[str] = set()
    for block, values in fitted:
        if isinstance(block, Category):
            columns[block.column] = values
        else:
            columns |= zip(block.columns, block.scores(values).T[:, :, None], strict=True)
            dates |= set(dict(block.dates))
            two_valued |= _as_categories(block.columns, values)
            if block.scaling.spreads is None:
                exempt |= set(block.columns)
    if exempt >= set(columns):
        return {}
    relevance = Relevance.of(columns, confounder, dates)
    if copies := [name for name in relevance.copies if name not in exempt]:
        notice(f"Columns that repeat one another count once: {listing(copies)}.")
    if unrelated := [name for name in relevance.unrelated if name not in exempt]:
        notice(f"Unrelated to the other columns, and given little weight: {listing(unrelated)} (see --feature-weight).")
    return {name: own * two_valued.get(name, 1.0) for name, own in relevance.weights.items() if name not in exempt}


def _as_categories(names: list[str], values: np.ndarray) -> dict[str, float]:
    """The weight at which a standardised column of two values, such as 0 and 1, counts as one of yes and no would."""
    n_low, n_high = ((values == end.reduce(values)).sum(0) for end in (np.fmin, np.fmax))
    has_two = (n_low + n_high == (~np.isnan(values)).sum(0)) & (n_low > 0)
    return {names[at]: 2 * n_low[at] * n_high[at] / (n_low[at] + n_high[at]) ** 2 for at in np.flatnonzero(has_two)}


def _has_any_file(paths: pd.Series, folder: str) -> bool:
    known = paths.dropna()
    return any(os.access(Path(folder, path), os.F_OK) for path in known.iloc[:: len(known) // _PATHS_TO_TRY + 1])


def _announce_gaps(counts: Mapping[str, int], n_rows: int) -> None:
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    if not names:
        return
    told = ", ".join(f"{name!r} ({counts[name]:,})" for name in names[:_COLUMNS_WITH_GAPS_TOLD])
    n_others = len(names) - _COLUMNS_WITH_GAPS_TOLD
    others = f" and {counted(n_others, 'more column')}" if n_others > 0 else ""
    notice(f"Gaps in the {n_rows:,} rows, each filled from the rest of its row: {told}{others}.")


def _feature_columns(kinds: Mapping[str, cells.Kind], where: str) -> list[str]:
    """The columns that can be features. The user is told how they are read, and which are set aside."""
    for kind, message in _NOTICES.items():
        if names := _of_kind(kinds, kind):
            notice(message.format(listing(names)))
    columns = _of_kind(kinds, *_NUMERIC, "category", *_MEDIA)
    if not columns:
        raise InputError(
            f"No column of {where} can be a feature: {listing(kinds)} are empty or only name the rows. "
            "--text, --categorical or --continuous says how to read one."
        )
    return columns


def _of_kind(kinds: Mapping[str, cells.Kind], *wanted: str) -> list[str]:
    return [name for name, kind in kinds.items() if kind in wanted]
