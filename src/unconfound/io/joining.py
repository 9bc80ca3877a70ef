"""Other files, brought into the order of the main one's rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.numbers import parse_numbers
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn
from unconfound.io.table import FILE, Table

_IDS_QUOTED = 3  # in a message
_LEAST_SHARE_OF_IDS = 0.5  # of a column's cells that are the main file's ids, for it to be taken as the id column


def on_ids(frame: pd.DataFrame, ids: pd.Series, main_ids: pd.Series, path: Path) -> pd.DataFrame:
    """The rows of `frame`, whose ids are `ids`, in the order of `main_ids`. One that the file lacks is all missing."""
    keys = _keys(ids, str(path))
    main_keys = _keys(main_ids, "the main file")
    is_matched = main_keys.isin(keys)
    if not is_matched.any():
        raise InputError(
            f"No id in {path} ({_examples(keys)}) is in the main file ({_examples(main_keys)}). Spell them alike."
        )
    lacking = main_keys[~is_matched]
    if len(lacking):
        warn(
            f"{path} lacks {counted(len(lacking), 'row')}, which go without its columns: {_examples(lacking)}.",
            DataWarning,
        )
    extra = keys[~keys.isin(main_keys)]
    if len(extra):
        warn(
            f"Left out {counted(len(extra), 'row')} of {path} that the main file lacks: {_examples(extra)}.",
            DataWarning,
        )
    return frame.set_axis(keys).reindex(main_keys).set_axis(main_ids.index)


def in_row_order(table: Table) -> Table:
    """A result of ours numbers its rows, and may have been sorted since."""
    numbers = parse_numbers(table.frame.get("row", []))
    is_ours = np.array_equal(np.sort(numbers), np.arange(1, len(table.frame) + 1))
    if not is_ours:
        return table
    return replace(table, frame=table.frame.iloc[np.argsort(numbers)])


def with_metadata(main: Table, metadata: Table, path: Path, id_column: str | None) -> Table:
    """The main table with the metadata's columns, which are never features. Without ids on both sides, by position."""
    if _is_about_files(metadata.frame, main.frame):
        return with_columns(main, _by_file(metadata.frame, main.frame, path))
    main_key = id_column if id_column in main.frame else main.row_names
    metadata_key = next((name for name in (id_column, main_key, metadata.row_names) if name in metadata.frame), None)
    if main_key is not None and metadata_key is None:
        metadata_key = _column_holding(main.frame[main_key], metadata.frame)

    if main_key is not None and metadata_key is not None:
        main_ids = main.frame[main_key]
        extra = on_ids(metadata.frame, metadata.frame[metadata_key], main_ids, path)
        extra = extra.assign(**{metadata_key: main_ids})  # a row that the metadata lacks keeps its id
    elif not main.is_ordered:
        raise InputError(f"A Delta table has no order, so {path} cannot be paired by position. Join them with --id.")
    else:
        extra = _by_position(in_row_order(metadata).frame, main.frame, path)
    return replace(with_columns(main, extra), row_names=main.row_names or metadata_key)


def with_columns(main: Table, extra: pd.DataFrame) -> Table:
    added = [name for name in extra if name not in main.frame]
    frame = main.frame.assign(**{name: extra[name] for name in added})
    return replace(main, frame=frame, annotations=[*main.annotations, *added])


def _is_about_files(metadata: pd.DataFrame, main: pd.DataFrame) -> bool:
    """Whether it is a sample sheet, with one row for each of several input files."""
    if FILE not in metadata or FILE not in main:
        return False
    return metadata[FILE].is_unique and not main[FILE].is_unique and _text(main[FILE]).isin(_text(metadata[FILE])).any()


def _by_file(metadata: pd.DataFrame, main: pd.DataFrame, path: Path) -> pd.DataFrame:
    files = _text(main[FILE])
    keys = _keys(metadata[FILE], str(path))
    if len(lacking := files[~files.isin(keys)].unique()):
        raise InputError(f"The column {FILE!r} of {path} lacks {_examples(lacking)}. Give each file a row.")
    notice(f"Each row of {path} describes all the rows of one file.")
    return metadata.set_axis(keys).reindex(files).set_axis(main.index)


def _column_holding(ids: pd.Series, frame: pd.DataFrame) -> str | None:
    """The ids may be there under another heading."""
    keys = _text(ids)
    for name, column in frame.items():
        if _text(column).isin(keys).mean() > _LEAST_SHARE_OF_IDS and column.is_unique:
            return name
    # Two lists of names that differ are ids spelled in two ways, and pairing them by position would be a guess.
    first = frame.iloc[:, 0]
    are_names = first.is_unique and parse_numbers(first).isna().all() and parse_numbers(ids).isna().all()
    return first.name if are_names and len(frame) > 2 else None


def _by_position(metadata: pd.DataFrame, main: pd.DataFrame, path: Path) -> pd.DataFrame:
    if len(metadata) != len(main):
        raise InputError(
            f"{path} has {counted(len(metadata), 'row')} and the main file {len(main):,}, so they "
            "cannot be paired by position. Give both an id column and name it with --id, or check the header."
        )
    # A shared column that differs shows that the rows are in another order.
    for name in metadata.columns.intersection(main.columns):
        if not _text(metadata[name]).equals(_text(main[name])):
            raise InputError(f"Both files have a column {name!r}, and it differs. To join on it, pass --id {name}.")
    notice(f"The rows of {path} are paired with the main file's by position.")
    return metadata.set_axis(main.index)


def _examples(keys: pd.Index) -> str:
    return listing(keys, _IDS_QUOTED)


def _text(ids: pd.Series) -> pd.Index:
    """So that 7, 7.0 and "7" are one id. A missing one is empty."""
    return pd.Index(ids.convert_dtypes().astype("string").fillna("").to_numpy(object))


def _keys(ids: pd.Series, where: str) -> pd.Index:
    keys = _text(ids)
    is_blank = keys == ""
    if is_blank.any():
        raise InputError(f"Row {is_blank.argmax() + 1:,} of {where} has no id, so it cannot be joined. Give it one.")
    if keys.has_duplicates:
        repeated = _examples(keys[keys.duplicated()].unique())
        raise InputError(f"In {where}, the id {repeated} repeats, so its rows cannot be joined. Keep one row for each.")
    return keys
