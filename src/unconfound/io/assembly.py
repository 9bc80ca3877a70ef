"""From the files and flags of a command to a Dataset."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import ONLY_VIEW, Dataset, NamedMatrix, Source, stacked_tables
from unconfound.data.matrices import side_by_side
from unconfound.errors import InputError, listing, notice, unknown_name
from unconfound.io import joining, single_cell
from unconfound.io.reading import ENDINGS, read_table
from unconfound.io.selection import select
from unconfound.io.table import ReadOptions, Roles, Table

_MAIN_VIEW = "main"


@dataclass(frozen=True)
class Columns:
    """What the flags say of the columns."""

    confounders: Sequence[str] = ()
    verbatim: Sequence[str] = ()  # to be read as typed, though they may look like numbers
    id: str | None = None
    truth: str | None = None
    drop: Sequence[str] = ()
    views: Sequence[str] = ()  # each is NAME=COLUMNS or NAME=FILE
    metadata: Path | None = None
    keep: Sequence[str] = ()
    labels: str | None = None  # clusters to audit; there then need be no features
    embedding: str | None = None  # the space that they were found in: columns, an obsm entry or a file

    def files(self) -> list[Path]:
        return [*self.view_files, *filter(None, [self.metadata, self.embedding_file])]

    def roles(self, usual_id: str | None) -> Roles:
        verbatim = [name for name in (self.id, usual_id, self.truth, self.labels, *self.verbatim) if name]
        return Roles(verbatim, [*self.confounders, *self.keep])

    @property
    def view_files(self) -> list[Path]:
        return list(_views(self.views)[1].values())

    @property
    def embedding_file(self) -> Path | None:
        return (
            Path(self.embedding).expanduser() if self.embedding and self.embedding.lower().endswith(ENDINGS) else None
        )


@dataclass(frozen=True)
class Assembled:
    dataset: Dataset
    ids: pd.Series
    confounder: pd.DataFrame
    truth: pd.Series | None = None
    labels: pd.Series | None = None
    embedding: Any = None
    keep: pd.DataFrame | None = None
    is_numbered: bool = False  # the ids are only the rows' numbers

    @classmethod
    def joined(cls, pieces: Sequence["Assembled"]) -> "Assembled":
        tables = {name: stacked_tables([getattr(each, name) for each in pieces]) for name in pieces[0]._tables()}
        return replace(pieces[0], dataset=Dataset.joined([each.dataset for each in pieces]), **tables)

    def __getitem__(self, rows: np.ndarray) -> "Assembled":
        return replace(
            self, dataset=self.dataset[rows], **{name: table.iloc[rows] for name, table in self._tables().items()}
        )

    @property
    def layout(self) -> list[str]:
        """The kind of id; and the features' names, or else their shape."""
        views = self.dataset.views.values()
        names = [str(name) for view in views for name in (view if isinstance(view, pd.DataFrame) else [view.shape[1:]])]
        return [f"{self.ids.name} as {pd.api.types.infer_dtype(self.ids)}", *names]

    def _tables(self) -> dict[str, Any]:
        return {name: table for name, table in vars(self).items() if isinstance(table, pd.Series | pd.DataFrame)}


