"""The tables of several files as one, with a column that says which file each row came from."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import FOLDER, IMAGE_ENDINGS, NamedMatrix, stacked_tables, stacked_views
from unconfound.data.groups import group_name
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn
from unconfound.io.table import FILE, Table

_OTHER_FILE_COLUMN = "input_file"  # where the files have a column `file` of their own
_LEAST_SHARE_OF_GENES = 0.5  # of the narrowest file's; under it, the files probably name their genes differently
_FEWEST_SHARED = 10  # columns; with fewer, one that a file lacks is more likely misspelt than unmeasured
_NAMES_QUOTED = 3  # in a message


def stacked(tables: dict[str, Table], unused: Collection[str]) -> Table:
    """`tables` go by their files' names. The `unused` columns need not be in all of them."""
    tables = _with_one_id_column(tables)
    annotations = list(dict.fromkeys(name for table in tables.values() for name in table.annotations))
    optional = {*annotations, *unused}
    tables = _with_shared_measurements(tables, optional)
    first = next(iter(tables.values()))
    _require_same_columns(tables, optional)
    _require_same_kinds(tables, optional)
    views = _stacked_views(tables)
    frame = _stacked_frames([table.frame for table in tables.values()], annotations)
    files = pd.Series(list(tables)).repeat([len(table.frame) for table in tables.values()]).reset_index(drop=True)
    column = _OTHER_FILE_COLUMN if FILE in frame else FILE
    if column in frame:
        raise InputError(f"The files have columns called {FILE!r} and {column!r}, and one is needed. Rename it.")
    frame[column] = files
    notice(f"Read {counted(len(tables), 'file')} as one table. The column {column!r} says which a row came from.")
    if first.row_names is not None and _repeats_between_files(frame[first.row_names], files):
        frame[first.row_names] = files + ":" + _as_text(frame[first.row_names])
        notice(f"Row names repeat between files, so each starts with its file's: {frame[first.row_names][0]!r}.")
    stored = None
    if any(table.stored is not None for table in tables.values()):
        stored = stacked_tables([table.as_stored() for table in tables.values()])
    return replace(first, frame=frame, annotations=[*annotations, column], views=views, stored=stored)


def _with_one_id_column(tables: dict[str, Table]) -> dict[str, Table]:
    """Each file may have its own heading for its row names."""
    headings = [table.row_names for table in tables.values()]
    if None in headings:
        return {name: replace(table, row_names=None) for name, table in tables.items()}
    heading = headings[0]
    renamed = {}
    for name, table in tables.items():
        frame = table.frame
        if table.row_names != heading:
            frame = frame.drop(columns=heading, errors="ignore").rename(columns={table.row_names: heading})
        annotations = [each for each in table.annotations if each in frame]
        renamed[name] = replace(table, frame=frame, row_names=heading, annotations=annotations)
    return renamed


def _with_shared_measurements(tables: dict[str, Table], optional: set[str]) -> dict[str, Table]:
    """Of many columns of numbers, keep those that every file has."""
    numeric = {file: table.frame.select_dtypes("number").columns for file, table in tables.items()}
    in_all = set.intersection(*(set(table.frame) for table in tables.values()))
    unshared = set().union(*numeric.values()) - in_all - optional
    if not unshared or min(len(in_all.intersection(names)) for names in numeric.values()) < _FEWEST_SHARED:
        return tables
    _shared_features({file: names.difference(list(optional), sort=False) for file, names in numeric.items()})
    return {
        file: replace(table, frame=table.frame.drop(columns=list(unshared), errors="ignore"))
        for file, table in tables.items()
    }


def _require_same_columns(tables: dict[str, Table], optional: set[str]) -> None:
    (first_name, first), *others = tables.items()
    for name, table in others:
        if bool(table.views) != bool(first.views):
            raise InputError(f"Of {first_name} and {name}, one is a table and one a matrix. Save them in one format.")
        if unshared := (set(table.frame) ^ set(first.frame)) - optional:
            raise InputError(
                f"Only one of {first_name} and {name} has {listing(sorted(unshared))}. Give the files the same "
                "columns, or --drop these. Other columns for the same rows go in --metadata or --view NAME=FILE."
            )


def _require_same_kinds(tables: dict[str, Table], optional: set[str]) -> None:
    """A column that is written otherwise in one file would mark that file's rows."""
    (first_name, first), *others = tables.items()
    for name, table in others:
        for column in first.frame.columns.difference(list(optional), sort=False):
            pair = [each.frame[column] for each in (first, table)]
            are_numbers = [each.dtype.kind in "iuf" and each.notna().any() for each in pair]
            if any(are_numbers) and any(isinstance(each.dtype, pd.CategoricalDtype) for each in pair):
                raise InputError(
                    f"{column!r} holds numbers in one of {first_name} and {name}, and labels in the other. Say which "
                    f"is meant: --continuous {column} or --categorical {column}."
                )
            if first.symbols.get(column) != table.symbols.get(column) and all(are_numbers):
                signs = [repr(each.symbols.get(column, "no sign")) for each in (first, table)]
                if column in first.symbols and column in table.symbols:
                    raise InputError(f"{column!r} is in {signs[0]} in {first_name} and {signs[1]} in {name}. Use one.")
                warn(
                    f"{column!r} has {signs[0]} in {first_name} and {signs[1]} in {name}. No unit is converted.",
                    DataWarning,
                )


