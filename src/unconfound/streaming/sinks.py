"""What a pass does with labelled rows: it writes them as tables, and counts them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from unconfound.io import partitions, results
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import confidence, name_column
from unconfound.model.novelty import NOVEL
from unconfound.streaming.labelling import Chunk, Sink
from unconfound.streaming.tally import Tally

# Its lines are under their rows' positions in the chunk. None is for a file that turns out not to apply.
TableOf: TypeAlias = Callable[[Chunk], pd.DataFrame | None]


@contextmanager
def writing(files: Mapping[Path, TableOf], folders: Mapping[Path, TableOf]) -> Iterator[list[Sink]]:
    """Make a sink for each file, which the command joins, and for each folder, in which each chunk writes its own."""
    with ExitStack() as stack:
        sinks = [Sink(partial(_write_part, path, table_of), lambda _: None) for path, table_of in folders.items()]
        for path, table_of in files.items():
            writer = stack.enter_context(results.TableWriter(path))
            sinks.append(Sink(partial(_run_of, path.name, table_of), partial(_append, writer)))
        yield sinks


def figures(chunk: Chunk) -> pd.DataFrame:
    """Each row's cluster, confidence and further outputs. Of many rows, single precision spares time and space."""
    table = pd.DataFrame(chunk.rows.columns())
    return table if chunk.is_whole else table.astype(dict.fromkeys(table.select_dtypes("float"), np.float32))


def label_table(fitted: Fitted, chunk: Chunk) -> pd.DataFrame:
    return figures(chunk).assign(**name_column(fitted, chunk.rows.labels))


def embedding_table(chunk: Chunk) -> pd.DataFrame:
    return results.embedding_table(chunk.rows.embedding)


def tally_of(chunk: Chunk, cuts: Mapping[str, np.ndarray] | None, *, with_leaves: bool = True) -> Tally:
    """Count a chunk. With `cuts` for its measurements, rows that are alike are merged; without, each is an entry."""
    rows = chunk.rows
    is_novel = rows.outputs["novelty"] > NOVEL if "novelty" in rows.outputs else None
    leaves = rows.leaves if with_leaves else None
    columns = {"cluster": rows.labels, "leaf": leaves, "truth": chunk.data.truth, "is_novel": is_novel}
    if cuts is None:
        return Tally.by_row(columns | {"confidence": confidence(rows.costs, rows.labels)}, rows.covariates)
    return Tally.of_rows(columns, rows.covariates, cuts).merged()


def _with_ids(table_of: TableOf, chunk: Chunk) -> tuple[pd.Series, pd.DataFrame] | None:
    table = table_of(chunk)
    return None if table is None else (chunk.data.ids.iloc[table.index], table)


def _run_of(name: str, table_of: TableOf, chunk: Chunk) -> results.Run | None:
    lines = _with_ids(table_of, chunk)
    return lines and results.run_of(name, *lines)


def _append(writer: results.TableWriter, run: results.Run | None) -> None:
    if run is not None:
        writer.append(run)


def _write_part(folder: Path, table_of: TableOf, chunk: Chunk) -> None:
    if lines := _with_ids(table_of, chunk):
        partitions.write_part(folder, chunk.place[:2], *lines)
