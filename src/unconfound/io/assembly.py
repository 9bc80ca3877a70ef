"""From the files and flags of a command to a Dataset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.dataset import ONLY_VIEW, Dataset, Source
from unconfound.errors import InputError, counted, listing, notice, unknown_name, warn
from unconfound.io.reading import ENDINGS, read_table
from unconfound.io.selection import select
from unconfound.io.table import Roles, Spelling, Table

_MAIN_VIEW = "main"
_FEWEST_ROWS_TO_SPOT_AN_ID = 20


@dataclass(frozen=True)
class Columns:
    """What the flags say of the columns."""

    confounders: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    truth: str | None = None
    drop: Sequence[str] = ()
    views: Sequence[str] = ()  # each is NAME=COLUMNS or NAME=FILE


@dataclass(frozen=True)
class Assembled:
    dataset: Dataset
    ids: pd.Series
    confounder: pd.DataFrame
    truth: pd.Series | None = None


def for_fit(path: Path, spelling: Spelling, columns: Columns) -> Assembled:
    selections, files = _views(columns.views)
    table, id_column = _main_table(path, spelling, columns, None)
    frame, joined = table.frame, _joined(files, spelling, table, id_column)
    named = {*columns.confounders, id_column, columns.truth}
    everywhere = [*frame, *(name for view in joined.values() for name in view)]
    dropped = {name for text in columns.drop for name in select(text, list(dict.fromkeys(everywhere)))}
    reserved = {name for name in named | dropped if name}

    views = {name: frame[select(text, list(frame), reserved)] for name, text in selections.items()}
    if views:
        if unused := [name for name in frame if name not in reserved and all(name not in v for v in views.values())]:
            notice(f"Set aside {listing(unused)}, which no view names.")
    elif features := _features(table, reserved):
        if _MAIN_VIEW in joined:
            raise InputError(f"The view of {path}'s own columns is called {_MAIN_VIEW!r}. Give yours another name.")
        views = {_MAIN_VIEW if joined else ONLY_VIEW: frame[features]}
    views |= {name: view[[column for column in view if column not in reserved]] for name, view in joined.items()}
    if not views or any(view.empty for view in views.values()):
        raise InputError("No column is left to be a feature. Each file needs columns besides those that you named.")

    source = Source(
        from_file=True, id_column=id_column, numbered_width=_numbered_width(table), joined_views=list(joined)
    )
    truth = None if columns.truth is None else frame[columns.truth]
    return Assembled(
        Dataset(views, source), _ids(frame, id_column), frame[list(dict.fromkeys(columns.confounders))], truth
    )


def for_prediction(path: Path, spelling: Spelling, columns: Columns, source: Source, fitted: list[str]) -> Assembled:
    """`fitted` holds the names of the model's features, if it knows them."""
    selections, files = _views(columns.views)
    if selections:
        raise InputError("The model knows its views' columns, so predict takes only --view NAME=FILE.")
    table, id_column = _main_table(path, spelling, columns, source.id_column)
    frame, width = table.frame, _numbered_width(table)
    if not fitted or (width and width != source.numbered_width):
        # One side has no names, or the numbers have shifted. Features then go by position, and their count must match.
        features = frame[_features(table, {name for name in (*columns.confounders, id_column) if name}, spot_ids=False)]
        if fitted and features.shape[1] != len(fitted):
            raise InputError(
                f"{path} has {len(frame):,} rows of {features.shape[1]:,} unnamed columns, but the model takes "
                f"{len(fitted):,} features. Give just those, in their order, with one row for each sample."
            )
        views = {ONLY_VIEW: features.set_axis(fitted, axis=1) if fitted else features}
    else:
        views = {ONLY_VIEW: frame}
    dataset = Dataset(views | _joined(files, spelling, table, id_column))
    return Assembled(dataset, _ids(frame, id_column), frame[list(dict.fromkeys(columns.confounders))])


def _views(flags: Sequence[str]) -> tuple[dict[str, str], dict[str, Path]]:
    """The views that are columns of the main file, and those that are files of their own."""
    views: dict[str, str] = {}
    for flag in flags:
        name, _, text = (part.strip() for part in flag.partition("="))
        if not name or not text:
            raise InputError(f"--view takes NAME=COLUMNS or NAME=FILE, as in --view money=income,debt; got {flag!r}.")
        if name in views:
            raise InputError(f"Two views are called {name!r}. Give each its own name.")
        views[name] = text
    files = {name: Path(text).expanduser() for name, text in views.items() if text.lower().endswith(ENDINGS)}
    return {name: text for name, text in views.items() if name not in files}, files