def for_fit(path: Path, reading: ReadOptions, columns: Columns, table: Table | None = None) -> Assembled:
    """`table` is a part of the file that has already been read."""
    selections, files = _views(columns.views)
    table, id_column = _main_table(path, reading, columns, None, table)
    frame, joined = table.frame, _joined(files, reading, table, id_column, columns.verbatim)
    named = {*columns.confounders, *columns.keep, id_column, columns.truth, columns.labels}
    embedding = _embedding(path, reading, columns, table, id_column)
    named |= set(embedding) if isinstance(embedding, pd.DataFrame) and not columns.embedding_file else set()
    everywhere = [*frame, *table.views, *(name for view in joined.values() for name in view)]
    dropped = {name for text in columns.drop for name in select(text, list(dict.fromkeys(everywhere)))}
    reserved = {name for name in named | dropped if name}

    views: dict[str, Any] = {name: frame[select(text, list(frame), reserved)] for name, text in selections.items()}
    if views:
        if unused := [name for name in frame if name not in reserved and all(name not in v for v in views.values())]:
            notice(f"Set aside {listing(unused)}, which no view names.")
    elif table.views:
        views = {name: view for name, view in _own_views(table, joined).items() if name not in dropped}
    elif features := _features(table, reserved):
        if _MAIN_VIEW in joined:
            raise InputError(f"The view of {path}'s own columns is called {_MAIN_VIEW!r}. Give yours another name.")
        views = {_MAIN_VIEW if joined else ONLY_VIEW: frame[features]}
    views |= {name: view[[column for column in view if column not in reserved]] for name, view in joined.items()}
    if (not views and columns.labels is None) or any(not view.shape[1] for view in views.values()):
        raise InputError("No column is left to be a feature. Each file needs columns besides those that you named.")

    source = Source(
        from_file=True,
        layer=reading.layer,
        obsm=reading.obsm,
        id_column=id_column,
        numbered_width=_numbered_width(table),
        joined_views=list(joined),
    )
    truth, labels = (None if name is None else frame[name] for name in (columns.truth, columns.labels))
    confounder = frame[list(dict.fromkeys(columns.confounders))]
    keep = frame[list(dict.fromkeys(columns.keep))] if columns.keep else None
    return Assembled(
        Dataset(views, source), _ids(frame, id_column), confounder, truth, labels, embedding, keep, id_column is None
    )


def for_prediction(
    path: Path, reading: ReadOptions, columns: Columns, source: Source, fitted: list[str], table: Table | None = None
) -> Assembled:
    """`fitted` holds the names of the model's features, if it knows them."""
    selections, files = _views(columns.views)
    if selections:
        raise InputError("The model knows its views' columns, so predict takes only --view NAME=FILE.")
    table, id_column = _main_table(path, reading, columns, source.id_column, table)
    frame, width = table.frame, _numbered_width(table)
    views: dict[str, Any]
    if table.views:
        views = _own_views(table, files)
    elif not fitted or (width and width != source.numbered_width):
        # One side has no names, or the numbers have shifted. Features then go by position, and their count must match.
        features = frame[_features(table, {name for name in (*columns.confounders, id_column) if name})]
        if fitted and features.shape[1] != len(fitted):
            raise InputError(
                f"{path} has {len(frame):,} rows of {features.shape[1]:,} unnamed columns, but the model takes "
                f"{len(fitted):,} features. Give just those, in their order, with one row for each sample."
            )
        views = {ONLY_VIEW: features.set_axis(fitted, axis=1) if fitted else features}
    else:
        views = {ONLY_VIEW: frame}
    dataset = Dataset(views | _joined(files, reading, table, id_column, columns.verbatim))
    return Assembled(
        dataset, _ids(frame, id_column), frame[list(dict.fromkeys(columns.confounders))], is_numbered=id_column is None
    )


def _embedding(path: Path, reading: ReadOptions, columns: Columns, table: Table, id_column: str | None) -> Any:
    if columns.embedding is None:
        return None
    if (file := columns.embedding_file) is not None and id_column is not None:
        return _joined({"": file}, ReadOptions(), table, id_column, ())[""]
    if file is not None:
        other = read_table(file, ReadOptions(), Roles())
        return other.frame[_features(other, {"row"})]
    if path.suffix.lower() in single_cell.ENDINGS:
        entry = read_table(path, replace(reading, layer=None, obsm=columns.embedding), Roles())
        return side_by_side([view.matrix for view in entry.views.values()])
    return table.frame[select(columns.embedding, list(table.frame))]


def _own_views(table: Table, joined: Collection[str]) -> dict[str, Any]:
    """Those of a file that is no table. They are already in the order of its rows, and take its numbers."""
    views = {
        name: replace(v, index=table.frame.index) if isinstance(v, NamedMatrix) else v
        for name, v in table.views.items()
    }
    return {_MAIN_VIEW if joined and name == ONLY_VIEW else name: view for name, view in views.items()}


