"""CSV and its relatives, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unconfound.dataset import repeats, require_few_columns
from unconfound.errors import InputError, counted, listing, notice, warn
from unconfound.io import decimals
from unconfound.io.table import Roles, Spelling, Table

_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_LINES = 40
_HEAD_CHARACTERS = 30_000
_CELLS_FOR_DECIMAL_MARK = 100_000


def dialect(text: str, path: Path, spelling: Spelling, roles: Roles) -> tuple[str, Spelling]:
    """The header of this text, and the separator and decimal mark that the rest of its file is to be read with."""
    header, spelling, *_ = _parsed(text, path, spelling, roles, 0)
    return header, spelling


def _parsed(
    text: str, path: Path, spelling: Spelling, roles: Roles, lines_before: int
) -> tuple[str, Spelling, dict[str, Any], list[str], list[str]]:
    """The dialect, the columns as text, and the names of those that are an index and of those that may be numbers."""
    head = [line.group() for line in islice(re.finditer(r".*\n?", text), _HEAD_LINES)]
    separator = _given_separator(spelling.separator) or _sniffed_separator(head)
    names, skipped_lines = _header(path, head, separator, spelling.header)
    header = "".join(head[:skipped_lines])
    cells = _cells(path, text[len(header) :].encode(), len(names), separator, lines_before + skipped_lines)
    columns, indexes = _named(path, names, cells)

    numeric = [name for name in columns if name not in roles.verbatim and name not in indexes]
    depth = max(2, _CELLS_FOR_DECIMAL_MARK // len(columns))
    sample = ((name, cell) for name in numeric for cell in columns[name][:depth].to_pylist())
    mark = spelling.decimal or decimals.decimal_mark(sample, separator)
    return header, replace(spelling, separator=separator, decimal=mark), columns, indexes, numeric


def read_delimited(text: str, path: Path, spelling: Spelling, roles: Roles, lines_before: int = 0) -> Table:
    _, spelling, columns, indexes, numeric = _parsed(text, path, spelling, roles, lines_before)
    mark = spelling.decimal or "."
    for name in numeric:
        if name not in roles.groups:
            columns[name] = decimals.as_numbers(columns[name], mark)
        elif decimals.has_fractions(columns[name], mark):
            converted = decimals.as_numbers(columns[name], mark)
            columns[name] = converted if converted.type == pa.float64() else columns[name]
    frame = _without_totals(pa.table(columns).to_pandas(), is_part=lines_before > 0)
    return Table(frame, numbered=not spelling.header, row_names=next(iter(indexes), None), annotations=indexes)


def _without_totals(frame: pd.DataFrame, *, is_part: bool) -> pd.DataFrame:
    """A last row goes only if it says that it is a total, and adds up; or in a part of a file, exceeds its sums."""
    if any(re.fullmatch(r"(grand )?(totals?|sum):?", str(cell).lower()) for cell in frame.iloc[-1]):
        numbers = frame.select_dtypes("number")
        shares = numbers.iloc[:-1].sum() / numbers.iloc[-1]
        if shares.between(-1e-3 if is_part else 0.999, 1.001).any():
            notice("Skipped the last row, which holds totals.")
            return frame.iloc[:-1]
    return frame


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


def _named(path: Path, names: list[str], cells: list[pa.ChunkedArray]) -> tuple[dict[str, Any], list[str]]:
    """The columns by name, and the names of the index columns that came with none."""
    if not len(cells[0]):
        raise InputError(f"{path} has a header but no rows.")
    pairs = zip(names, cells, strict=True)
    kept = [(name, column) for name, column in pairs if name or pc.any(pc.not_equal(column, "")).as_py()]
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
