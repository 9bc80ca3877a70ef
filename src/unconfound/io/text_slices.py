"""A large CSV file as runs of lines that are each read as they would be in the whole."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from unconfound.errors import InputError, captured_messages
from unconfound.io.delimited import Cells, Survey, without_totals
from unconfound.io.reading import finished
from unconfound.io.table import ReadOptions, Roles, Slice, Table
from unconfound.io.text import decoded


@dataclass(frozen=True)
class _Lines:
    start: int  # in bytes
    end: int
    before: int  # lines


def slices_of_text(path: Path, reading: ReadOptions, roles: Roles, size: int) -> list[Slice]:
    """One pass finds where to cut, the rows between the cuts, and the kinds of column."""
    if not (runs := list(_runs_of_lines(path, size))):
        raise InputError(f"{path} is empty.")
    with captured_messages():  # the first pass will say what it skips
        first = Cells.of(_text(path, runs[0], reading), path, reading)
    mark, survey, sizes = reading.decimal or first.decimal_mark(roles), Survey(), {}
    read = partial(_cells, replace(first, columns=[]), reading)
    for lines in runs:
        if (cells := read(lines) if lines.start else first).n_rows:
            survey, sizes[lines] = survey | cells.survey(roles, mark), cells.n_rows
    if not sizes:
        raise InputError(f"{path} has a header but no rows.")
    as_table, last = partial(Cells.table, reading=reading, roles=roles, survey=survey, mark=mark), list(sizes)[-1]
    return [
        Slice(
            f"the lines from {run.before + 1:,} of {path}", n_rows, partial(_tables, read, as_table, run, run == last)
        )
        for run, n_rows in sizes.items()
    ]


def _runs_of_lines(path: Path, size: int) -> Iterator[_Lines]:
    """Of about `size` bytes, cut at line ends that lie outside quotes."""
    start, before = 0, 0
    with path.open("rb") as file:
        while block := file.read(size) + file.readline():
            lines, quotes = block.count(b"\n"), block.count(b'"')
            while quotes % 2 and file.tell() - start < 2 * size and (more := file.readline()):
                lines, quotes = lines + 1, quotes + more.count(b'"')
            yield _Lines(start, file.tell(), before)
            start, before = file.tell(), before + lines


def _text(path: Path, lines: _Lines, reading: ReadOptions) -> str:
    with path.open("rb") as file:
        file.seek(lines.start)
        return decoded(io.BytesIO(file.read(lines.end - lines.start)), path, reading.encoding)


def _cells(layout: Cells, reading: ReadOptions, lines: _Lines) -> Cells:
    text = _text(layout.path, lines, reading)
    return layout.further(text, lines.before) if lines.start else Cells.of(text, layout.path, reading)


def _tables(
    read: Callable[[_Lines], Cells], as_table: Callable[[Cells], Table], lines: _Lines, is_last: bool
) -> Iterator[Table]:
    table = as_table(cells := read(lines))
    if len((table := without_totals(table, is_whole=not lines.start) if is_last else table).frame):
        yield finished(table, cells.path)
