"""A result as a folder of Parquet files, each written by whichever worker labelled its rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from unconfound.errors import InputError
from unconfound.io import results, stores
from unconfound.system.memory import require_memory

_BYTES_A_ROW = 16
_LOCAL_REMEDY = "Check the free space, and that every worker may write at that path."


def write_part(folder: Path, place: tuple[int, int], ids: pd.Series, table: pd.DataFrame) -> None:
    """The names sort as the rows do. A part that is written again, after a worker was lost, takes its own place."""
    file = folder / "part-{:07}-{:05}.parquet".format(*place)
    rows = results.run_of(file.name, ids, table)
    remedy = _LOCAL_REMEDY if isinstance(folder, Path) else stores.REMEDY
    with (
        stores.failing_to(f"write {file}", remedy),
        file.open("wb") as opened,
        results.parquet_writer(opened, rows.schema) as writer,  # type: ignore[union-attr]
    ):
        writer.write_table(rows)


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(results.PART_FILES))


def read_columns(folder: Path, names: list[str], n_rows: int) -> list[np.ndarray]:
    from pyarrow.parquet import ParquetFile  # slow to import

    def read(file: Path) -> pa.Table:
        with file.open("rb") as opened:
            return ParquetFile(opened).read(names)

    remedy = "Restore it, or give the model file beside it, which is enough to predict."
    require_memory(_BYTES_A_ROW * n_rows, f"Loading the labels of {n_rows:,} rows", "Give the model file itself.")
    try:
        table = pa.concat_tables(map(read, files_in(folder)))
        columns = [table[name].to_numpy() for name in names]
    except (pa.ArrowException, KeyError, OSError) as error:
        raise InputError(f"{folder} cannot be read ({error}). {remedy}") from error
    if len(table) != n_rows:
        raise InputError(f"{folder} holds {len(table):,} rows, and its model was fitted on {n_rows:,}. {remedy}")
    return columns
