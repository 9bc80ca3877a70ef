"""From a file that is too large to hold to a result, a part at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from unconfound.errors import InputError
from unconfound.io import slices
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher, Stage
from unconfound.io.readers import members
from unconfound.io.table import ReadOptions
from unconfound.streaming.runner import Runner, runner_on
from unconfound.streaming.writing import Content, Targets
from unconfound.system.memory import require_memory
from unconfound.workflow.outputs import RunOptions

LARGE = 200 * 2**20  # bytes in memory, from which a file is read in parts
_COPIES_IN_MEMORY = 2  # the fewest that a job needs, so that none is refused that could have run
_FORMATS = "Parquet, uncompressed CSV, .npy, .h5ad or Zarr"


def goes_in_parts(
    path: Path, reading: ReadOptions, columns: Columns, flags: dict[str, Any], *, on_workers: bool
) -> bool:
    """Whether to read it so. `flags` holds the values of those that need all the rows at once."""
    flags = flags | {
        "--view NAME=FILE": columns.view_files,
        "--embedding FILE": columns.embedding_file,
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
        raise InputError(f"{path} cannot be shared out to workers or partitioned. {remedy}")
    if obstacle:
        require_memory(_COPIES_IN_MEMORY * size, f"Reading {path} whole", remedy)
    return not obstacle and (on_workers or size >= LARGE)


def require_room_to_read_whole(path: Path, reading: ReadOptions, columns: Columns) -> None:
    size = _COPIES_IN_MEMORY * _size([path, *columns.more_inputs], reading)
    require_memory(
        size, f"Reading {path} whole", "Give this command a sample; cluster, predict and audit read a file in parts."
    )


def _size(paths: list[Path], reading: ReadOptions) -> int:
    return sum(slices.size_in_memory(path, reading) for path in paths)


@contextmanager
def reading_in_parts(
    publisher: Publisher, reading: ReadOptions, options: RunOptions
) -> Iterator[tuple[Runner, ReadOptions]]:
    """A text file's parsed blocks wait beside the result, unless the workers are on other machines."""
    with runner_on(options.scheduler, options.workers) as runner, publisher.working_folder() as folder:
        yield runner, replace(reading, parsed_in=None if options.scheduler else folder)


def targets_at(stage: Stage, paths: dict[Content, Path], options: RunOptions) -> Targets:
    if not options.partitioned:
        return Targets(paths, is_partitioned=False)
    folders = {content: stage.for_parts(path) for content, path in paths.items()}
    return Targets(folders, is_partitioned=True)
