"""A large CSV file as blocks of lines that are each read as they would be in the whole."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from unconfound.errors import InputError, captured_messages
from unconfound.io.delimited import ColumnProfile, TextColumns
from unconfound.io.table import BYTES_PER_VALUE, ReadOptions, Roles, Slice, Table
from unconfound.io.text import decoded
from unconfound.io.totals import without_totals

_COPIES_WHILE_PARSING = 4  # the bytes, the text, the columns of text and the numbers are held at once
_LONGEST_BLOCK = 2  # times the usual size, so that a stray quote cannot make one block of the whole file


@dataclass(frozen=True)
class _Block:
    start: int  # in bytes
    end: int
    lines_before: int
    is_last: bool

    @property
    def is_first(self) -> bool:
        return self.start == 0


def can_slice(path: Path, reading: ReadOptions) -> bool:
    """A pipe cannot be read twice, and in UTF-16 or UTF-32 the byte of a newline need not end a line."""
    encoding = reading.encoding.lower().replace("-", "").replace("_", "")
    return path.is_file() and not encoding.startswith(("utf16", "utf32"))


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    """One pass finds where to cut, the rows between the cuts, and the kinds of column."""
    blocks = list(_blocks(path, BYTES_PER_VALUE * values_per_slice // _COPIES_WHILE_PARSING))
    if not blocks:
        raise InputError(f"{path} is empty.")
    with captured_messages():  # what is skipped is told later, when the slice is read
        first = TextColumns.from_start(_text(path, blocks[0], reading), path, reading, is_last=blocks[0].is_last)
    mark = reading.decimal or first.decimal_mark(roles)
    header = replace(first, columns=[])  # light enough to send to workers

    profile = ColumnProfile()
    row_counts = {}
    for block in blocks:
        with captured_messages():
            columns = first if block.is_first else _columns(header, block, reading)
        if columns.n_rows:
            profile |= columns.profile(roles, mark)
            row_counts[block] = columns.n_rows
    if not row_counts:
        raise InputError(f"{path} has a header but no rows.")

    last = list(row_counts)[-1]
    found = []
    for block, n_rows in row_counts.items():
        tables = partial(_read_block, header, block, reading, roles, profile, mark, is_last=block == last)
        found.append(Slice(f"the lines from {block.lines_before + 1:,} of {path}", n_rows, tables))
    return found


def _blocks(path: Path, size: int) -> Iterator[_Block]:
    """Of about `size` bytes, cut at line ends that lie outside quotes."""
    start = 0
    lines_before = 0
    with path.open("rb") as file:
        while content := file.read(size) + file.readline():
            n_lines = content.count(b"\n")
            n_quotes = content.count(b'"')
            while n_quotes % 2 and file.tell() - start < _LONGEST_BLOCK * size:
                line = file.readline()
                if not line:
                    break
                n_lines += 1
                n_quotes += line.count(b'"')
            yield _Block(start, file.tell(), lines_before, is_last=not file.peek(1))
            start = file.tell()
            lines_before += n_lines


def _text(path: Path, block: _Block, reading: ReadOptions) -> str:
    with path.open("rb") as file:
        file.seek(block.start)
        content = file.read(block.end - block.start)
    return decoded(io.BytesIO(content), path, reading.encoding)


def _columns(header: TextColumns, block: _Block, reading: ReadOptions) -> TextColumns:
    text = _text(header.path, block, reading)
    if block.is_first:
        return TextColumns.from_start(text, header.path, reading, is_last=block.is_last)
    return header.with_lines(text, block.lines_before, is_last=block.is_last)


def _read_block(
    header: TextColumns,
    block: _Block,
    reading: ReadOptions,
    roles: Roles,
    profile: ColumnProfile,
    mark: str,
    *,
    is_last: bool,
) -> Iterator[Table]:
    table = _columns(header, block, reading).to_table(reading, roles, profile, mark)
    table = without_totals(table, is_first=block.is_first, is_last=is_last)
    if len(table.frame):
        yield table
