"""CSV and its relatives, as people and spreadsheets save them. Cells are read as text first, and typed afterwards."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unconfound.data.dataset import repeats
from unconfound.errors import InputError, counted, listing, notice
from unconfound.io import decimals, dialect
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import read_text

ENDINGS = (".csv", ".tsv", ".txt")
_CELLS_FOR_DECIMAL_MARK = 100_000  # they are matched one by one in Python
_FEWEST_ROWS_FOR_DECIMAL_MARK = 2
_BLOCK_BYTES = 2**24  # a row must fit in one of pyarrow's blocks
_TOTALS_LABEL = re.compile(r"(grand )?(totals?|sum):?")
_TOTALS_TOLERANCE = 1e-3  # relative, for the rounding of the cells
_END_OF_FILE_MARK = "\x1a"  # which old Windows programs write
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
    names: list[str]
    columns: list[pa.ChunkedArray]

    @classmethod
    def from_start(cls, text: str, path: Path, reading: ReadOptions) -> "TextColumns":
        """From text that begins where the file does."""
        head = dialect.head_of(text)
        separator = dialect.find_separator(head, reading.separator)
        names, lines_before = dialect.find_header(path, head, separator, reading.header)
        body_start = sum(map(len, head[:lines_before]))
        return cls(path, separator, names, []).with_lines(text[body_start:], lines_before)

    def with_lines(self, text: str, lines_before: int) -> "TextColumns":
        """Other lines of the same file."""
        columns = _split(self.path, text.encode(), len(self.names), self.separator, lines_before)
        trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
        return replace(self, columns=_without_empty_rows(trimmed))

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

    def to_table(self, reading: ReadOptions, roles: Roles, profile: ColumnProfile, mark: str) -> Table:
        columns = self._by_name(profile.filled)
        index_names = [name for name in columns if name.startswith("Unnamed: 0")]
        continuous_groups = profile.with_fractions - profile.with_words
        categorical_groups = set(roles.groups) - continuous_groups
        kept_as_text = {*roles.verbatim, *index_names, *categorical_groups}
        for name, column in columns.items():
            if name not in kept_as_text:
                columns[name] = decimals.as_numbers(column, mark)
        frame = pa.table(columns).to_pandas()
        row_names = index_names[0] if index_names else None
        return Table(frame, numbered=not reading.header, row_names=row_names, annotations=index_names)

    def _possible_numbers(self, roles: Roles) -> Iterator[tuple[str, str]]:
        """The first cells of each column that may hold numbers, with its name."""
        n_rows = max(_FEWEST_ROWS_FOR_DECIMAL_MARK, _CELLS_FOR_DECIMAL_MARK // len(self.columns))
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            is_index = position == 0 and not name
            if not is_index and name not in roles.verbatim:
                for cell in column[:n_rows].to_pylist():
                    yield name, cell

    def _by_name(self, filled: frozenset[int]) -> dict[str, pa.ChunkedArray]:
        """The filled columns. One with no heading is named as pandas would name it."""
        positions = sorted(filled)
        names = []
        for number, position in enumerate(positions):
            stand_in = f"Unnamed: {number}"
            if not self.names[position] and stand_in in self.names:  # an index that was saved twice
                stand_in += ".1"
            names.append(self.names[position] or stand_in)
        if repeated := repeats(names):
            raise InputError(
                f"More than one column of {self.path} is called {listing(repeated)}. Give each its own name, "
                "or pass --no-header if the first line is data."
            )
        return {name: self.columns[position] for name, position in zip(names, positions, strict=True)}


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    return parse(read_text(path, reading.encoding), path, reading, roles)


def parse(text: str, path: Path, reading: ReadOptions, roles: Roles) -> Table:
    columns = TextColumns.from_start(text, path, reading)
    if not columns.n_rows:
        raise InputError(f"{path} has a header but no rows.")
    mark = reading.decimal or columns.decimal_mark(roles)
    profile = columns.profile(roles, mark)
    table = columns.to_table(reading, roles, profile, mark)
    return without_totals(table, is_whole=True)


def without_totals(table: Table, *, is_whole: bool) -> Table:
    """A file's last row goes only if it says that it is a total, and adds up.

    In the last part of a file, it need only exceed the sums, so the word must not be a level that other rows have too.
    """
    frame = table.frame
    last_row = frame.iloc[-1]
    labelled = [name for name, cell in last_row.items() if _TOTALS_LABEL.fullmatch(str(cell).lower())]
    if not is_whole:
        labelled = [name for name in labelled if (frame[name] == last_row[name]).sum() == 1]
    if not labelled:
        return table
    numbers = frame.select_dtypes("number")
    shares = numbers.iloc[:-1].sum() / numbers.iloc[-1]
    least_share = 1 if is_whole else 0
    if not shares.between(least_share - _TOTALS_TOLERANCE, 1 + _TOTALS_TOLERANCE).any():
        return table
    notice("Skipped the last row, which holds totals.")
    return replace(table, frame=frame.iloc[:-1])


def _split(path: Path, body: bytes, width: int, separator: str, lines_before: int) -> list[pa.ChunkedArray]:
    """The lines as `width` columns of text."""
    ragged = []

    def on_ragged(row: Any) -> str:
        is_blank = not row.text.strip(f"{separator} \t{_END_OF_FILE_MARK}")
        if is_blank:
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body + b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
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


def _without_empty_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    is_filled = pc.not_equal(columns[0], "")
    for column in columns[1:]:
        if pc.all(is_filled).as_py():  # usually at once, which spares a wide table
            return columns
        is_filled = pc.or_(is_filled, pc.not_equal(column, ""))
    return [column.filter(is_filled) for column in columns]
