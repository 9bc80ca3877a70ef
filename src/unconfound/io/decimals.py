"""Columns of text to numbers, under either decimal mark."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from unconfound.data.dataset import MISSING_SPELLINGS
from unconfound.errors import InputError

_SYMBOL = "[ \u00a0]?[$€£¥%][ \u00a0]?"
# For each decimal mark, the characters that may group thousands.
_GROUPING = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_LEAST_SHARE_OF_NUMBERS = 0.5  # above it, a column is one of numbers with some odd cells


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}({_GROUPING[mark]}[0-9]{{3}})+"  # 1,234,567
    with_whole_part = rf"([0-9]+|{grouped})([{mark}][0-9]*)?"
    only_fraction = rf"[{mark}][0-9]+"
    exponent = r"[eE][+\-]?[0-9]+"
    return rf"^[+\-−]?({with_whole_part}|{only_fraction})({exponent})?$"


_NUMBER = {mark: _number_pattern(mark) for mark in _GROUPING}


def decimal_mark(cells: Iterable[tuple[str, str]], separator: str) -> str:
    """The mark that these (column, cell) pairs prove. A cell such as 1,234 proves nothing."""
    patterns = {mark: re.compile(pattern) for mark, pattern in _NUMBER.items()}
    proven = set()
    ambiguous = None
    for column, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        bare = re.sub(_SYMBOL, "", cell)
        possible = [mark for mark, pattern in patterns.items() if pattern.match(bare)]
        # 1.234 is taken for a fraction, unless semicolons suggest a country that groups with points.
        is_suspect = "," in cell or separator == ";"
        if len(possible) == 1:
            proven.add(possible[0])
        elif possible and is_suspect and ambiguous is None:
            ambiguous = (column, cell)
    if ambiguous and not proven:
        column, cell = ambiguous
        raise InputError(
            f"Column {column!r} holds {cell!r}, which may be a fraction or a number of thousands. "
            "Say which is the decimal mark: --decimal . or --decimal ,"
        )
    return "," if proven == {","} else "."


def as_numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numbers or booleans if every cell is one or is missing.

    If only most are numbers, the result is text with those plainly spelled, so that the odd cell can be named.
    """
    if mark == "." and (numbers := _cast(cells, pa.float64())) is not None:
        return numbers
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_SPELLINGS))
    known = pc.if_else(is_missing, None, cells)
    bare = pc.replace_substring_regex(known, _SYMBOL, "")
    is_number = pc.match_substring_regex(bare, _NUMBER[mark])
    plain = pc.replace_substring_regex(bare, _GROUPING[mark], "")
    plain = pc.replace_substring(plain, mark, ".")
    plain = pc.replace_substring(plain, "−", "-")
    if mark == ",":  # a stray 1.5 must not pass for a number later
        known = pc.replace_substring_regex(known, r"^([+\-]?[0-9]*\.[0-9]+)$", r"\1 (among decimal commas)")
    respelled = pc.if_else(is_number, plain, known)
    for kind in (pa.float64(), pa.bool_()):
        if (converted := _cast(respelled, kind)) is not None:
            return converted
    return respelled if pc.mean(is_number).as_py() > _LEAST_SHARE_OF_NUMBERS else cells


def has_fractions(cells: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, f"[{mark}]|[0-9][eE]-[0-9]")).as_py())


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
