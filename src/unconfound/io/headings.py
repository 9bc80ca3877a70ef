"""Which of a table's first rows are its header, judged by the columns of numbers below them."""

import re
from dataclasses import dataclass
from functools import cached_property, partial

from unconfound.data.dataset import MISSING_SPELLINGS, repeats
from unconfound.errors import counted, listing
from unconfound.findings import notice
from unconfound.io.decimals import is_number

_MOST_HEADER_ROWS = 5
_COLUMNS_JUDGED = 200  # cells are matched one by one in Python, and so many tell as much as all
_LABEL_AND_VALUE = 2  # cells
_DASHES = {"-", "--", "–", "—"}
_NO_HEADING = {*MISSING_SPELLINGS, *_DASHES, "."}
_ODD_MEASUREMENT = re.compile(
    r"[<>≤≥~].*|-?[0-9][0-9.,]* ?[^\W\d]*|-?inf|n\.?d\.?|b(dl|lq)|b?lo[dq]"
)  # <0.5, 12 kg, ND
_UNITS_LABEL = re.compile(r"\W*units?\W*", re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"\W*000s?\W*|1[ ,]?000 ?[^\W\d]+")  # $000, 1000 t
_QUALTRICS_ID = '{"ImportId"'


@dataclass(frozen=True)
class Row:
    cells: list[str]
    last_line: int  # from 1; a quoted cell may span several

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def at(self, position: int) -> str:
        """The cell, or nothing if it only marks a gap."""
        cell = self.cells[position] if position < len(self.cells) else ""
        return "" if cell.lower() in _NO_HEADING else cell


def is_value(cell: str) -> bool:
    return is_number(cell) or _ODD_MEASUREMENT.fullmatch(cell.lower()) is not None


