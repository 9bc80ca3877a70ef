"""The cells of a sheet as rows, without those that lie far from its table."""

from itertools import pairwise
from typing import Any, TypeAlias

from unconfound.errors import DataWarning, listing
from unconfound.findings import warn

Rows: TypeAlias = dict[int, list[Any]]  # those that hold anything, by their number in the sheet

_FAR = 20  # empty rows
_MOST_STRAYS = 10  # cells; more are a second table


def filled_rows(sheet: Any) -> Rows:
    """Each starts at column A. A merged cell gives its value to the rows of numbers that it covers."""
    if sheet.start is None:
        return {}
    margin = [""] * sheet.start[1]
    rows = {number: margin + row for number, row in enumerate(sheet.iter_rows(), 1) if row.count("") < len(row)}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():  # they count from 0
        if top > sheet.start[0] and column < len(rows.get(top + 1, ())):
            for number in range(top + 2, min(bottom, sheet.end[0]) + 2):
                if any(isinstance(cell, float) for cell in rows.get(number, ())):
                    rows[number][column] = rows[top + 1][column]
    return rows


def n_cells(rows: Rows) -> int:
    return sum(len(row) - row.count("") for row in rows.values())


def without_strays(rows: Rows, sheet: str) -> list[list[Any]]:
    """The table, without the few cells that lie far below it. A run of empty rows becomes one."""
    for last, following in pairwise(rows):
        if following - last <= _FAR:
            continue
        below = {number: row for number, row in rows.items() if number > last}
        if n_cells(below) <= _MOST_STRAYS < n_cells(rows) - n_cells(below):
            warn(f"Set aside {listing(_addresses(below))} of the sheet {sheet!r}, far below the table.", DataWarning)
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


def _addresses(rows: Rows) -> list[str]:
    from xlsxwriter.utility import xl_rowcol_to_cell  # slow to import

    return [
        xl_rowcol_to_cell(number - 1, at) for number, row in rows.items() for at, cell in enumerate(row) if cell != ""
    ]
