"""Columns of text to numbers, under either decimal mark."""

import re
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from unconfound.data.dataset import MISSING_SPELLINGS
from unconfound.errors import InputError

_CURRENCY = r"(?:(?:US|CA|AU|NZ|HK|R)?\$|[€£¥₹₩₽₺₪])"
_SYMBOL = rf"(?:{_CURRENCY}|%)"
_SPACES = "[ \u00a0\u202f]*"
_DASH = "[-–—−]"
_IN_BRACKETS = rf"^{_SYMBOL}?{_SPACES}\({_SPACES}([^()]*[^() ]){_SPACES}\){_SPACES}{_SYMBOL}?$"
_DASH_FOR_ZERO = rf"^(?:{_CURRENCY}{_SPACES}{_DASH}|{_DASH}{_SPACES}{_CURRENCY})$"
# From a ledger's spelling to a bare number, in turn. Both Python and Arrow must understand each pattern.
_REWRITES = [
    (_DASH_FOR_ZERO, "0"),
    (_IN_BRACKETS, r"-\1"),
    (rf"^([+\-−]?){_SPACES}{_SYMBOL}{_SPACES}", r"\1"),
    (rf"{_SPACES}{_SYMBOL}$", ""),
    (r"^([0-9][0-9.,' ]*[.,][0-9]+)-$", r"-\1"),  # without a mark, 2- is more likely a grade
]
_LONGEST_NUMBER = 100  # characters; longer cells are not worth matching
# For each decimal mark, the characters that may group thousands.
_GROUPING = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_FEWEST_WHOLE = 3
_LEAST_SHARE_OF_NUMBERS = 0.5  # above it, a column is one of numbers with some odd cells


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}({_GROUPING[mark]}[0-9]{{3}})+"  # 1,234,567
    if mark == ".":
        grouped += r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"  # 12,34,567, as in India
    with_whole_part = rf"([0-9]+|{grouped})([{mark}][0-9]*)?"
    only_fraction = rf"[{mark}][0-9]+"
    exponent = r"[eE][+\-]?[0-9]+"
    return rf"^[+\-−]?({with_whole_part}|{only_fraction})({exponent})?$"


_NUMBER = {mark: _number_pattern(mark) for mark in _GROUPING}
_COMPILED = {mark: re.compile(pattern) for mark, pattern in _NUMBER.items()}


def is_number(cell: str) -> bool:
    """Under either mark."""
    return bool(_possible_marks(cell))


def _possible_marks(cell: str) -> list[str]:
    if len(cell) > _LONGEST_NUMBER:
        return []
    if marks := [mark for mark, pattern in _COMPILED.items() if pattern.match(cell)]:
        return marks
    for spelling, bare in _REWRITES:
        cell = re.sub(spelling, bare, cell)
    return [mark for mark, pattern in _COMPILED.items() if pattern.match(cell)]


def decimal_mark(cells: Iterable[tuple[str, str]], separator: str) -> str:
    """The mark that these (column, cell) pairs prove. A cell such as 1,234 proves nothing."""
    proven = set()
    ambiguous = None
    by_column = defaultdict(list)
    for column, cell in cells:
        by_column[column].append(cell)
        if "." not in cell and "," not in cell:
            continue
        possible = _possible_marks(cell)
        # 1.234 is taken for a fraction, unless semicolons suggest a country that groups with points.
        is_suspect = "," in cell or separator == ";"
        if len(possible) == 1:
            proven.add(possible[0])
        elif possible and is_suspect and ambiguous is None:
            ambiguous = (column, cell)
    grouped = next(((name, found) for name, own in by_column.items() if (found := _grouped_by_points(own))), None)
    if doubtful := (None if "," in proven else grouped) or (None if proven else ambiguous):
        column, cell = doubtful
        raise InputError(
            f"Column {column!r} holds {cell!r}, which may be a fraction or a number of thousands. "
            "Say which is the decimal mark: --decimal . or --decimal ,"
        )
    return "," if proven == {","} else "."


