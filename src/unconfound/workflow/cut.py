"""The work of `unconfound cut`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from unconfound.errors import InputError, notice
from unconfound.estimator import recutting, storage
from unconfound.io import atomic, partitions, results
from unconfound.model import levels
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import name_column
from unconfound.workflow.outputs import RunOptions, require_new, write_model

_ROWS_AT_ONCE = 500_000


def cut_folder(result: Path, n_clusters: int, out: Path, options: RunOptions) -> Fitted:
    """From a result alone: the new model, and its rows' labels."""
    require_new([out / name for name in results.NAMES], [result / results.MODEL, result], options.overwrite)
    fit = recutting.cut(storage.read(result), n_clusters, None, None)
    notice("There is no audit, and rows that share a leaf share a confidence. Give the input file too for both.")
    outputs = pd.DataFrame(fit.rows.columns() | name_column(fit.fitted, fit.rows.labels))
    with atomic.staged(out, overwrite=options.overwrite, outdated=results.NAMES) as scratch:
        with (
            results.TableWriter(scratch / results.LABELS) as labels,
            results.TableWriter(scratch / results.LEVELS) as nested,
        ):
            for rows, ids in _ids(result, len(outputs)):
                labels.add(ids, outputs[rows])
                nested.add(ids, levels.level_columns(fit.fitted, rows))
        for name in (results.EMBEDDING, results.MAP):
            if (result / name).is_file():
                shutil.copyfile(result / name, scratch / name)
        write_model(scratch, fit.fitted)
    return fit.fitted


def _ids(result: Path, n_rows: int) -> Iterator[tuple[slice, pd.Series]]:
    """Those in the embedding's file, which holds them as they were typed. A bare model has only the rows' numbers."""
    import pyarrow.parquet

    if files := partitions.files_in(result / results.PARTS):  # opening the model has counted their rows
        start = 0
        for part in map(pyarrow.parquet.ParquetFile, files):
            ids = part.read(part.schema_arrow.names[:1]).to_pandas().iloc[:, 0]
            yield slice(start, start + len(ids)), ids
            start += len(ids)
        return
    if not (path := result / results.EMBEDDING).is_file():
        yield slice(None), pd.Series(range(1, n_rows + 1), name="row")
        return
    with pyarrow.parquet.ParquetFile(path) as file:
        if file.metadata.num_rows != n_rows:
            raise InputError(f"{path} has other rows than the model beside it. Give the model file itself.")
        start = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=file.schema_arrow.names[:1]):
            yield slice(start, start + len(batch)), batch.to_pandas().iloc[:, 0]
            start += len(batch)
