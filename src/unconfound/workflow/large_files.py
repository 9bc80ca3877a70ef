"""From a file that is too large to hold to a result, a part at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Bound
from unconfound.errors import InputError
from unconfound.io import results, slices
from unconfound.io.assembly import Columns
from unconfound.io.readers import members
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import name_column, row_outputs
from unconfound.model.levels import level_columns
from unconfound.streaming.labelling import Piece, Totals, adapt_to_parts, label_parts
from unconfound.streaming.runner import Part, Runner
from unconfound.system.memory import require_memory

LARGE = 200 * 2**20  # bytes in memory, from which a file is read in parts
_COPIES_IN_MEMORY = 2  # the fewest that a job needs, so that none is refused that could have run
_FORMATS = "Parquet, uncompressed CSV, .npy, .h5ad or Zarr"


def goes_in_parts(
    path: Path, reading: ReadOptions, columns: Columns, flags: dict[str, Any], *, on_workers: bool
) -> bool:
    """Whether to read it so. `flags` holds the values of those that need all the rows at once."""
    flags = flags | {
        "--view NAME=FILE": columns.view_files,
        "--metadata": columns.metadata and not slices.is_bare(path),
    }
    obstacle = next((f"Leave out {flag}" for flag, value in flags.items() if value), None)
    if not slices.can_be_sliced(path, reading):
        obstacle = f"Save it as {_FORMATS}"
    if columns.more_inputs or members(path):
        obstacle = "Save the files as Parquet in one folder"
    size = _size([path, *columns.more_inputs], reading)
    remedy = f"{obstacle}, so that it can be read in parts."
    if obstacle and on_workers and path.exists():
        raise InputError(f"{path} cannot be shared out to workers. {remedy}")
    if obstacle:
        require_memory(_COPIES_IN_MEMORY * size, f"Reading {path} whole", remedy)
    return not obstacle and (on_workers or size >= LARGE)


def require_to_fit(path: Path, reading: ReadOptions, columns: Columns) -> None:
    size = _COPIES_IN_MEMORY * _size([path, *columns.more_inputs], reading)
    require_memory(
        size, f"Reading {path} whole", "Give this command a sample; cluster and predict read a file in parts."
    )


def _size(paths: list[Path], reading: ReadOptions) -> int:
    return sum(slices.size_in_memory(path, reading) for path in paths)


def predict(
    fitted: Fitted,
    parts: Sequence[Part],
    runner: Runner,
    bound: Bound | None,
    labels: Path,
    embedding: Path | None,
    *,
    adapt: bool,
) -> Totals:
    adaptations = adapt_to_parts(fitted, parts, runner) if adapt else None
    with PartWriter.at(labels, embedding) as writer:
        totals = label_parts(fitted, parts, runner, bound, writer.add, adaptations=adaptations)
        writer.finish(replace(totals, outputs=totals.outputs | name_column(fitted, totals.labels)))
    return totals


class PartWriter:
    """The embedding is written as it comes. The ids wait on disk, since a bound may yet change any label."""

    def __init__(self, labels: results.TableWriter, embedding: results.TableWriter | None, waiting: Path) -> None:
        self.labels, self.embedding, self.waiting = labels, embedding, waiting
        self.pieces, self.n_rows = list[Path](), 0

    @classmethod
    @contextmanager
    def at(cls, labels: Path, embedding: Path | None) -> Iterator["PartWriter"]:
        with ExitStack() as stack:
            waiting = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=labels.parent)))
            second = None if embedding is None else stack.enter_context(results.TableWriter(embedding))
            yield cls(stack.enter_context(results.TableWriter(labels)), second, waiting)

    def add(self, piece: Piece) -> None:
        ids = piece.ids.reset_index(drop=True)
        if piece.is_numbered:  # only now is it known how many lines of a text file were rows
            ids = pd.Series(np.arange(len(ids)) + self.n_rows + 1, name=ids.name)
        self.n_rows += len(ids)
        self.pieces.append(self.waiting / f"{len(self.pieces)}.parquet")
        results.write_table(self.pieces[-1], ids, pd.DataFrame(index=ids.index))
        if self.embedding is not None:
            self.embedding.add(ids, results.embedding_table(piece.rows.embedding))

    def finish(self, totals: Totals) -> None:
        columns = row_outputs(totals.labels, totals.confidence, totals.price) | totals.outputs
        for rows, ids in self._ids():
            self.labels.add(ids, pd.DataFrame({name: each[rows] for name, each in columns.items()}))

    def write_levels(self, path: Path, fitted: Fitted) -> None:
        with results.TableWriter(path) as writer:
            for rows, ids in self._ids():
                writer.add(ids, level_columns(fitted, rows))

    def _ids(self) -> Iterator[tuple[slice, pd.Series]]:
        start = 0
        for file in self.pieces:
            ids = pd.read_parquet(file).iloc[:, 0]
            yield slice(start, start + len(ids)), ids
            start += len(ids)