def _grouped_by_points(cells: list[str]) -> str | None:
    """A cell such as 1.305 among whole numbers such as 945, which as a fraction would be far smaller than they are."""
    whole = [int(cell) for cell in cells if len(cell) <= 3 and cell.isascii() and cell.isdigit()]
    pointed = [cell for cell in cells if "." in cell]
    if len(whole) < _FEWEST_WHOLE or not pointed or not all(map(_THOUSANDS.fullmatch, pointed)):
        return None
    return pointed[0] if median(whole) > 2 * median(map(float, pointed)) else None


def plain_numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray | None:
    """The quick way, if every cell is missing or is a number with no sign of a unit and no grouping."""
    if mark == ".":
        numbers = _cast(cells, pa.float64())
        return _cast(_with_nulls(cells), pa.float64()) if numbers is None else numbers
    if _any_match(cells, r"\."):
        return None
    return _cast(pc.replace_substring(_with_nulls(cells), ",", "."), pa.float64())


def as_numbers(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numbers or booleans if every cell is one or is missing.

    If only most are numbers, the result is text with those plainly spelled, so that the odd cell can be named.
    """
    known = _with_nulls(cells)
    bare = known
    if is_ledger(cells):  # elsewhere a lone dash may as well be a gap
        bare = pc.replace_substring_regex(bare, f"^{_DASH}$", "0")
    for spelling, replacement in _REWRITES:
        bare = pc.replace_substring_regex(bare, spelling, replacement)
    is_numeral = pc.match_substring_regex(bare, _NUMBER[mark])
    plain = pc.replace_substring_regex(bare, _GROUPING[mark], "")
    plain = pc.replace_substring(plain, mark, ".")
    plain = pc.replace_substring(plain, "−", "-")
    if mark == ",":  # a stray 1.5 must not pass for a number later
        known = pc.replace_substring_regex(known, r"^([+\-]?[0-9]*\.[0-9]+)$", r"\1 (among decimal commas)")
    respelled = pc.if_else(is_numeral, plain, known)
    for kind in (pa.float64(), pa.bool_()):
        if (converted := _cast(respelled, kind)) is not None:
            return converted
    return respelled if pc.mean(is_numeral).as_py() > _LEAST_SHARE_OF_NUMBERS else cells


def has_fractions(cells: pa.ChunkedArray, mark: str) -> bool:
    return _any_match(cells, f"[{mark}]|[0-9][eE]-[0-9]")


def is_ledger(cells: pa.ChunkedArray) -> bool:
    """Whether any cell has brackets for a loss, or a currency and a dash for zero."""
    return _any_match(cells, f"{_IN_BRACKETS}|{_DASH_FOR_ZERO}")


def first_symbol(cells: pa.ChunkedArray) -> str | None:
    symbols = _symbols(cells).drop_null()
    return symbols[0].as_py() if len(symbols) else None


def _symbols(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.struct_field(pc.extract_regex(cells, f"(?P<symbol>{_SYMBOL})"), "symbol")


def mixed_units(cells: pa.ChunkedArray) -> list[str]:
    """Two cells that cannot be on one scale, as $5 and €5, or 12% and 0.12. Empty if there are none."""
    symbols = _symbols(cells)
    distinct = pc.unique(symbols).drop_null()
    examples = [cells[pc.index(symbols, symbol).as_py()].as_py() for symbol in distinct[:2]]
    if distinct.to_pylist() == ["%"]:
        shares = cells.filter(pc.match_substring_regex(cells, r"^-?0?[.,][0-9]*[1-9][0-9]*$"))
        examples += shares[:1].to_pylist()
    return examples if len(examples) > 1 else []


def _any_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _with_nulls(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_SPELLINGS))
    return pc.if_else(is_missing, None, cells)


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
