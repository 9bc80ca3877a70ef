"""A caller's data as a source of rows. Dask arrays and frames go in parts."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import as_table
from unconfound.data.dataset import Dataset, Source, require_same_index
from unconfound.data.rows import Rows
from unconfound.errors import InputError
from unconfound.findings import notice
from unconfound.model.intake import rows_of
from unconfound.streaming.runner import Part, Runner
from unconfound.streaming.source import RowSource
from unconfound.system.extras import require

_PARTS_AT_ONCE = 16  # limits the memory, as the number of the user's workers is not known
# How Dask names the tasks that deal rows out anew. After the first kind, their order differs from run to run.
_UNORDERED_SHUFFLES = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")
_SHUFFLES = (*_UNORDERED_SHUFFLES, "taskshuffle-", "broadcastjoin-")
_ROLES = {
    "confounder": "the confounder",
    "keep": "keep",
    "known": "known",
    "weights": "sample_weight",
    "samples": "sample",
    "labels": "labels",
    "embedding": "the embedding",
}


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def source_of(X: Any, place: Source | None = None, **roles: Any) -> RowSource:
    """Take features and roles, as `Rows` names them. An AnnData is read from the layer or entry at `place`."""
    if is_dask(X):
        return _in_parts(X, {role: columns for role, columns in roles.items() if columns is not None})
    return RowSource.of(rows_of(X, place, **{role: computed(columns) for role, columns in roles.items()}))


def _in_parts(X: Any, roles: dict[str, Any]) -> RowSource:
    """The parts run on whatever scheduler Dask is set to.

    The confounder is small, and is brought into memory. If it was shuffled along with X, though, each partition of it
    is computed with that of X, since only then are the two in one order.
    """
    shuffles = _shuffles(X)
    alongside = {role: columns for role, columns in roles.items() if shuffles and _was_shuffled_with(X, columns)}
    blocks, lengths = _array_blocks(X) if hasattr(X, "chunks") else _frame_blocks(X, optimise=not alongside)
    row_ranges = list(pairwise(accumulate(lengths, initial=0)))
    chunks = {}
    for role, columns in roles.items():
        if role in alongside:
            chunks[role] = _partitions(columns)
        else:
            table = _in_memory(X, columns, _ROLES[role], sum(lengths))
            chunks[role] = [table.iloc[start:stop] for start, stop in row_ranges]

    indexed = [role for role, columns in roles.items() if _has_index(columns)]
    parts = []
    for number, (block, length) in enumerate(zip(blocks, lengths, strict=True)):
        if length:
            source = block, {role: each[number] for role, each in chunks.items()}
            parts.append(Part(f"partition {number}", length, partial(_read, indexed=indexed), source))
    if not _is_unordered(X):
        return RowSource(parts, Runner(_PARTS_AT_ONCE))
    notice("Dask may give these shuffled rows in another order each time. To pair results with rows, persist() first.")
    return RowSource(parts, Runner(max(len(parts), 1)))  # one run of the shuffle serves a whole pass


def _shuffles(data: Any) -> set[str]:
    """The names of those that the collection goes through, which are the same for all the columns of one frame."""
    if not is_dask(data):
        return set()
    names = {key[0] if isinstance(key, tuple) else key for key in data.__dask_graph__()}
    return {name for name in map(str, names) if name.startswith(_SHUFFLES)}


def _is_unordered(data: Any) -> bool:
    return any(name.startswith(_UNORDERED_SHUFFLES) for name in _shuffles(data))


def _each_column(columns: Any) -> list[Any]:
    return list(columns.values()) if isinstance(columns, Mapping) else [columns]


def _was_shuffled_with(X: Any, columns: Any) -> bool:
    collections = [X, *_each_column(columns)]
    if not all(is_dask(each) and _has_index(each) for each in collections):
        return False
    return all(each.npartitions == X.npartitions and _shuffles(each) == _shuffles(X) for each in collections)


def _partitions(columns: Any) -> list[Any]:
    """Not optimised, which would give each selection of columns a shuffle of its own."""
    if not isinstance(columns, Mapping):
        return list(columns.to_delayed(optimize_graph=False))
    partitions = zip(*map(_partitions, columns.values()), strict=True)
    return [dict(zip(columns, each, strict=True)) for each in partitions]


def _array_blocks(X: Any) -> tuple[list[Any], list[int]]:
    """A task for each block of whole rows, and their lengths."""
    if np.isnan(X.shape).any():
        X = X.compute_chunk_sizes()
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))  # -1 is one chunk along that axis
    return list(X.to_delayed().ravel()), list(X.chunks[0])


def _frame_blocks(X: Any, *, optimise: bool) -> tuple[list[Any], list[int]]:
    dask = require("dask", "dask", "Reading a Dask frame")
    blocks = X.to_delayed(optimize_graph=optimise)
    # The tasks themselves are counted, since map_partitions may fuse the partitions otherwise.
    lengths = dask.compute(*map(dask.delayed(len), blocks))
    return blocks, list(lengths)


def _in_memory(X: Any, columns: Any, name: str, n_rows: int) -> pd.DataFrame:
    """To be paired with X by position."""
    indexes_are_compared = _has_index(X) and _has_index(columns)
    for each in (X, *_each_column(columns)):
        if _is_unordered(each) and not _index_settles_order(each, indexes_are_compared):
            raise InputError(
                f"After a merge, sort or shuffle, Dask gives rows in another order each time, so X and {name} cannot "
                "be paired by position. Pass both as columns of one Dask frame, or call persist() on it first."
            )
    if isinstance(columns, Mapping):
        table = as_table({key: computed(column) for key, column in columns.items()})
    else:
        table = as_table(computed(columns))
    if len(table) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {name} has {len(table):,}. It needs one for each.")
    return table


def _index_settles_order(data: Any, is_compared: bool) -> bool:
    """Distinct labels do if the rows are sorted by them, or if a wrong order would show. A merge only numbers rows."""
    if not _has_index(data):
        return False
    index = data.index.compute()
    is_numbering = index.equals(pd.RangeIndex(len(index)))
    return index.is_unique and (data.known_divisions or (is_compared and not is_numbering))


def computed(data: Any) -> Any:
    return data.compute() if is_dask(data) else data


def _has_index(data: Any) -> bool:
    if is_dask(data):
        return hasattr(data, "index")
    return isinstance(getattr(data, "index", None), pd.Index)  # a list's `index` is a method


def _read(source: tuple[Any, dict[str, Any]], *, indexed: list[str]) -> Iterator[Rows]:
    block, roles = source
    dataset = Dataset.of(block)
    index = pd.RangeIndex(dataset.shape[0]) if dataset.index is None else dataset.index
    tables = {"confounder": pd.DataFrame(index=index)}
    for role, columns in roles.items():
        table = as_table(columns)
        if len(table) != len(index):
            raise InputError(f"X has {len(index):,} rows, but {_ROLES[role]} has {len(table):,}. Filter them alike.")
        if role in indexed:
            require_same_index({"X": block, _ROLES[role]: table})
        tables[role] = table.set_axis(index)
    if "labels" in tables:
        tables["labels"] = tables["labels"].iloc[:, 0]
    yield Rows(dataset, index.to_series(), **tables)
