"""A file read whole, and the record of where it came from."""

from pathlib import Path

from unconfound.data.groups import group_codes
from unconfound.data.rows import Rows
from unconfound.errors import InputError
from unconfound.evaluation.origin import Origin
from unconfound.findings import of_this_run
from unconfound.io import assembly
from unconfound.io.assembly import Columns
from unconfound.io.reading import checksum
from unconfound.io.table import ReadOptions
from unconfound.workflow import large_files
from unconfound.workflow.outputs import RunOptions


def origin_of(inputs: list[Path], options: RunOptions) -> Origin:
    return Origin(
        options.command,
        {str(path): found for path in inputs if (found := checksum(path))},
        findings=of_this_run(),
    )


def read_whole(path: Path, reading: ReadOptions, columns: Columns) -> Rows:
    large_files.require_room_to_read_whole(path, reading, columns)
    data = assembly.for_fit(path, reading, columns)
    require_some_truth(data, columns)
    return data


def require_some_truth(data: Rows | None, columns: Columns) -> None:
    """Refuse a column of true classes that is empty. Only all the rows can show that."""
    if data is not None and data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
