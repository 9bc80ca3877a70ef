"""Any supported file as a Table, by its ending."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from unconfound.errors import InputError
from unconfound.io.arrays import read_arrays
from unconfound.io.delimited import read_delimited
from unconfound.io.table import Roles, Spelling, Table

ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".npy", ".npz")
_FORMATS = "CSV, TSV, Parquet, .npy or .npz"
_NOT_READ = {".pkl", ".pickle", ".xls", ".xlsx", ".ods", ".h5", ".h5ad", ".h5mu", ".json", ".jsonl", ".gz", ".zip"}


def read_table(path: Path, spelling: Spelling, roles: Roles) -> Table:
    if path.is_dir() or not path.exists():
        raise InputError(f"There is no file at {path}. Give a {_FORMATS} file.")
    ending = path.suffix.lower()
    if ending in _NOT_READ:
        raise InputError(f"{ending} files such as {path} are not read. Save it as {_FORMATS}.")
    if ending in (".npy", ".npz"):
        return read_arrays(path)
    if ending in (".parquet", ".pq"):
        return _read_parquet(path)
    return read_delimited(path, spelling, roles)


def _read_parquet(path: Path) -> Table:
    try:
        # Whole numbers with gaps would otherwise become floats, and long ids would lose digits.
        frame = pyarrow.parquet.read_table(path, pre_buffer=False).to_pandas(integer_object_nulls=True)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Write or copy it again.") from error
    if frame.empty:
        raise InputError(f"{path} holds no rows.")
    frame.columns = [str(name) for name in frame.columns]
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return Table(frame)
    names = [str(name or f"Unnamed: {level}") for level, name in enumerate(frame.index.names)]
    frame = frame.rename_axis(names).reset_index([name for name in names if name not in frame])
    return Table(frame, row_names=names[0] if len(names) == 1 else None, annotations=names)
