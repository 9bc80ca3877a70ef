"""A Parquet file, or a folder of them, whole or a few row groups at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from unconfound.data.dataset import stacked_tables
from unconfound.errors import InputError
from unconfound.io.table import Table

ENDINGS = (".parquet", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def files_in(path: Path) -> list[Path]:
    """In natural order, so that part 10 follows part 9. Hidden files and those of a writer's own are passed over."""
    if not path.is_dir():
        return [path] * (path.suffix.lower() in ENDINGS)
    files = [file for file in path.rglob("*") if file.suffix.lower() in ENDINGS and file.is_file()]
    files = [file for file in files if not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()))


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    try:
        with pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Write or copy it again.") from error


def read_parquet(path: Path) -> Table:
    tables = []
    for file in files_in(path):
        with opened(file) as parquet:
            tables += [as_table(parquet.read(), file, path)] if parquet.metadata.num_rows else []
        if tables and list(tables[-1].frame) != list(tables[0].frame):
            raise InputError(f"The columns of {file} differ from those of the files before it. Make them alike.")
    if not tables or tables[0].frame.empty:
        raise InputError(f"{path} holds no rows.")
    frames = [table.frame for table in tables]
    frame = stacked_tables(frames, ignore_index=True) if len(frames) > 1 else frames[0]
    return Table(frame, row_names=tables[0].row_names, annotations=tables[0].annotations)


def as_table(rows: Any, file: Path, root: Path) -> Table:
    """A folder called NAME=VALUE between the root and the file stands for a column."""
    # Whole numbers with gaps would otherwise become floats, and long ids would lose digits.
    frame = rows.to_pandas(integer_object_nulls=True)
    frame.columns = [str(name) for name in frame.columns]
    for name, is_column, value in (folder.partition("=") for folder in file.relative_to(root).parent.parts):
        if is_column and unquote(name) not in frame:
            frame[unquote(name)] = None if value == _NULL_PARTITION else unquote(value)
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return Table(frame)
    names = [str(name or f"Unnamed: {level}") for level, name in enumerate(frame.index.names)]
    frame = frame.rename_axis(names).reset_index([name for name in names if name not in frame])
    return Table(frame, row_names=names[0] if len(names) == 1 else None, annotations=names)
