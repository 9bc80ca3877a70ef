"""The table of segments against columns, as an Excel workbook."""

from collections.abc import Mapping
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
from xlsxwriter import Workbook

from unconfound.evaluation.crosstab import Line

_FORMATS = {"count": "#,##0", "share": "0.0%", "number": "#,##0.00", "date": "yyyy-mm-dd"}
_SMALL, _FORMAT_OF_SMALL = 0.1, "0.00E+00"  # two decimals would show a line of such numbers as nearly alike
_COLOURS = {1: "#FBE0C3", -1: "#D3E5F5"}  # orange and blue, which colour-blind readers tell apart
_START_OF_1970 = 25_569  # in Excel's days
_LABELS = 2  # columns before the figures
_LABEL_WIDTH, _FIGURE_WIDTH = 24, 18  # characters
_HEADING_HEIGHT = 48  # points: three lines of a segment's name


def workbook(headings: list[str], sections: Mapping[str, list[Line]], notes: list[str]) -> bytes:
    """Lay out a sheet with a column for each heading and a row for each line, and a sheet of notes."""
    file = BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        style = cache(lambda **properties: book.add_format(properties))
        sheet = book.add_worksheet("Segments")
        sheet.freeze_panes(1, _LABELS)
        sheet.set_column(0, _LABELS - 1, _LABEL_WIDTH)
        sheet.set_column(_LABELS, _LABELS + len(headings) - 1, _FIGURE_WIDTH)
        sheet.set_row(0, _HEADING_HEIGHT)
        for place, heading in enumerate(["Column", "Measure", *headings]):
            align = "left" if place < _LABELS else "right"
            _write_text(sheet, 0, place, heading, style(bold=True, text_wrap=True, bottom=1, align=align))
        row = 1
        for title, lines in sections.items():
            _write_text(sheet, row, 0, title, style(bold=True))
            for offset, line in enumerate(lines, 1):
                _write_line(sheet, row + offset, line, style)
            row += len(lines) + 2
        about = book.add_worksheet("Notes")
        for row, note in enumerate(notes):
            _write_text(about, row, 0, note, style())
    return file.getvalue()


def _write_line(sheet: Any, row: int, line: Line, style: Any) -> None:
    _write_text(sheet, row, 0, line.column, style())
    _write_text(sheet, row, 1, line.measure, style())
    values = line.values + _START_OF_1970 * (line.unit == "date")
    known = np.flatnonzero(np.isfinite(values))
    is_small = line.unit == "number" and 0 < np.abs(values[known]).max(initial=0) < _SMALL
    number_format = _FORMAT_OF_SMALL if is_small else _FORMATS[line.unit]
    for place in known:
        fill = {"bg_color": _COLOURS[line.sides[place]]} if line.sides is not None and line.sides[place] else {}
        sheet.write_number(row, _LABELS + int(place), values[place], style(num_format=number_format, **fill))


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Write text that stays text: no formula, link, number or markup."""
    if text.startswith("<r>"):  # XlsxWriter would take it for the XML of rich text, but escapes the pieces of that
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
