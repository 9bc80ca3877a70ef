"""The work of `unconfound cut`."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.errors import InputError
from unconfound.findings import notice
from unconfound.fitting import recutting
from unconfound.io import partitions, results
from unconfound.io.publisher import Stage
from unconfound.model import levels
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Fit, name_column
from unconfound.workflow.outputs import RunOptions, result_publisher, write_model

_ROWS_AT_ONCE = 500_000


def cut_folder(result: Path, n_clusters: int, out: Path, options: RunOptions) -> Fitted:
    """From a result alone: the new model, and its rows' labels."""
    publisher = result_publisher(out, [], options, model=result)
    fit = recutting.cut(storage.read(result), n_clusters, None)
    notice("There is no audit, and rows that share a leaf share a confidence. Give the input file too for both.")
    with publisher.staged() as stage:
        write = _write_parts if options.partitioned else _write_single_files
        write(fit, result, stage)
        if (result / results.MAP).is_file():
            shutil.copyfile(result / results.MAP, stage.folder / results.MAP)
    return fit.fitted


def _write_single_files(fit: Fit, result: Path, stage: Stage) -> None:
    outputs = pd.DataFrame(fit.rows.columns() | name_column(fit.fitted, fit.rows.labels))
    with (
        results.TableWriter(stage.folder / results.LABELS) as labels,
        results.TableWriter(stage.folder / results.LEVELS) as nested,
        results.TableWriter(stage.folder / results.EMBEDDING) as embeddings,
    ):
        for rows, ids, embedding in _stored_rows(result, len(outputs)):
            labels.add(ids, outputs[rows])
            nested.add(ids, levels.level_columns(fit.fitted, rows))
            if not embedding.empty:
                embeddings.add(ids, embedding)
    write_model(stage.folder, fit.fitted)


def _write_parts(fit: Fit, result: Path, stage: Stage) -> None:
    fitted = fit.fitted
    outputs = pd.DataFrame(fit.rows.columns() | {"leaf": fitted.leaves}).astype({"confidence": np.float32})
    target = stage.for_parts(stage.folder / results.PARTS)
    for number, (rows, ids, embedding) in enumerate(_stored_rows(result, len(outputs))):
        tables = [outputs[rows], levels.level_columns(fitted, rows), embedding]
        table = pd.concat([each.reset_index(drop=True) for each in tables], axis=1)
        partitions.write_part(target, (number, 0), ids, table)
    if fitted.price is None:  # or the model needs its rows, to say which were moved
        fitted = replace(fitted.without_rows(), tallied_sizes=fitted.sizes)
    write_model(stage.folder, fitted)


def _stored_rows(result: Path, n_rows: int) -> Iterator[tuple[slice, pd.Series, pd.DataFrame]]:
    """Runs of rows, with their ids as they were typed and their embedding. A bare model has only the rows' numbers."""
    from pyarrow.parquet import ParquetFile, read_metadata  # slow to import

    single = [result / results.EMBEDDING] if (result / results.EMBEDDING).is_file() else []
    files = partitions.files_in(result / results.PARTS) or single
    if not files:
        yield slice(None), pd.Series(range(1, n_rows + 1), name="row"), pd.DataFrame()
        return
    if sum(read_metadata(file).num_rows for file in files) != n_rows:
        path = single[0] if single else result / results.PARTS
        raise InputError(f"{path} has other rows than the model beside it. Give the model file itself.")
    start = 0
    for file in files:
        with ParquetFile(file) as opened:
            for batch in opened.iter_batches(_ROWS_AT_ONCE):
                table = batch.to_pandas()
                embedding = table.iloc[:, 1:].filter(regex=r"^z\d+$")
                yield slice(start, start + len(table)), table.iloc[:, 0], embedding
                start += len(table)
