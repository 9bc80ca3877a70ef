"""Columns of text to numbers, under either decimal mark."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from unconfound.data.dataset import MISSING_SPELLINGS
from unconfound.errors import InputError

_SYMBOL = "[ \u00a0]?[$€£¥%][ \u00a0]?"
_GROUPING = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_NUMBER = {
    mark: rf"^[+\-−]?(([0-9]+|[1-9][0-9]{{0,2}}({grouping}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][+\-]?[0-9]+)?$"
    for mark, grouping in _GROUPING.items()
}


def decimal_mark(cells: Iterable[tuple[str, str]], separator: str) -> str:
    """The mark that these (column, cell) pairs prove. A cell such as 1,234 proves nothing."""
    as_point, as_comma = re.compile(_NUMBER["."]), re.compile(_NUMBER[","])
    proven, doubtful = set(), None
    for column, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        bare = re.sub(_SYMBOL, "", cell)
        point, comma = bool(as_point.match(bare)), bool(as_comma.match(bare))
        if point != comma:
            proven.add("." if point else ",")
        elif point and ("," in cell or separator == ";"):
            doubtful = doubtful or (column, cell)
    if doubtful and not proven:
        raise InputError(
            f"Column {doubtful[0]!r} holds {doubtful[1]!r}, which may be a fraction or a number of thousands. "
            "Say which is the decimal mark: --decimal . or --decimal ,"
        )
    return "," if proven == {","} else "."


def as_numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numbers or booleans if every cell is one or is missing.

    If only most are numbers, the result is text with those plainly spelled, so that the odd cell can be named.
    """
    if mark == "." and (numbers := _cast(cells, pa.float64())) is not None:
        return numbers
    known = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_SPELLINGS)), None, cells)
    bare = pc.replace_substring_regex(known, _SYMBOL, "")
    is_number = pc.match_substring_regex(bare, _NUMBER[mark])
    plain = pc.replace_substring_regex(bare, _GROUPING[mark], "")
    plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "−", "-")
    if mark == ",":  # a stray 1.5 must not pass for a number later
        known = pc.replace_substring_regex(known, r"^([+\-]?[0-9]*\.[0-9]+)$", r"\1 (among decimal commas)")
    respelled = pc.if_else(is_number, plain, known)
    for kind in (pa.float64(), pa.bool_()):
        if (converted := _cast(respelled, kind)) is not None:
            return converted
    return respelled if pc.mean(is_number).as_py() > 0.5 else cells


def has_fractions(cells: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, f"[{mark}]|[0-9][eE]-[0-9]")).as_py())


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