def locate(rows: list[Row], width: int) -> tuple[int, int]:
    """How many rows are titles, and how many after them are the header."""
    body = rows[max(1, len(rows) // 2) :]
    if not body or width == 1:
        return 0, 1
    numeric = []
    textual = []
    for position in range(min(width, _COLUMNS_JUDGED)):
        cells = [cell for row in body if (cell := row.at(position))]
        if 2 * sum(map(is_number, cells)) > len(cells):
            numeric.append(position)
        elif cells:
            textual.append(position)

    start = _end_of_titles(rows, numeric, max(len(row.filled) for row in rows))
    if start and _spans(rows[start - 1], rows[start]):
        return start - 1, max(2, _header_length(rows[start - 1 :], numeric, textual))
    return start, _header_length(rows[start:], numeric, textual)


def names_from(header: list[list[str]]) -> list[str]:
    """The first row names the columns. Where it leaves some unnamed or alike, those below are joined to it."""
    names, *lower = header
    if not lower:
        return names
    lower = [(row + [""] * len(names))[: len(names)] for row in lower]
    index_name = lower.pop()[0] if _names_the_index(lower[-1]) else ""
    while lower and _is_incomplete(names, lower[0]):
        names = _joined(names, lower.pop(0))
    if index_name:
        names = [index_name, *names[1:]]
    if len(lower) < len(header) - 1:
        notice(f"Read {len(header) - len(lower)} lines as one header, which gives {listing(names, 4)}.")
    if lower:
        examples = listing([cell for cell in lower[0] if cell], 3)
        notice(f"Skipped {counted(len(lower), 'line')} of units or descriptions under the header: {examples}.")
    return names


def _end_of_titles(rows: list[Row], numeric: list[int], fullest: int) -> int:
    """Rows with few cells are titles only if what follows them is plainly a header."""
    start = next((number for number, row in enumerate(rows[:-1]) if not _is_slight(row, fullest)), 0)
    if not start:
        return 0
    row = rows[start]
    cells = [cell for position in numeric if (cell := row.at(position))]
    if cells and not any(map(is_value, cells)):
        return start
    above = rows[start - 1]
    is_set_apart = row.last_line > above.last_line + 1 or _is_labelled(above) or _spans(above, row)
    has_measurements = any(is_value(cell) and not re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)
    return start if is_set_apart and not has_measurements else 0


def _is_slight(row: Row, fullest: int) -> bool:
    n_filled = len(row.filled)
    return _is_labelled(row) or (n_filled < fullest and n_filled <= max(_LABEL_AND_VALUE, fullest / 2))


def _is_labelled(row: Row) -> bool:
    return row.filled[0].endswith(":") and not row.filled[-1].endswith(":")


def _spans(upper: Row, lower: Row) -> bool:
    """Whether a row of few cells is the upper half of the header, as merged cells leave it."""
    if _is_labelled(upper) or len(upper.filled) == 1 or lower.last_line > upper.last_line + 1:
        return False
    fills_a_gap = any(above and not below for above, below in zip(upper.cells, lower.cells, strict=False))
    return fills_a_gap or (not upper.cells[0] and bool(repeats(lower.filled)))


def _header_length(rows: list[Row], numeric: list[int], textual: list[int]) -> int:
    top = rows[0]
    candidates = rows[1:-1][: _MOST_HEADER_ROWS - 1]
    has_tiers = bool(repeats(top.filled)) or not all(top.cells[at] for at in numeric if 0 < at < len(top.cells))
    for number, row in enumerate(candidates, 1):
        if _ends_a_survey_header(row):
            return number + 1
    length = 1
    for row in candidates:
        below = rows[length + 1 :]
        if length > 1 and (has_tiers or not top.cells[0]) and _names_the_index(row.cells):
            return length + 1
        is_tier = has_tiers and _lacks_a_name(row, below, textual if top.cells[0] else [0])
        if not is_tier and not _describes_columns(row, below, numeric, textual):
            break
        length += 1
    return length


def _ends_a_survey_header(row: Row) -> bool:
    """Qualtrics ends it with import ids, and SurveyMonkey with "Response" under each question but not under the id."""
    return row.cells[0].startswith(_QUALTRICS_ID) or (not row.cells[0] and "Response" in row.cells)


def _lacks_a_name(row: Row, below: list[Row], positions: list[int]) -> bool:
    """Whether it is empty in the columns that name the rows, which the last of them all fill."""
    is_empty = not any(row.cells[at] for at in positions if at < len(row.cells))
    return is_empty and any(all(other.at(at) for other in below[len(below) // 2 :]) for at in positions)


def _describes_columns(row: Row, below: list[Row], numeric: list[int], textual: list[int]) -> bool:
    """Units or questions: words over the numbers, and nothing that the rows below hold too."""
    words = [cell for position in numeric if (cell := row.at(position))]
    if not words:
        return set(row.filled) <= _DASHES
    if any(is_value(word) and not _IN_THOUSANDS.fullmatch(word) for word in words):
        return False
    for position in (*numeric, *textual):
        cell = row.at(position)
        shape = str if position in numeric else partial(re.sub, r"\d+", "0")  # s000 is a name as s001 is
        if cell and any(shape(other.at(position)) == shape(cell) for other in below[1:] or below):
            return False
    # A named row that says "refused" throughout is data.
    is_named = any(row.at(position) and not _UNITS_LABEL.fullmatch(row.at(position)) for position in textual)
    return not is_named or len(set(words)) > 1


def _names_the_index(cells: list[str]) -> bool:
    """pandas gives the name of the index a line of its own under several tiers of column names."""
    return bool(cells[0]) and not any(cells[1:])


def _is_incomplete(names: list[str], lower: list[str]) -> bool:
    has_gaps = any(below and not above for above, below in zip(names[1:], lower[1:], strict=True))
    return has_gaps or bool(repeats(filter(None, names)))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A merged cell is stored in its first column, and reaches over the named ones to its right."""
    names = []
    reaching = ""
    for above, below in zip(upper, lower, strict=True):
        parts = [above or reaching, below] if below else [above]
        names.append(".".join(filter(None, parts)))
        reaching = parts[0] if below else ""
    return names
