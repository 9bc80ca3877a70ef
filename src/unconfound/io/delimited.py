"""CSV and its relatives, as people and spreadsheets save them. Cells are read as text first, and typed afterwards."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unconfound.data.dataset import distinct_names, repeats
from unconfound.errors import InputError, counted, listing
from unconfound.findings import notice
from unconfound.io import decimals, dialect, stray_rows
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import read_text
from unconfound.io.totals import without_totals

ENDINGS = (".csv", ".tsv", ".txt")
_CELLS_FOR_DECIMAL_MARK = 100_000  # they are matched one by one in Python
_FEWEST_ROWS_FOR_DECIMAL_MARK = 2
_BLOCK_BYTES = 2**24  # a row must fit in one of pyarrow's blocks
_LARGEST_BLOCK_BYTES = 2**30
_CHARACTERS_QUOTED = 60  # of a bad line, in its message


@dataclass(frozen=True)
class ColumnProfile:
    """What only all the rows can tell, so that a part of a file is read as the whole would be."""

    filled: frozenset[int] = frozenset()  # the positions of the columns that have a name or hold anything
    with_fractions: frozenset[str] = frozenset()  # columns of groups that hold a fraction
    with_words: frozenset[str] = frozenset()  # columns of groups that hold something other than numbers

    def __or__(self, other: "ColumnProfile") -> "ColumnProfile":
        return ColumnProfile(
            self.filled | other.filled, self.with_fractions | other.with_fractions, self.with_words | other.with_words
        )


@dataclass(frozen=True)
class TextColumns:
    """Some lines of a file as columns of text, with the separator and the header that they were read by."""

    path: Path
    separator: str
    header: dialect.Header
    columns: list[pa.ChunkedArray]
    untrimmed: list[pa.ChunkedArray] | None  # if they are wanted

    @classmethod
    def from_start(cls, text: str, path: Path, reading: ReadOptions, *, is_last: bool = True) -> "TextColumns":
        """From text that begins where the file does."""
        head = dialect.head_of(text)
        separator = dialect.find_separator(head, reading.separator)
        header = dialect.find_header(path, head, separator, reading.header)
        body_start = sum(map(len, head[: header.n_lines]))
        empty = cls(path, separator, header, [], [] if reading.keeps_stored else None)
        return empty.with_lines(text, header.n_lines, is_last=is_last, start=body_start)

    def with_lines(self, text: str, lines_before: int, *, is_last: bool, start: int = 0) -> "TextColumns":
        """Other lines of the same file."""
        width = len(self.names)
        end = max(start, dialect.end_of_rows(text, self.separator, width)) if is_last else len(text)
        columns = _split(self.path, text[start:end].encode(), width, self.separator, lines_before)
        untrimmed = None if self.untrimmed is None else list(columns)
        for position, column in enumerate(columns):  # in place, so that the table is not held twice
            columns[position] = pc.utf8_trim_whitespace(column)
        without_strays = partial(stray_rows.without, stray_rows.find(columns, self.header.rows, self.path))
        return replace(self, columns=without_strays(columns), untrimmed=untrimmed and without_strays(untrimmed))

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def decimal_mark(self, roles: Roles) -> str:
        return decimals.decimal_mark(self._possible_numbers(roles), self.separator)

    def profile(self, roles: Roles, mark: str) -> ColumnProfile:
        filled = set()
        with_fractions = set()
        with_words = set()
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            if name or pc.any(pc.not_equal(column, "")).as_py():
                filled.add(position)
            if name not in roles.groups:
                continue
            if decimals.has_fractions(column, mark):
                with_fractions.add(name)
            if decimals.as_numbers(column, mark).type != pa.float64():
                with_words.add(name)
        return ColumnProfile(frozenset(filled), frozenset(with_fractions), frozenset(with_words))

    def to_table(
        self, reading: ReadOptions, roles: Roles, profile: ColumnProfile, mark: str, *, is_first: bool, is_last: bool
    ) -> Table:
        """Type the columns, and drop any totals. The flags say whether these lines start and end the file."""
        columns = self._by_name(profile.filled, roles)
        index_names = [name for name in columns if name.startswith("Unnamed: 0")]
        continuous_groups = profile.with_fractions - profile.with_words
        categorical_groups = set(roles.groups) - continuous_groups
        kept_as_text = {*roles.verbatim, *index_names, *categorical_groups}
        measured = {name: column for name, column in columns.items() if name not in kept_as_text}
        typed, symbols = _as_numbers(measured, mark, roles.unused)
        frame = pa.table(columns | typed).to_pandas()
        row_names = index_names[0] if index_names else None
        margin = self._margin(profile.filled)
        notes = [name for name, position in zip(columns, sorted(profile.filled), strict=True) if position > margin]
        stored = None
        if self.untrimmed is not None:
            stored = pa.table([self.untrimmed[each] for each in sorted(profile.filled)], list(columns)).to_pandas()
        annotations = [*index_names, *notes]
        table = Table(frame, not reading.header, row_names, annotations, symbols=symbols, stored=stored)
        return without_totals(table, is_first=is_first, is_last=is_last)

    def _margin(self, filled: frozenset[int]) -> int:
        """The first empty column after the named ones. Whatever lies beyond it is a note beside the table."""
        position = max((position for position, name in enumerate(self.names) if name), default=len(self.names))
        while position in filled:
            position += 1
        return position

    def _possible_numbers(self, roles: Roles) -> Iterator[tuple[str, str]]:
        """The first cells of each column that may hold numbers, with its name."""
        n_rows = max(_FEWEST_ROWS_FOR_DECIMAL_MARK, _CELLS_FOR_DECIMAL_MARK // len(self.columns))
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            is_index = position == 0 and not name
            if not is_index and name not in roles.verbatim:
                for cell in column[:n_rows].to_pylist():
                    yield name, cell

    def _by_name(self, filled: frozenset[int], roles: Roles) -> dict[str, pa.ChunkedArray]:
        """The filled columns. One with no heading is named as pandas would name it."""
        positions = sorted(filled)
        names = []
        for number, position in enumerate(positions):
            stand_in = f"Unnamed: {number}"
            if not self.names[position] and stand_in in self.names:  # an index that was saved twice
                stand_in += ".1"
            names.append(self.names[position] or stand_in)
        names = _made_distinct(names, roles, self.path)
        return {name: self.columns[position] for name, position in zip(names, positions, strict=True)}


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    columns = TextColumns.from_start(read_text(path, reading.encoding), path, reading)  # the text is then let go
    return _whole_table(columns, reading, roles)


def parse(text: str, path: Path, reading: ReadOptions, roles: Roles) -> Table:
    return _whole_table(TextColumns.from_start(text, path, reading), reading, roles)


def _whole_table(columns: TextColumns, reading: ReadOptions, roles: Roles) -> Table:
    if not columns.n_rows:
        raise InputError(f"{columns.path} has a header but no rows.")
    mark = reading.decimal or columns.decimal_mark(roles)
    return columns.to_table(reading, roles, columns.profile(roles, mark), mark, is_first=True, is_last=True)


def _made_distinct(names: list[str], roles: Roles, path: Path) -> list[str]:
    """A heading's repeats become NAME.1, NAME.2, …, unless a flag names it or it looks like data."""
    repeated = repeats(names)
    if not repeated:
        return names
    if unclear := [name for name in repeated if name in roles.named or decimals.is_number(name)]:
        raise InputError(
            f"More than one column of {path} is called {listing(unclear)}. Give each its own name, "
            "or pass --no-header if the first line is data."
        )
    distinct = distinct_names(names, ".")
    renamed = [new for new, old in zip(distinct, names, strict=True) if new != old]
    notice(f"More than one column is called {listing(repeated)}. The later ones are read as {listing(renamed)}.")
    return distinct


