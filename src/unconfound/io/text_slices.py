"""A large CSV file as blocks of lines that are each read as they would be in the whole."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from unconfound.errors import InputError
from unconfound.findings import Finding, report, withheld
from unconfound.io.delimited import ColumnProfile, TextColumns
from unconfound.io.table import BYTES_PER_VALUE, ReadOptions, Roles, Slice, Table
from unconfound.io.text import decoded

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


@dataclass(frozen=True)
class _Parsed:
    """A block, as it was read under `profile`."""

    n_rows: int
    profile: ColumnProfile
    is_last: bool
    table: Table  # without its rows
    file: Path | None  # which holds them
    findings: list[Finding]
    read_again: Callable[[], Table]

    def tables(self) -> Iterator[Table]:
        if self.file is None:
            table = self.read_again()
        else:
            table = replace(self.table, frame=pd.read_feather(self.file, use_threads=False))
            report(*self.findings)
        if self.n_rows:
            yield table


def can_slice(path: Path, reading: ReadOptions) -> bool:
    """A pipe cannot be read twice, and in UTF-16 or UTF-32 the byte of a newline need not end a line."""
    encoding = reading.encoding.lower().replace("-", "").replace("_", "")
    return path.is_file() and not encoding.startswith(("utf16", "utf32"))


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    """One pass finds the cuts and the kinds of column, and parses each block for all the passes that follow."""
    blocks = list(_blocks(path, BYTES_PER_VALUE * values_per_slice // _COPIES_WHILE_PARSING))
    if not blocks:
        raise InputError(f"{path} is empty.")
    with withheld() as first_messages:  # what is skipped is told later, when the slice is read
        first = TextColumns.from_start(_text(path, blocks[0], reading), path, reading, is_last=blocks[0].is_last)
    mark = reading.decimal or first.decimal_mark(roles)
    header = replace(first, columns=[])  # light enough to send to workers

    def parsed(block: _Block, columns: TextColumns, profile: ColumnProfile, is_last: bool) -> _Parsed:
        read = partial(TextColumns.to_table, reading=reading, roles=roles, profile=profile, mark=mark)
        read = partial(read, is_first=block.is_first, is_last=is_last)
        with withheld() as findings:
            table = read(columns)
        said = messages[block] + findings
        file = None if reading.parsed_in is None else reading.parsed_in / f"{block.start}.arrow"
        if file is not None:
            table.frame.to_feather(file, compression="uncompressed")
        again = partial(_read_again, header, block, reading, read)
        return _Parsed(len(table.frame), profile, is_last, replace(table, frame=pd.DataFrame()), file, said, again)

    profile = ColumnProfile()
    messages: dict[_Block, list[Finding]] = {}
    found = {}
    for block in blocks:
        with withheld() as messages[block]:
            columns = first if block.is_first else _columns(header, block, reading)
        if block.is_first:
            messages[block] = first_messages
        if columns.n_rows:
            profile |= columns.profile(roles, mark)
            found[block] = parsed(block, columns, profile, block.is_last)
    if not found:
        raise InputError(f"{path} has a header but no rows.")

    last = list(found)[-1]
    for block, each in found.items():
        if (each.profile, each.is_last) != (profile, block == last):  # later lines showed how to read it
            with withheld():
                columns = _columns(header, block, reading)
            found[block] = parsed(block, columns, profile, block == last)
    return [
        Slice(f"the lines from {block.lines_before + 1:,} of {path}", each.n_rows, each.tables)
        for block, each in found.items()
    ]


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


def _read_again(header: TextColumns, block: _Block, reading: ReadOptions, read: Callable[..., Table]) -> Table:
    return read(_columns(header, block, reading))
