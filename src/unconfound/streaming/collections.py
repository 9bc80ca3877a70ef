"""Dask arrays and frames as parts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import as_table
from unconfound.data.dataset import Dataset, require_same_index
from unconfound.errors import InputError
from unconfound.io.assembly import Assembled
from unconfound.streaming.runner import Part, Runner
from unconfound.system.extras import require

_PARTS_AT_ONCE = 16  # bounds the memory, as the number of the user's workers is not known


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def parts_of(X: Any, confounder: Any, keep: Any = None, known: Any = None) -> tuple[list[Part], Runner]:
    """They run on whatever scheduler Dask is set to. The confounder is small, and is brought into memory."""
    blocks, lengths = _array_blocks(X) if hasattr(X, "chunks") else _frame_blocks(X)
    confounder_table = _in_memory(confounder)
    keep_table = _in_memory(keep)
    known_table = _in_memory(known)
    n_rows = sum(lengths)
    for table in (confounder_table, keep_table, known_table):
        if table is not None and len(table) != n_rows:
            raise InputError(f"X has {n_rows:,} rows, but the confounder has {len(table):,}. It needs one for each.")

    is_indexed = _has_index(confounder)
    parts = []
    start = 0
    for number, (block, length) in enumerate(zip(blocks, lengths, strict=True)):
        if not length:
            continue
        rows = slice(start, start + length)
        read = partial(
            _read,
            confounder=_rows(confounder_table, rows),
            keep=_rows(keep_table, rows),
            known=_rows(known_table, rows),
            is_indexed=is_indexed,
        )
        parts.append(Part(f"partition {number}", length, read, block))
        start += length
    return parts, Runner(_PARTS_AT_ONCE)


def _array_blocks(X: Any) -> tuple[list[Any], list[int]]:
    """A task for each block of whole rows, and their lengths."""
    if np.isnan(X.shape).any():
        X = X.compute_chunk_sizes()
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))  # -1 is one chunk along that axis
    return list(X.to_delayed().ravel()), list(X.chunks[0])


def _frame_blocks(X: Any) -> tuple[list[Any], list[int]]:
    dask = require("dask", "dask", "Reading a Dask frame")
    blocks = X.to_delayed()
    # The tasks themselves are counted, since map_partitions may fuse the partitions otherwise.
    lengths = dask.compute(*map(dask.delayed(len), blocks))
    return blocks, list(lengths)


def _in_memory(columns: Any) -> pd.DataFrame | None:
    if columns is None:
        return None
    if is_dask(columns):
        columns = columns.compute()
    return as_table(columns)


def _has_index(data: Any) -> bool:
    if is_dask(data):
        return hasattr(data, "index")
    return isinstance(getattr(data, "index", None), pd.Index)  # a list's `index` is a method


def _rows(table: pd.DataFrame | None, rows: slice) -> pd.DataFrame | None:
    return None if table is None else table.iloc[rows]


def _read(
    block: Any,
    *,
    confounder: pd.DataFrame | None,
    keep: pd.DataFrame | None,
    known: pd.DataFrame | None,
    is_indexed: bool,
) -> Iterator[Assembled]:
    dataset = Dataset.of(block)
    index = pd.RangeIndex(dataset.shape[0]) if dataset.index is None else dataset.index
    if confounder is None:
        confounder = pd.DataFrame(index=index)
    elif is_indexed and dataset.index is not None:
        require_same_index({"X": block, "the confounder": confounder})
    if keep is not None:
        keep = keep.set_axis(index)
    if known is not None:
        known = known.set_axis(index)
    yield Assembled(dataset, index.to_series(), confounder.set_axis(index), keep=keep, known=known)
