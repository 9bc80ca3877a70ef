"""The formats that can be read a run of rows at a time, and how large a file is once it is read."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from unconfound.io import arrays, parquet, single_cell
from unconfound.io.reading import finished
from unconfound.io.table import ReadOptions, Roles, Slice, Table
from unconfound.io.text_slices import slices_of_text

CELLS_IN_A_SLICE = 5_000_000
_BYTES_A_CELL = 8  # in memory, and about as many in a text file
_TEXT = (".csv", ".tsv", ".txt")


def can_be_sliced(path: Path, reading: ReadOptions) -> bool:
    if path.is_file() and path.suffix.lower() in _TEXT:
        return not reading.encoding.lower().replace("-", "").replace("_", "").startswith(("utf16", "utf32"))
    return path.exists() and bool(path.suffix.lower() in (".npy", ".h5ad", ".zarr") or parquet.files_in(path))


def is_bare(path: Path) -> bool:
    """Whether it is one array, whose rows have no names."""
    return path.suffix.lower() == ".npy" or (path.suffix.lower() == ".zarr" and not (path / "obs").exists())


def size_in_memory(path: Path, reading: ReadOptions) -> int:
    """In bytes, roughly, from no more than a file's own record of its shape."""
    if not path.exists():
        return 0
    if files := parquet.files_in(path):
        return _BYTES_A_CELL * sum(sum(groups) * width for groups, width in map(_row_groups, files))
    if is_bare(path):
        return _BYTES_A_CELL * math.prod(arrays.lazy_array(path).shape)
    if path.suffix.lower() in (".h5ad", ".zarr"):
        return _BYTES_A_CELL * single_cell.stored_cells(path, reading)
    return 0 if path.suffix.lower() in single_cell.ENDINGS else path.stat().st_size  # only some of a .h5mu is read


def slices_of(path: Path, reading: ReadOptions, roles: Roles) -> list[Slice]:
    if files := parquet.files_in(path):
        return [each for file in files for each in _of_parquet(file, path)]
    if path.suffix.lower() in _TEXT:
        return slices_of_text(path, reading, roles, _BYTES_A_CELL * CELLS_IN_A_SLICE // 4)
    if is_bare(path):
        shape = arrays.lazy_array(path).shape or (0,)
        return [_rows(path, run, partial(arrays.read_rows, path, run)) for run in _runs(shape[0], math.prod(shape))]
    obs = single_cell.read_obs(path)
    runs = _runs(len(obs), single_cell.stored_cells(path, reading))
    return [_rows(path, run, partial(single_cell.read_single_cell, path, reading, run, obs.iloc[run])) for run in runs]


def _runs(n_rows: int, n_cells: int) -> list[slice]:
    step = max(1, CELLS_IN_A_SLICE * n_rows // max(n_cells, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _rows(path: Path, run: slice, read: Callable[[], Table]) -> Slice:
    return Slice(f"rows {run.start + 1:,} to {run.stop:,} of {path}", run.stop - run.start, partial(_once, read))


def _once(read: Callable[[], Table]) -> Iterator[Table]:
    yield read()


def _row_groups(file: Path) -> tuple[list[int], int]:
    """The rows in each, and the values in a row, which a column of lists has many of."""
    with parquet.opened(file) as opened:
        groups = [opened.metadata.row_group(number) for number in range(opened.num_row_groups)]
    first = next((group for group in groups if group.num_rows), None)
    width = 1 if first is None else sum(first.column(n).num_values for n in range(first.num_columns)) // first.num_rows
    return [group.num_rows for group in groups], max(width, 1)


def _of_parquet(file: Path, root: Path) -> Iterator[Slice]:
    (sizes, width), start = _row_groups(file), 0
    step = max(1, CELLS_IN_A_SLICE // width)
    for end in range(1, len(sizes) + 1):
        if (n_rows := sum(sizes[start:end])) >= step or (end == len(sizes) and n_rows):
            name = str(file) if end - start == len(sizes) else f"row groups {start} to {end - 1} of {file}"
            yield Slice(name, n_rows, partial(_parquet_tables, file, root, list(range(start, end)), step))
            start = end


def _parquet_tables(file: Path, root: Path, row_groups: list[int], step: int) -> Iterator[Table]:
    with parquet.opened(file) as opened:
        for batch in opened.iter_batches(step, row_groups, use_threads=False):
            yield finished(parquet.as_table(batch, file, root), root)