def _stacked_frames(frames: list[pd.DataFrame], annotations: Collection[str]) -> pd.DataFrame:
    folders = {frame.attrs.get(FOLDER, "") for frame in frames}
    if len(folders) > 1:
        frames = [_with_whole_paths(frame, annotations) for frame in frames]
    joined = stacked_tables(frames, ignore_index=True)
    for name in joined.columns[joined.dtypes == np.dtype(object)]:
        # The batch 1 of a Parquet file is the batch "1" of a CSV file.
        if pd.api.types.infer_dtype(joined[name]) in ("mixed", "mixed-integer"):
            joined[name] = _as_text(joined[name])
    joined.attrs = {**frames[0].attrs, FOLDER: folders.pop() if len(folders) == 1 else ""}
    return joined


def _with_whole_paths(frame: pd.DataFrame, annotations: Collection[str]) -> pd.DataFrame:
    """The paths of images count from each file's own folder."""
    folder = Path(frame.attrs.get(FOLDER, ""))

    def whole(cell: Any) -> Any:
        is_image = isinstance(cell, str) and cell.lower().endswith(IMAGE_ENDINGS) and (folder / cell).is_file()
        return str(folder / cell) if is_image else cell

    texts = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and name not in annotations]
    return frame.assign(**{name: frame[name].map(whole) for name in texts})


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(group_name, na_action="ignore")


def _repeats_between_files(ids: pd.Series, files: pd.Series) -> bool:
    pairs = pd.DataFrame({"id": ids, "file": files}).dropna().drop_duplicates()
    return bool(pairs["id"].duplicated().any())


def _stacked_views(tables: dict[str, Table]) -> dict[str, Any]:
    names = list(dict.fromkeys(name for table in tables.values() for name in table.views))
    shared = [name for name in names if all(name in table.views for table in tables.values())]
    if names and not shared:
        raise InputError(f"The files have the views {listing(names)}, and none is in all of them. Name them alike.")
    if unshared := [name for name in names if name not in shared]:
        warn(f"Set aside the views {listing(unshared)}, which only some of the files have.", DataWarning)
    return {name: _stacked_view({file: table.views[name] for file, table in tables.items()}) for name in shared}


def _stacked_view(views: dict[str, Any]) -> Any:
    if any(isinstance(view, NamedMatrix) for view in views.values()):
        views = _with_shared_columns(views)
    (first_name, first), *others = views.items()
    for name, view in others:
        if view.shape[1:] != first.shape[1:]:
            raise InputError(
                f"A row of {name} has the shape {view.shape[1:]}, and one of {first_name} {first.shape[1:]}. "
                "Make them alike."
            )
    return stacked_views(list(views.values()))


def _with_shared_columns(views: dict[str, Any]) -> dict[str, NamedMatrix]:
    """Match the columns by their names, if they have any. The rows' names are in the stacked table."""
    named = {file: replace(NamedMatrix.of(view), index=None) for file, view in views.items()}
    unnamed = [file for file, view in named.items() if view.columns is None]
    if len(unnamed) == len(named):
        return named
    if unnamed:
        raise InputError(f"The columns of {listing(unnamed)} have no names, so they cannot be matched. Name them.")
    columns = {file: pd.Index(view.columns) for file, view in named.items()}
    shared = _shared_features(columns)
    return {
        file: view if columns[file].equals(shared) else view.with_columns(columns[file].get_indexer(shared))
        for file, view in named.items()
    }


def _shared_features(columns: dict[str, pd.Index]) -> pd.Index:
    """Find and report those that every file has. Zeros for a gene that a file lacks would mark that file."""
    shared, *others = columns.values()
    every = shared
    for names in others:
        shared = shared[shared.isin(names)]
        every = every.union(names, sort=False)
    examples = "; ".join(f"{file} has {listing(names, 2)}" for file, names in list(columns.items())[:_NAMES_QUOTED])
    if shared.empty:
        raise InputError(f"No gene or other feature is in all of the files: {examples}. Name them alike.")
    message = f"Kept the {counted(len(shared), 'feature')} that every file has, of {len(every):,}."
    if len(shared) < _LEAST_SHARE_OF_GENES * min(map(len, columns.values())):
        warn(f"{message} Check that they are named alike: {examples}.", DataWarning)
    elif len(shared) < len(every):
        notice(f"{message} Set aside {listing(every.difference(shared, sort=False), _NAMES_QUOTED)}.")
    return shared
