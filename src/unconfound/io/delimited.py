"""CSV and its relatives, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unconfound.data.dataset import repeats, require_few_columns
from unconfound.errors import InputError, counted, listing, notice, warn
from unconfound.io import decimals
from unconfound.io.table import ReadOptions, Roles, Table

_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_LINES = 40
_HEAD_CHARACTERS = 30_000
_CELLS_FOR_DECIMAL_MARK = 100_000


@dataclass(frozen=True)
class Survey:
    """What only all the rows can tell, so that a part of a file is read as the whole would be."""

    filled: frozenset[int] = frozenset()  # the positions of the columns that hold anything
    fractions: frozenset[str] = frozenset()  # columns of groups that hold some
    words: frozenset[str] = frozenset()  # and that hold something other than numbers

    def __or__(self, other: "Survey") -> "Survey":
        return Survey(self.filled | other.filled, self.fractions | other.fractions, self.words | other.words)


@dataclass(frozen=True)
class Cells:
    """Some lines of a file as columns of text, and the dialect that they were read in."""

    path: Path
    separator: str
    names: list[str]
    columns: list[pa.ChunkedArray]

    @classmethod
    def of(cls, text: str, path: Path, reading: ReadOptions) -> "Cells":
        """From the start of a file."""
        head = [line.group() for line in islice(re.finditer(r".*\n?", text), _HEAD_LINES)]
        separator = _given_separator(reading.separator) or _sniffed_separator(head)
        names, skipped_lines = _header(path, head, separator, reading.header)
        header = "".join(head[:skipped_lines])
        return cls(path, separator, names, []).further(text[len(header) :], skipped_lines)

    def further(self, text: str, lines_before: int) -> "Cells":
        """Other lines of the same file."""
        return replace(self, columns=_cells(self.path, text.encode(), len(self.names), self.separator, lines_before))

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def decimal_mark(self, roles: Roles) -> str:
        depth = max(2, _CELLS_FOR_DECIMAL_MARK // len(self.columns))
        pairs = enumerate(zip(self.names, self.columns, strict=True))
        numeric = (pair for position, pair in pairs if (pair[0] or position) and pair[0] not in roles.verbatim)
        sample = ((name, cell) for name, column in numeric for cell in column[:depth].to_pylist())
        return decimals.decimal_mark(sample, self.separator)

    def survey(self, roles: Roles, mark: str) -> Survey:
        pairs = list(zip(self.names, self.columns, strict=True))
        filled = (n for n, (name, column) in enumerate(pairs) if name or pc.any(pc.not_equal(column, "")).as_py())
        groups = {name: column for name, column in pairs if name in roles.groups}
        return Survey(
            frozenset(filled),
            frozenset(name for name, column in groups.items() if decimals.has_fractions(column, mark)),
            frozenset(name for name in groups if decimals.as_numbers(groups[name], mark).type != pa.float64()),
        )

    def table(self, reading: ReadOptions, roles: Roles, survey: Survey, mark: str) -> Table:
        columns, indexes = _named(self.path, self.names, self.columns, survey.filled)
        verbatim = {*roles.verbatim, *indexes, *(set(roles.groups) - (survey.fractions - survey.words))}
        columns |= {name: decimals.as_numbers(columns[name], mark) for name in columns if name not in verbatim}
        frame = pa.table(columns).to_pandas()
        return Table(frame, numbered=not reading.header, row_names=next(iter(indexes), None), annotations=indexes)


def read_delimited(text: str, path: Path, reading: ReadOptions, roles: Roles) -> Table:
    cells = Cells.of(text, path, reading)
    if not cells.n_rows:
        raise InputError(f"{path} has a header but no rows.")
    mark = reading.decimal or cells.decimal_mark(roles)
    return without_totals(cells.table(reading, roles, cells.survey(roles, mark), mark), is_whole=True)


def without_totals(table: Table, *, is_whole: bool) -> Table:
    """A file's last row goes only if it says that it is a total, and adds up.

    In the last part of a file, it need only exceed the sums, so the word must not be a level that other rows have too.
    """
    frame = table.frame
    labelled = [n for n, cell in frame.iloc[-1].items() if re.fullmatch(r"(grand )?(totals?|sum):?", str(cell).lower())]
    if any(is_whole or (frame[name] == frame[name].iloc[-1]).sum() == 1 for name in labelled):
        numbers = frame.select_dtypes("number")
        shares = numbers.iloc[:-1].sum() / numbers.iloc[-1]
        if shares.between(0.999 if is_whole else -1e-3, 1.001).any():
            notice("Skipped the last row, which holds totals.")
            return replace(table, frame=frame.iloc[:-1])
    return table


def _given_separator(given: str | None) -> str | None:
    separator = "\t" if given in ("tab", r"\t") else given
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator takes one character, or 'tab', not {given!r}.")
    return separator


def _sniffed_separator(head: list[str]) -> str:
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    if max(map(len, lines), default=0) > _HEAD_CHARACTERS:  # too slow to sniff, and plain to see
        return max(_SEPARATORS, key=lines[0].count)
    while len(lines) > 3 and sum(map(len, lines)) > _HEAD_CHARACTERS:
        lines.pop()
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=_SEPARATORS) if lines else None
    if dialect is not None and dialect.delimiter:
        return dialect.delimiter
    spaces = {line.strip().count(" ") for line in lines}
    return " " if len(spaces) == 1 and spaces != {0} else ","


def _header(path: Path, head: list[str], separator: str, has_header: bool) -> tuple[list[str], int]:
    """The columns' names, and the number of lines before the first row."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read: {error}. Shorten the cell, or look for a quote that is not closed."
        ) from error
    filled = [(row, end) for row, end in rows if any(row)]
    if not filled:
        raise InputError(f"{path} is empty, or starts with {_HEAD_LINES} empty lines.")
    width = Counter(len(row) for row, _ in reversed(filled)).most_common(1)[0][0]
    require_few_columns(width, str(path))

    def is_title(row: list[str]) -> bool:
        return width > 1 and (not any(row[1:]) or (len(row) < width - 1 and (has_header or row[0].startswith("#"))))

    start = next((position for position, (row, _) in enumerate(filled) if not is_title(row)), 0)
    if start:
        notice(
            f"Skipped {counted(start, 'line')} above the table: {listing([row[0] for row, _ in filled[:start]], 2)}."
        )
    names, end = filled[start]
    if not has_header:
        return [str(number + 1) for number in range(width)], filled[start - 1][1] if start else 0
    if _looks_like_data(names):
        warn(f"The first line of {path} looks like data ({listing(names, 3)}). If it is, pass --no-header.")
    if len(names) == width - 1:  # R gives its row names no heading; other programs end each row with a separator
        ends_empty = not any(row[-1] for row, _ in filled[start + 1 :])
        names = [*names, ""] if ends_empty else ["", *names]
    return names[:width] if not any(names[width:]) else names, end


