"""Cells of a sheet that lie far from its table."""

import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from xml.etree import ElementTree

from unconfound.errors import DataWarning, InputError, listing
from unconfound.findings import warn

Rows: TypeAlias = dict[int, list[Any]]  # those that hold anything, by their number in the sheet

_FAR = 20  # empty rows
_MOST_STRAYS = 10  # cells; more are a second table
_LARGEST_SPARSE_AREA = 5_000_000  # cells, each of which takes calamine 32 bytes even if it is empty
_LEAST_FILLED = 0.02  # of a larger area
_LETTERS = 26
_BYTES_A_READ = 2**22
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)><(?:\w+:)?(?:v|is|f)\b')


def filled_rows(sheet: Any) -> Rows:
    """Each starts at column A."""
    if sheet.start is None:
        return {}
    margin = [""] * sheet.start[1]
    return {number: margin + row for number, row in enumerate(sheet.iter_rows(), 1) if row.count("") < len(row)}


def n_cells(rows: Rows) -> int:
    return sum(len(row) - row.count("") for row in rows.values())


def without_strays(rows: Rows, sheet: str) -> list[list[Any]]:
    """The table, without the few cells that lie far below it. A run of empty rows becomes one."""
    for last, following in pairwise(rows):
        if following - last <= _FAR:
            continue
        below = {number: row for number, row in rows.items() if number > last}
        if n_cells(below) <= _MOST_STRAYS < n_cells(rows) - n_cells(below):
            warn(
                f"Set aside {listing(list(_addresses(below)))} of the sheet {sheet!r}, far below the table.",
                DataWarning,
            )
            rows = {number: row for number, row in rows.items() if number <= last}
            break
    filled = [[column for column, cell in enumerate(row) if cell != ""] for row in rows.values()]
    columns = slice(min((each[0] for each in filled), default=0), max((each[-1] for each in filled), default=0) + 1)
    table: list[list[Any]] = []
    for number, row in rows.items():
        if table and number - 1 not in rows:
            table.append([""] * len(row[columns]))
        table.append(row[columns])
    return table


def require_compact(path: Path, sheets: Collection[str]) -> None:
    """Refuse a sheet of an .xlsx file whose stray cell would fill the memory with the empty ones before it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for sheet, member in _sheet_files(archive).items():
            if sheet in sheets:
                _require_compact_sheet(_filled_cells(archive, member), f"The sheet {sheet!r} of {path}")


def _require_compact_sheet(batches: Iterator[list[tuple[bytes, bytes]]], sheet: str) -> None:
    n_filled = 0
    last = rightmost = (b"A", b"1")
    for cells in filter(None, batches):
        n_filled += len(cells)
        last = cells[-1]
        rightmost = max(rightmost, *cells, key=lambda cell: (len(cell[0]), cell[0]))
    area = int(last[1]) * _column_number(rightmost[0])
    if area > _LARGEST_SPARSE_AREA and n_filled < _LEAST_FILLED * area:
        width = _column_number(rightmost[0])
        farthest = rightmost if width**2 > int(last[1]) else last  # a table is far longer than it is wide
        raise InputError(
            f"{sheet} has something in the cell {b''.join(farthest).decode()}, far from its table. Delete that, or "
            "name another sheet with --sheet."
        )


def _sheet_files(archive: zipfile.ZipFile) -> dict[str, str]:
    """By the sheets' names. Empty for a workbook in another format."""
    book, links = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not {book, links} <= set(archive.namelist()):
        return {}
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(links))}
    files = {}
    for sheet in ElementTree.fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.attrib.items() if key.endswith("}id")), None)
        files[sheet.get("name", "")] = str(PurePosixPath("xl", targets.get(link, ""))).lstrip("/")
    return {name: file for name, file in files.items() if file in archive.namelist()}


def _filled_cells(archive: zipfile.ZipFile, member: str) -> Iterator[list[tuple[bytes, bytes]]]:
    """The column's letters and the row's number of each, some rows at a time."""
    rest = b""
    with archive.open(member) as file:
        while chunk := file.read(_BYTES_A_READ):
            rows, _, rest = (rest + chunk).rpartition(b"row>")
            yield _FILLED_CELL.findall(rows)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * _LETTERS**place for place, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, _LETTERS)
    return (_column_letters(before) if before else "") + chr(ord("A") + last)


def _addresses(rows: Rows) -> Iterator[str]:
    for number, row in rows.items():
        yield from (f"{_column_letters(column)}{number}" for column, cell in enumerate(row, 1) if cell != "")