def _as_numbers(
    columns: dict[str, pa.ChunkedArray], mark: str, unused: Collection[str]
) -> tuple[dict[str, pa.ChunkedArray], dict[str, str]]:
    """The columns typed, and the signs of units that were dropped. The user is told what was respelled."""
    typed = {}
    respelled = {}
    for name, cells in columns.items():
        numbers = decimals.plain_numbers(cells, mark)
        if numbers is None:
            numbers = decimals.as_numbers(cells, mark)
            if numbers.type == pa.float64():
                respelled[name] = cells
        typed[name] = numbers
    if ledgers := [name for name, cells in respelled.items() if decimals.is_ledger(cells)]:
        notice(f"In {listing(ledgers)}, a number in brackets is read as negative and a dash as zero.")
    if with_symbols := {name: sign for name, cells in respelled.items() if (sign := decimals.first_symbol(cells))}:
        notice(f"Dropped the currency or per cent signs in {listing(with_symbols)}.")
    for name in with_symbols:
        if name not in unused and (examples := decimals.mixed_units(columns[name])):
            raise InputError(f"Column {name!r} mixes units, as in {listing(examples)}. Write it in one, or --drop it.")
    return typed, with_symbols


def _split(
    path: Path, body: bytes, width: int, separator: str, lines_before: int, block_bytes: int = _BLOCK_BYTES
) -> list[pa.ChunkedArray]:
    """The lines as `width` columns of text."""
    ragged = []

    def on_ragged(row: Any) -> str:
        if dialect.is_rule([cell.strip() for cell in row.text.split(separator)]):  # or is blank
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=block_bytes),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged and block_bytes < min(len(body), _LARGEST_BLOCK_BYTES):
            # A huge cell overran a block. Once it is read, its row can be named.
            return _split(path, body, width, separator, lines_before, _LARGEST_BLOCK_BYTES)
        if not ragged:
            raise InputError(f"{path} cannot be read as CSV: {error}") from error
        row = ragged[0]
        # pyarrow counts rows, which blank lines and quoted line ends set apart from lines.
        offset = (b"\n" + body + b"\n").find(f"\n{row.text}\n".encode())
        line = lines_before + body.count(b"\n", 0, offset) + 1
        raise InputError(
            f"Line {line:,} of {path} has {counted(row.actual_columns, 'cell')} where the table has {width:,}: "
            f"{row.text[:_CHARACTERS_QUOTED]!r}. Fix or remove the line, or pass --separator if it is not "
            f"{separator!r}."
        ) from error
    return table.columns
