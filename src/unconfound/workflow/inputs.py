"""A file read whole, and the record of where it came from."""

from dataclasses import replace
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
from unconfound.model.fitted import Fitted
from unconfound.workflow import large_files
from unconfound.workflow.outputs import RunOptions
from unconfound.workflow.predict import as_at_the_fit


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


def read_again(fitted: Fitted, path: Path, reading: ReadOptions, columns: Columns) -> Rows:
    """Read a model's training rows, with each column in the role that it had."""
    kept = fitted.kept if fitted.encoding.source.from_file else []
    weights = fitted.weighting.column if fitted.weighting else None
    reading, columns = as_at_the_fit(
        fitted, reading, replace(columns, confounders=list(fitted.groups), keep=kept, weights=weights)
    )
    large_files.require_room_to_read_whole(path, reading, columns)
    return assembly.for_prediction(path, reading, columns, fitted.encoding.source, fitted.encoding.columns)


def require_some_truth(data: Rows | None, columns: Columns) -> None:
    """Refuse a column of true classes that is empty. Only all the rows can show that."""
    if data is not None and data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
