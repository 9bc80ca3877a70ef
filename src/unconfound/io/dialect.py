"""How a CSV file is laid out: the separator, any titles, the header, and any notes at the end."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from unconfound.data.dataset import require_few_columns
from unconfound.data.long_cells import LONGEST_CELL
from unconfound.data.vectors import numbered_names
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn
from unconfound.io import headings
from unconfound.io.headings import Row

RULE = r"[-=_*+:]{3,}"  # a cell of a line that is drawn across a table
_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_LINES = 40  # room for titles, with enough rows below to outnumber them
_SAMPLE_CHARACTERS = 30_000  # clevercsv takes a fraction of a second on these, and seconds on ten times as many
_FEWEST_SAMPLE_LINES = 3  # a header and two rows
_MOST_FRACTIONS_IN_A_HEADER = 0.25  # as a share of its cells
_MOST_NOTES = 20  # lines below a table
_FEWEST_COLUMNS_ABOVE_NOTES = 3  # in a narrower table, a row with one cell is ordinary


@dataclass(frozen=True)
class Header:
    names: list[str]
    n_lines: int  # before the first row
    rows: list[list[str]]  # as they were written, since files that were joined repeat them


def head_of(text: str) -> list[str]:
    """The first lines, without splitting the rest of the text."""
    return [line.group() for line in islice(re.finditer(r".*\n?", text), _HEAD_LINES)]


def find_separator(head: list[str], given: str | None) -> str:
    if given is None:
        return _detect_separator(head)
    separator = "\t" if given in ("tab", r"\t") else given
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise InputError(f"--separator takes one character, or 'tab', not {given!r}.")
    return separator


def _detect_separator(head: list[str]) -> str:
    """clevercsv decides, except in three things that it gets wrong or takes too long over."""
    import clevercsv  # slow to import

    # It has no notion of comments, and would count their commas.
    lines = [line for line in head if line.strip() and not re.match(f"#|{RULE}$", line)]
    if not lines:
        return ","
    # It parses and types every cell under each dialect in turn. In so wide a table, the separator is plain to see:
    # it is in both the header and a row, as a lineage's semicolons and decimal commas are not.
    if max(map(len, lines)) > _SAMPLE_CHARACTERS:
        return max(_SEPARATORS, key=lambda mark: min(lines[0].count(mark), lines[len(lines) // 2].count(mark)))
    while len(lines) > _FEWEST_SAMPLE_LINES and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
        lines.pop()

    dialect = clevercsv.Detector().detect("".join(lines), delimiters=_SEPARATORS)
    if dialect is not None and dialect.delimiter:
        return dialect.delimiter
    # Offered the space, it would split one column of names or times. So every line must have as many spaces.
    space_counts = {line.strip().count(" ") for line in lines}
    is_space_separated = len(space_counts) == 1 and 0 not in space_counts
    return " " if is_space_separated else ","


def find_header(path: Path, head: list[str], separator: str, has_header: bool) -> Header:
    rows = _filled_rows(path, head, separator)
    # The commonest width. Later rows win a tie, since titles come first.
    widths = Counter(len(row.cells) for row in reversed(rows))
    width = widths.most_common(1)[0][0]
    require_few_columns(width, str(path))

    start = next((number for number, row in enumerate(rows) if not _is_title(row.cells, width, has_header)), 0)
    n_header_rows = 0
    if has_header:
        n_titles, n_header_rows = headings.locate(rows[start:], width)
        start += n_titles
    titles = rows[:start]
    if titles:
        examples = listing([row.filled[0] for row in titles], 2)
        notice(f"Skipped {counted(len(titles), 'line')} above the table: {examples}.")
    if not has_header:
        return Header(numbered_names(width), titles[-1].last_line if titles else 0, [])

    header = rows[start : start + n_header_rows]
    body = rows[start + n_header_rows :]
    written = [_names_for_width(row.cells, width, body) for row in header]
    names = headings.names_from(written)
    if _looks_like_data(names):
        warn(
            f"The first line of {path} looks like data ({listing(names, 3)}). If it is, pass --no-header.", DataWarning
        )
    return Header(names, header[-1].last_line, written)


def end_of_rows(text: str, separator: str, width: int) -> int:
    """Where the table ends. Notes are last lines of one cell each, below an empty line."""
    if width < _FEWEST_COLUMNS_ABOVE_NOTES:
        return len(text)
    mark = re.escape(separator)
    one_cell = re.compile(f'"(?:[^"]|"")*"|[^"{mark}][^{mark}]*')
    notes: list[str] = []
    n_set_apart = 0
    table_end = len(text)
    end = len(text)
    while end > 0 and len(notes) <= _MOST_NOTES:
        start = text.rfind("\n", 0, end) + 1
        content = text[start:end].strip(f"{separator} \t")
        if not content:
            table_end = start
            n_set_apart = len(notes)
        elif one_cell.fullmatch(content):
            notes.append(content)
        else:
            break
        end = start - 1
    if not n_set_apart or any(map(headings.is_value, notes[:n_set_apart])):
        return len(text)
    notice(f"Skipped {counted(n_set_apart, 'line')} below the table: {listing(notes[:n_set_apart][::-1], 2)}.")
    return table_end


def is_rule(cells: list[str]) -> bool:
    return all(re.fullmatch(RULE, cell) for cell in cells if cell)


def _filled_rows(path: Path, head: list[str], separator: str) -> list[Row]:
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num:,} of {path} has a cell of more than {LONGEST_CELL:,} characters. "
            "Shorten it, or look for a quote that is not closed."
        ) from error
    filled = [row for row in rows if not is_rule(row.cells)]  # nor is it empty
    if not filled:
        raise InputError(f"{path} is empty, or starts with {_HEAD_LINES} empty lines.")
    return filled


def _is_title(cells: list[str], width: int, has_header: bool) -> bool:
    if width == 1:
        return False
    if not any(cells[1:]):
        return True
    is_short = len(cells) < width - 1  # a header may lack one name, that of the index
    return is_short and (has_header or cells[0].startswith("#"))


def _names_for_width(names: list[str], width: int, body: list[Row]) -> list[str]:
    if len(names) == width - 1:
        rows_end_in_separator = not any(row.cells[-1] for row in body)
        if rows_end_in_separator:
            return [*names, ""]
        return ["", *names]  # R gives its row names no heading
    if any(names[width:]):
        return names  # the rows are too short, which parsing will report
    return names[:width]


def _looks_like_data(names: list[str]) -> bool:
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names):  # a count, or years, are fair headings
        return any(int(second) - int(first) != 1 for first, second in pairwise(names))
    fractions = [name for name in names if re.fullmatch(r"-?\d*[.,]\d+([eE].\d+)?", name)]
    return len(fractions) > _MOST_FRACTIONS_IN_A_HEADER * len(names)
