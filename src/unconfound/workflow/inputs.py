"""A file read whole, and the record of where it came from."""

from pathlib import Path

from unconfound.auditing.origin import Origin
from unconfound.confounder.groups import group_codes
from unconfound.errors import InputError, heard
from unconfound.io import assembly
from unconfound.io.assembly import Assembled, Columns
from unconfound.io.reading import checksum
from unconfound.io.table import Spelling
from unconfound.workflow import large_files
from unconfound.workflow.outputs import Wanted


def origin_of(inputs: list[Path], wanted: Wanted) -> Origin:
    return Origin(
        wanted.command, {str(path): found for path in inputs if (found := checksum(path))}, warnings=heard.get([])
    )


def read_whole(path: Path, spelling: Spelling, columns: Columns) -> Assembled:
    large_files.require_to_fit(path, spelling)
    data = assembly.for_fit(path, spelling, columns)
    if data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    return data