def _looks_like_data(names: list[str]) -> bool:
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names):  # a count, or years, are fair headings
        return any(int(second) - int(first) != 1 for first, second in pairwise(names))
    return sum(bool(re.fullmatch(r"-?\d*[.,]\d+([eE].\d+)?", name)) for name in names) > len(names) / 4


def _cells(path: Path, body: bytes, width: int, separator: str, skipped_lines: int) -> list[pa.ChunkedArray]:
    """Trimmed text columns, without the empty rows."""
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f"{separator} \t\x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body + b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{path} cannot be read as CSV: {error}") from error
        row = ragged[0]
        line = skipped_lines + body.count(b"\n", 0, (b"\n" + body + b"\n").find(f"\n{row.text}\n".encode())) + 1
        raise InputError(
            f"Line {line:,} of {path} has {counted(row.actual_columns, 'cell')} where the table has {width:,}: "
            f"{row.text[:60]!r}. Fix or remove the line, or pass --separator if it is not {separator!r}."
        ) from error
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = pc.not_equal(columns[0], "")
    for column in columns[1:]:
        if pc.all(filled).as_py():
            break
        filled = pc.or_(filled, pc.not_equal(column, ""))
    return columns if pc.all(filled).as_py() else [column.filter(filled) for column in columns]


def _named(
    path: Path, names: list[str], cells: list[pa.ChunkedArray], filled: frozenset[int]
) -> tuple[dict[str, Any], list[str]]:
    """The columns by name, and the names of the index columns that came with none."""
    kept = [(names[position], cells[position]) for position in sorted(filled)]
    names = [
        name or f"Unnamed: {position}" + ".1" * (f"Unnamed: {position}" in names)
        for position, (name, _) in enumerate(kept)
    ]
    if repeated := repeats(names):
        raise InputError(
            f"More than one column of {path} is called {listing(repeated)}. Give each its own name, "
            "or pass --no-header if the first line is data."
        )
    columns = dict(zip(names, (column for _, column in kept), strict=True))
    return columns, [name for name in names if name.startswith("Unnamed: 0")]
