"""A sheet of a workbook. It goes through the CSV reader, so that both treat titles, gaps and numbers alike."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from unconfound.errors import InputError, listing, notice, unknown_name
from unconfound.io import delimited
from unconfound.io.table import ReadOptions, Roles, Table

ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in _rows_of_sheet(path, reading.sheet):
        writer.writerow([_as_typed(cell) for cell in row])
    return delimited.parse(text.getvalue(), path, replace(reading, separator=","), roles)


def _rows_of_sheet(path: Path, sheet: str | None) -> list[list[Any]]:
    """Those of the named sheet, or else of the largest."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            if sheet is not None and sheet not in names:
                raise unknown_name("sheet", sheet, names)
            candidates = [sheet] if sheet else names
            sheets = {name: workbook.get_sheet_by_name(name) for name in candidates}
            name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
            rows = sheets[name].to_python()
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    if len(sheets) > 1:
        notice(f"Reading {name!r}, the largest of the sheets {listing(names)} (--sheet names another).")
    return rows


def _as_typed(cell: Any) -> Any:
    """A workbook holds every number as a float, but the id 7 must not become 7.0."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell
