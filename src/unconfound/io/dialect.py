"""How a CSV file is laid out, from its first lines: the separator, any titles, and the header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from unconfound.data.dataset import require_few_columns
from unconfound.errors import InputError, counted, listing, notice, warn

_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_LINES = 40  # room for titles, with enough rows below to outnumber them
_SAMPLE_CHARACTERS = 30_000  # clevercsv takes a fraction of a second on these, and seconds on ten times as many
_FEWEST_SAMPLE_LINES = 3  # a header and two rows
_MOST_FRACTIONS_IN_A_HEADER = 0.25  # as a share of its cells


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    last_line: int  # from 1; a quoted cell may span several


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
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    if not lines:
        return ","
    # It parses and types every cell under each dialect in turn. In so wide a table, the separator is plain to see.
    if max(map(len, lines)) > _SAMPLE_CHARACTERS:
        return max(_SEPARATORS, key=lines[0].count)
    while len(lines) > _FEWEST_SAMPLE_LINES and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
        lines.pop()

    dialect = clevercsv.Detector().detect("".join(lines), delimiters=_SEPARATORS)
    if dialect is not None and dialect.delimiter:
        return dialect.delimiter
    # Offered the space, it would split one column of names or times. So every line must have as many spaces.
    space_counts = {line.strip().count(" ") for line in lines}
    is_space_separated = len(space_counts) == 1 and 0 not in space_counts
    return " " if is_space_separated else ","


def find_header(path: Path, head: list[str], separator: str, has_header: bool) -> tuple[list[str], int]:
    """The columns' names, and the number of lines before the first row."""
    rows = _filled_rows(path, head, separator)
    # The commonest width. Later rows win a tie, since titles come first.
    widths = Counter(len(row.cells) for row in reversed(rows))
    width = widths.most_common(1)[0][0]
    require_few_columns(width, str(path))

    start = next((number for number, row in enumerate(rows) if not _is_title(row.cells, width, has_header)), 0)
    titles = rows[:start]
    if titles:
        examples = listing([row.cells[0] for row in titles], 2)
        notice(f"Skipped {counted(len(titles), 'line')} above the table: {examples}.")
    if not has_header:
        numbers = [str(number + 1) for number in range(width)]
        return numbers, titles[-1].last_line if titles else 0

    header = rows[start]
    if _looks_like_data(header.cells):
        warn(f"The first line of {path} looks like data ({listing(header.cells, 3)}). If it is, pass --no-header.")
    return _names_for_width(header.cells, width, rows[start + 1 :]), header.last_line


def _filled_rows(path: Path, head: list[str], separator: str) -> list[_Row]:
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    try:
        rows = [_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read: {error}. Shorten the cell, or look for a quote that is not closed."
        ) from error
    filled = [row for row in rows if any(row.cells)]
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


def _names_for_width(names: list[str], width: int, body: list[_Row]) -> list[str]:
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
