"""A sheet of a workbook. It goes through the CSV reader, so that both treat titles, gaps and numbers alike."""

import csv
import io
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from unconfound.errors import InputError, listing, notice, unknown_name
from unconfound.io.delimited import read_delimited
from unconfound.io.table import ReadOptions, Roles, Table

ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read_spreadsheet(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            if reading.sheet is not None and reading.sheet not in names:
                raise unknown_name("sheet", reading.sheet, names)
            sheets = {name: workbook.get_sheet_by_name(name) for name in ([reading.sheet] if reading.sheet else names)}
            name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
            rows = sheets[name].to_python()
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    if len(sheets) > 1:
        notice(f"Reading {name!r}, the largest of the sheets {listing(names)} (--sheet names another).")
    text = io.StringIO()
    whole = ([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(whole)
    return read_delimited(text.getvalue(), path, replace(reading, separator=","), roles)
