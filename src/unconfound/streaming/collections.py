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

_PARTS_AT_ONCE = 16


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed")


def parts_of(X: Any, confounder: Any, keep: Any = None) -> tuple[list[Part], Runner]:
    """They run on whatever scheduler Dask is set to. The confounder is small, and is brought into memory."""
    if hasattr(X, "chunks"):
        X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        lengths, blocks = list(X.chunks[0]), list(X.to_delayed().ravel())
    else:
        dask, blocks = require("dask", "dask", "Reading a Dask frame"), X.to_delayed()
        lengths = list(dask.compute(*map(dask.delayed(len), blocks)))  # map_partitions may fuse them otherwise
    starts = np.cumsum([0, *lengths])
    tables = [
        None if each is None else as_table(each.compute() if is_dask(each) else each) for each in (confounder, keep)
    ]
    for table in tables:
        if table is not None and len(table) != starts[-1]:
            raise InputError(
                f"X has {starts[-1]:,} rows, but the confounder has {len(table):,}. It needs one for each."
            )
    is_indexed = isinstance(getattr(confounder, "index", None), pd.Index) or (
        is_dask(confounder) and hasattr(confounder, "index")
    )
    parts = []
    for number, (block, start, length) in enumerate(zip(blocks, starts[:-1], lengths, strict=True)):
        own = [None if table is None else table.iloc[start : start + length] for table in tables]
        read = partial(_read, confounder=own[0], keep=own[1], is_indexed=is_indexed)
        parts += [Part(f"partition {number}", length, read, block)] * (length > 0)
    return parts, Runner(_PARTS_AT_ONCE)


def _read(
    block: Any, *, confounder: pd.DataFrame | None, keep: pd.DataFrame | None, is_indexed: bool
) -> Iterator[Assembled]:
    dataset = Dataset.of(block)
    index = pd.RangeIndex(dataset.shape[0]) if dataset.index is None else dataset.index
    if confounder is None:
        confounder = pd.DataFrame(index=index)
    elif is_indexed and dataset.index is not None:
        require_same_index({"X": block, "the confounder": confounder})
    yield Assembled(
        dataset, index.to_series(), confounder.set_axis(index), keep=None if keep is None else keep.set_axis(index)
    )