def _views(flags: Sequence[str]) -> tuple[dict[str, str], dict[str, Path]]:
    """The views that are columns of the main file, and those that are files of their own."""
    views: dict[str, str] = {}
    for flag in flags:
        name, _, text = (part.strip() for part in flag.partition("="))
        if not name or not text:
            raise InputError(f"--view takes NAME=COLUMNS or NAME=FILE, as in --view money=income,debt; got {flag!r}.")
        if name == ONLY_VIEW:
            raise InputError(f"{name!r} stands for a whole table. Give the view another name.")
        if name in views:
            raise InputError(f"Two views are called {name!r}. Give each its own name.")
        views[name] = text
    files = {name: Path(text).expanduser() for name, text in views.items() if text.lower().endswith(ENDINGS)}
    return {name: text for name, text in views.items() if name not in files}, files


def _main_table(
    path: Path, reading: ReadOptions, columns: Columns, usual_id: str | None, table: Table | None
) -> tuple[Table, str | None]:
    """The table, with its rows numbered from 1 as messages give them, and its id column."""
    roles = columns.roles(usual_id)
    table = table or read_table(path, reading, roles)
    if columns.metadata is not None:
        metadata = read_table(columns.metadata, replace(reading, header=True), roles)
        table = joining.with_metadata(table, metadata, columns.metadata, columns.id or usual_id)
    _require_columns(table, path, [*columns.confounders, *columns.keep, columns.id, columns.truth, columns.labels])
    is_expected = usual_id is not None
    if usual_id not in table.frame or (table.numbered and usual_id and usual_id.isdecimal()):
        usual_id = None  # a position may by now hold another column
    id_column = columns.id or usual_id or table.row_names
    if is_expected and id_column is None:
        notice("The rows are numbered, since the model's id column is not in this file. --id names another.")
    if id_column is not None and id_column == table.row_names and columns.id is None:
        notice(f"The column {id_column!r} names the rows, and is not a feature.")
    return replace(table, frame=table.frame.set_axis(pd.RangeIndex(len(table.frame)) + table.first_row + 1)), id_column


def _joined(
    files: dict[str, Path], reading: ReadOptions, main: Table, id_column: str | None, verbatim: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Each file's features, in the order of the main table's rows."""
    if files and id_column is None:
        raise InputError("Views in separate files are joined on an id. Name its column with --id.")
    views = {}
    for name, path in files.items():
        table = read_table(path, reading, Roles([str(id_column), *verbatim]))
        if table.views:
            raise InputError(f"{path} is no table, so it cannot be joined. Make it the main file.")
        key = str(id_column if id_column in table.frame else table.row_names or id_column)
        _require_columns(table, path, [key])
        features = table.frame[_features(table, {key})]
        views[name] = joining.on_ids(features, table.frame[key], main.frame[id_column], path)
    return views


def _require_columns(table: Table, path: Path, names: Sequence[str | None]) -> None:
    for name in names:
        if name is not None and name not in table.frame:
            hint = ""
            if table.frame.shape[1] == 1:
                hint = " The file was read as one column: --separator says what divides them."
            elif name.isdecimal():
                hint = " Columns count from 1." if table.numbered else " If the file has no header, pass --no-header."
            raise InputError(f"{path}: {unknown_name('column', name, [*table.annotations, *table.frame])}{hint}")


def _features(table: Table, reserved: set[str]) -> list[str]:
    aside = {*table.annotations, table.row_names}
    free = [name for name in table.frame if name not in reserved]
    if described := [name for name in free if name in aside]:
        notice(f"Set aside {listing(described)}, which describe the rows and are not features.")
    return [name for name in free if name not in aside]


def _numbered_width(table: Table) -> int:
    return table.frame.shape[1] - len(table.annotations) if table.numbered else 0


def _ids(frame: pd.DataFrame, id_column: str | None) -> pd.Series:
    if id_column is None:
        return pd.Series(frame.index, name="row")
    return frame[id_column].rename("id" if id_column.startswith("Unnamed: 0") else id_column)
