"""Other files, brought into the order of the main one's rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.errors import InputError, counted, listing, notice, warn
from unconfound.io.table import Table


def on_ids(frame: pd.DataFrame, ids: pd.Series, wanted: pd.Series, path: Path) -> pd.DataFrame:
    """The rows of `frame` whose `ids` are those `wanted`. One that the file lacks is all missing."""
    keys, targets = _keys(ids, str(path)), _keys(wanted, "the main file")
    if not (matched := targets.isin(keys)).any():
        raise InputError(
            f"No id in {path} ({listing(keys, 3)}) is in the main file ({listing(targets, 3)}). Spell them alike."
        )
    if len(lacking := targets[~matched]):
        warn(f"{path} lacks {counted(len(lacking), 'row')}, which go without its columns: {listing(lacking, 3)}.")
    if len(extra := keys[~keys.isin(targets)]):
        warn(f"Left out {counted(len(extra), 'row')} of {path} that the main file lacks: {listing(extra, 3)}.")
    return frame.set_axis(keys).reindex(targets).set_axis(wanted.index)


def in_row_order(table: Table) -> Table:
    """A result of ours numbers its rows, and may have been sorted since."""
    numbers = pd.to_numeric(table.frame.get("row", pd.Series()), "coerce")
    is_ours = np.array_equal(np.sort(numbers), np.arange(1, len(table.frame) + 1))
    return replace(table, frame=table.frame.iloc[np.argsort(numbers)]) if is_ours else table


def with_metadata(main: Table, metadata: Table, path: Path, id_column: str | None) -> Table:
    """The main table with the metadata's columns, which are never features. Without ids on both sides, by position."""
    own = id_column if id_column in main.frame else main.row_names
    theirs = next((name for name in (id_column, own, metadata.row_names) if name in metadata.frame), None)
    if own is not None and theirs is None:  # the ids may be there under another heading
        ids = _text(main.frame[own])
        theirs = next(
            (
                name
                for name in metadata.frame
                if _text(metadata.frame[name]).isin(ids).mean() > 0.5 and metadata.frame[name].is_unique
            ),
            None,
        )
    if own is not None and theirs is not None:
        extra = on_ids(metadata.frame, metadata.frame[theirs], main.frame[own], path)
        extra = extra.assign(**{theirs: main.frame[own]})
    else:
        metadata = in_row_order(metadata)
        if len(metadata.frame) != len(main.frame):
            raise InputError(
                f"{path} has {counted(len(metadata.frame), 'row')} and the main file {len(main.frame):,}, so they "
                "cannot be paired by position. Give both an id column and name it with --id, or check the header."
            )
        extra = metadata.frame.set_axis(main.frame.index)
        for name in extra.columns.intersection(main.frame.columns):
            if not _text(extra[name]).equals(_text(main.frame[name])):
                raise InputError(f"Both files have a column {name!r}, and it differs. To join on it, pass --id {name}.")
        notice(f"The rows of {path} are paired with the main file's by position.")
    added = [name for name in extra if name not in main.frame]
    frame = main.frame.assign(**{name: extra[name] for name in added})
    return replace(main, frame=frame, annotations=[*main.annotations, *added], row_names=main.row_names or theirs)


def _text(ids: pd.Series) -> pd.Index:
    return pd.Index(ids.convert_dtypes().astype("string").fillna("").to_numpy(object))


def _keys(ids: pd.Series, where: str) -> pd.Index:
    keys = _text(ids)
    if (keys == "").any():
        raise InputError(
            f"Row {(keys == '').argmax() + 1:,} of {where} has no id, so it cannot be joined. Give it one."
        )
    if keys.has_duplicates:
        repeated = listing(keys[keys.duplicated()].unique(), 3)
        raise InputError(f"In {where}, the id {repeated} repeats, so its rows cannot be joined. Keep one row for each.")
    return keys