def _main_table(path: Path, spelling: Spelling, columns: Columns, usual_id: str | None) -> tuple[Table, str | None]:
    """The table, with its rows numbered from 1 as messages give them, and its id column."""
    verbatim = [name for name in (columns.id, usual_id, columns.truth, *columns.categorical) if name]
    table = read_table(path, spelling, Roles(verbatim, columns.confounders))
    _require_columns(table, path, [*columns.confounders, columns.id, columns.truth])
    if usual_id not in table.frame or (table.numbered and usual_id and usual_id.isdecimal()):
        usual_id = None  # a position may by now hold another column
    id_column = columns.id or usual_id or table.row_names
    if id_column is not None and id_column == table.row_names and columns.id is None:
        notice(f"The file's index ({id_column!r}) names the rows, and is not a feature.")
    return replace(table, frame=table.frame.set_axis(pd.RangeIndex(1, len(table.frame) + 1))), id_column


def _joined(files: dict[str, Path], spelling: Spelling, main: Table, id_column: str | None) -> dict[str, pd.DataFrame]:
    """Each file's features, in the order of the main table's rows. A row that a file lacks is all missing."""
    if not files:
        return {}
    if id_column is None:
        raise InputError("Views in separate files are joined on an id. Name its column with --id.")
    wanted, views = _keys(main.frame[id_column], "the main file"), {}
    for name, path in files.items():
        table = read_table(path, spelling, Roles([id_column]))
        _require_columns(table, path, [id_column])
        keys = _keys(table.frame[id_column], str(path))
        if not (matched := wanted.isin(keys)).any():
            raise InputError(
                f"No id in {path} ({listing(keys, 3)}) is in the main file ({listing(wanted, 3)}). Spell them alike."
            )
        if len(lacking := wanted[~matched]):
            warn(f"{path} lacks {counted(len(lacking), 'row')}, which go without its view: {listing(lacking, 3)}.")
        if len(extra := keys[~keys.isin(wanted)]):
            warn(f"Left out {counted(len(extra), 'row')} of {path} that the main file lacks: {listing(extra, 3)}.")
        features = table.frame[_features(table, {id_column}, spot_ids=False)]
        views[name] = features.set_axis(keys).reindex(wanted).set_axis(main.frame.index)
    return views


def _keys(ids: pd.Series, where: str) -> pd.Index:
    keys = pd.Index(ids.convert_dtypes().astype("string").fillna("").to_numpy(object))
    if (keys == "").any():
        raise InputError(
            f"Row {(keys == '').argmax() + 1:,} of {where} has no id, so it cannot be joined. Give it one."
        )
    if keys.has_duplicates:
        repeated = listing(keys[keys.duplicated()].unique(), 3)
        raise InputError(f"In {where}, the id {repeated} repeats, so its rows cannot be joined. Keep one row for each.")
    return keys


def _require_columns(table: Table, path: Path, names: Sequence[str | None]) -> None:
    for name in names:
        if name is not None and name not in table.frame:
            hint = ""
            if table.frame.shape[1] == 1:
                hint = " The file was read as one column: --separator says what divides them."
            elif name.isdecimal():
                hint = " Columns count from 1." if table.numbered else " If the file has no header, pass --no-header."
            raise InputError(f"{path}: {unknown_name('column', name, [*table.annotations, *table.frame])}{hint}")


def _features(table: Table, reserved: set[str], *, spot_ids: bool = True) -> list[str]:
    aside = {*table.annotations, table.row_names}
    free = [name for name in table.frame if name not in reserved]
    if described := [name for name in free if name in aside]:
        notice(f"Set aside {listing(described)}, which describe the rows and are not features.")
    if spot_ids and (ids := [name for name in free if name not in aside and _is_numeric_id(table.frame[name])]):
        notice(f"Set aside {listing(ids)}, which only number the rows. --id keeps such a column in the results.")
        aside.update(ids)
    return [name for name in free if name not in aside]


def _is_numeric_id(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or len(column) < _FEWEST_ROWS_TO_SPOT_AN_ID:
        return False
    if re.search(r"(^|[\W_])(id|ID|Id)$|[a-z]I[dD]$", str(column.name)):
        return column.is_unique and bool((column % 1 == 0).all())
    return column.iloc[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _numbered_width(table: Table) -> int:
    return table.frame.shape[1] - len(table.annotations) if table.numbered else 0


def _ids(frame: pd.DataFrame, id_column: str | None) -> pd.Series:
    if id_column is None:
        return pd.Series(frame.index, name="row")
    return frame[id_column].rename("id" if id_column.startswith("Unnamed: 0") else id_column)
