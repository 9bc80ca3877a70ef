"""A sheet of a workbook. It goes through the CSV reader, so that both treat titles, gaps and numbers alike."""

import csv
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from unconfound.errors import InputError, listing, unknown_name
from unconfound.findings import notice, withheld
from unconfound.io import delimited, stray_cells
from unconfound.io.table import ReadOptions, Roles, Table

ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

_ROWS_FOR_DECIMAL_MARK = 5_000


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    """The decimal mark is that of numbers typed as text. A cell that holds a number keeps its value under either."""
    rows = _rows_of_sheet(path, reading.sheet)
    reading = replace(reading, separator=",")
    mark = reading.decimal or _mark_of_texts(rows, path, reading, roles)
    return delimited.parse(_as_csv(rows, mark), path, replace(reading, decimal=mark), roles)


def _mark_of_texts(rows: list[list[Any]], path: Path, reading: ReadOptions, roles: Roles) -> str:
    texts = [[0 if isinstance(cell, float) else cell for cell in row] for row in rows[:_ROWS_FOR_DECIMAL_MARK]]
    with withheld():  # the reading itself gives them
        return delimited.TextColumns.from_start(_as_csv(texts, "."), path, reading).decimal_mark(roles)


def _as_csv(rows: list[list[Any]], mark: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_as_typed(cell, mark) for cell in row] for row in rows)
    return text.getvalue()


def _as_typed(cell: Any, mark: str) -> Any:
    """A workbook holds every number as a float, but the id 7 must not become 7.0."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n")
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() else repr(cell).replace(".", mark)


def _rows_of_sheet(path: Path, sheet: str | None) -> list[list[Any]]:
    """Those of the named sheet, or else of the visible one with the most cells."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = _candidates(workbook, sheet)
            sheet_named = partial(workbook.get_sheet_by_name, load_merged_cells=path.suffix.lower() != ".ods")
            sheets = {name: stray_cells.filled_rows(sheet_named(name)) for name in names}
    except CalamineError as error:
        remedy = "Save it again, without a password."
        if "limit" in str(error):
            remedy = "Delete what lies far from the table: Ctrl+End goes to the last cell."
        raise InputError(f"{path} cannot be read as a workbook ({error}). {remedy}") from error
    name = max(sheets, key=lambda name: stray_cells.n_cells(sheets[name]))
    if len(sheets) > 1:
        notice(f"Reading {name!r}, the largest of the sheets {listing(names)} (--sheet names another).")
    return stray_cells.without_strays(sheets[name], name)


def _candidates(workbook: CalamineWorkbook, sheet: str | None) -> list[str]:
    worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in worksheets]
    if sheet is not None or not names:
        if sheet not in names:
            raise unknown_name("sheet", sheet or "with cells", names)
        return [sheet]
    visible = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
    hidden = [name for name in names if name not in visible]
    if not visible:
        raise InputError(f"The sheets {listing(hidden)} are all hidden. Name the one that you mean with --sheet.")
    if hidden:
        notice(f"Set aside the hidden sheets {listing(hidden)} (--sheet reads one).")
    return visible
