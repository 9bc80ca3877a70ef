"""A command's input as a source of rows: in parts if it is large and can be sliced, and else whole."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from unconfound.findings import notice
from unconfound.io import assembly, single_cell, slices
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.readers import members
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import Fitted
from unconfound.streaming.files import Assemble, parts_of_file
from unconfound.streaming.runner import require_one_way, runner_on
from unconfound.streaming.source import RowSource
from unconfound.system.memory import require_memory
from unconfound.workflow.outputs import RunOptions

LARGE = 200 * 2**20  # bytes in memory, from which a file is read in parts
_COPIES_IN_MEMORY = 2  # the fewest that a job needs, so that none is refused that could have run
_SAMPLE_INSTEAD = "Give this command a sample; cluster, predict and audit read a file in parts."


@contextmanager
def opened(
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    options: RunOptions,
    publisher: Publisher | None = None,
    model: Fitted | None = None,
) -> Iterator[RowSource]:
    """Open the input of a fit or an audit, or else new rows for a `model`.

    A text file's parsed blocks wait beside the publisher's result, unless the workers are on other machines.
    """
    require_one_way(options.scheduler, options.workers)
    usual_id = None if options.earlier is None else options.earlier.encoding.source.id_column
    assemble: Assemble = partial(assembly.for_fit, path, reading, usual_id=usual_id)
    if model is not None:
        encoding = model.encoding
        assemble = partial(assembly.for_prediction, path, reading, source=encoding.source, fitted=encoding.columns)
        usual_id = encoding.source.id_column
    obstacle = _obstacle(path, reading, columns)
    if obstacle is None and (options.on_workers or _size(path, reading, columns) >= LARGE):
        with ExitStack() as stack:
            runner = stack.enter_context(runner_on(options.scheduler, options.workers))
            parsed_in = stack.enter_context(publisher.working_folder()) if publisher and not options.scheduler else None
            parts = parts_of_file(path.absolute(), replace(reading, parsed_in=parsed_in), columns, assemble, usual_id)
            if parts is not None:
                yield RowSource(parts, runner)
                return
        obstacle = "Save it with a row for each sample"
    remedy = f"{obstacle or 'Add --partitioned'}, to read it in parts."
    require_room_to_read_whole(path, reading, columns, remedy)
    source = RowSource.of(assemble(columns))
    if options.on_workers:
        notice(f"{path} is read whole, as one part, in this process. {remedy}")
    yield source


def require_room_to_read_whole(
    path: Path, reading: ReadOptions, columns: Columns, remedy: str = _SAMPLE_INSTEAD
) -> None:
    require_memory(_COPIES_IN_MEMORY * _size(path, reading, columns), f"Reading {path} whole", remedy)


def _obstacle(path: Path, reading: ReadOptions, columns: Columns) -> str | None:
    """What the user would have to do for the input to be sliced."""
    if columns.more_inputs or members(path):
        return "Save the files as Parquet in one folder"
    if not slices.can_be_sliced(path, reading):
        return "Save it as Parquet, uncompressed CSV, .npy, .h5ad or Zarr"
    if columns.embedding and not columns.embedding_file and path.suffix.lower() in single_cell.ENDINGS:
        return "Give --embedding as a file"
    return None


def _size(path: Path, reading: ReadOptions, columns: Columns) -> int:
    return sum(slices.size_in_memory(each, reading) for each in (path, *columns.more_inputs))
