"""Columns that hold several values in a cell: lists, structs, and vectors written as text."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unconfound.errors import InputError, counted, listing
from unconfound.findings import notice

_CELLS_PROBED = 20  # spread over a column of text; enough for a majority, and cheap in a wide table
_LONGEST_GAP = 4  # characters in a cell without digits that stands for no vector, such as [], NA or null
_CHARACTERS_QUOTED = 40  # of a bad cell, in its message
_ELLIPSIS = "..."  # NumPy and torch print it in place of the middle of a long vector
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_CONSTRUCTOR = re.compile(r"(?:np\.)?(?:array|tensor|DenseVector)\((\[.*\])(?:,[^\[\]]*)?\)|c(\(.*\))", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_NO_VALUE = re.compile(r"\b(?:None|null|NULL|NA)\b")
_SEPARATORS = str.maketrans(",;|[]", "     ")  # inner brackets too, so that a matrix is flattened


def numbered_names(count: int, stem: str | None = None) -> list[str]:
    """For columns that have no names of their own: 1, 2, …, or STEM.1, STEM.2, …."""
    prefix = "" if stem is None else f"{stem}."
    return [f"{prefix}{number + 1}" for number in range(count)]


def spread_vectors(names: Collection[str], width: int) -> list[list[str]]:
    """Among these columns, those of each vector of just this width that has been spread."""
    present = set(names)
    stems = [name.removesuffix(".1") for name in names if name.endswith(".1")]
    ending_there = [stem for stem in stems if f"{stem}.{width}" in present and f"{stem}.{width + 1}" not in present]
    candidates = [numbered_names(width, stem) for stem in ending_there]
    return [columns for columns in candidates if present.issuperset(columns)]


def with_vectors_spread(
    frame: pd.DataFrame, as_text: Collection[str] = (), unused: Collection[str] = ()
) -> pd.DataFrame:
    """Each column of vectors as the columns NAME.1, NAME.2, …, and each column of structs as NAME.FIELD.

    Columns named in `as_text` stay one column, and the `unused` are not looked at.
    """
    if not frame.columns.is_unique:
        return frame  # the encoding refuses it, and names the columns
    candidates = [name for name, dtype in frame.dtypes.items() if dtype.kind in "OU" and name not in unused]
    for name in candidates:
        spread = _spread(frame[name], is_text=name in as_text)
        if isinstance(spread, pd.Series):
            frame = frame.copy(deep=False)
            frame[name] = spread
        elif spread is not None:
            if taken := [each for each in spread if each in frame]:
                raise InputError(f"The values in column {name!r} need the name {listing(taken)}. Rename one of them.")
            frame = pd.concat([frame.drop(columns=name), spread], axis=1)
    return frame


def _spread(column: pd.Series, *, is_text: bool) -> pd.DataFrame | pd.Series | None:
    """Several columns, or one of text, or None if the column is an ordinary one."""
    is_filled = column.notna().to_numpy()
    if not is_filled.any():
        return None
    first = column.iloc[is_filled.argmax()]
    if isinstance(first, str):
        return None if is_text or not _holds_vectors(column[is_filled]) else _from_text(column)
    if not isinstance(first, list | tuple | np.ndarray | Mapping):
        return None
    cells = [cell if filled else None for cell, filled in zip(column.tolist(), is_filled, strict=True)]
    if is_text:
        return _as_text(column, cells)
    if isinstance(first, Mapping):
        return _from_structs(column, cells)
    return _from_lists(column, cells)


def _as_text(column: pd.Series, cells: list[Any]) -> pd.Series:
    texts = [None if cell is None else str(np.array(cell, object).tolist()) for cell in cells]
    return pd.Series(texts, column.index)


def _from_structs(column: pd.Series, cells: list[Any]) -> pd.DataFrame:
    for row, cell in enumerate(cells):
        if cell is not None and not isinstance(cell, Mapping):
            raise _odd_cell(column, row, "has no fields, as the others do")
    fields = pd.DataFrame([cell or {} for cell in cells], index=column.index)
    notice(f"Column {column.name!r} holds structs, and is read as {counted(fields.shape[1], 'column')}.")
    return with_vectors_spread(fields.add_prefix(f"{column.name}."))


def _from_lists(column: pd.Series, cells: list[Any]) -> pd.DataFrame | pd.Series:
    """Lists of numbers become columns. Other lists, such as tags, become text."""
    first: Any = next((cell for cell in cells if _has_items(cell)), [])
    if not len(first) or _list_as_vector(first) is None:
        return _as_text(column, cells)
    vectors = [np.empty(0) if cell is None else _list_as_vector(cell) for cell in cells]
    is_regular = all(vector is not None and len(vector) in (0, _size(first)) for vector in vectors)
    if not is_regular and not all(isinstance(item, Real) for item in first):
        return _as_text(column, cells)  # tags that happen to look like numbers, or ragged nests
    return _as_columns(column, vectors)


def _has_items(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray) and getattr(cell, "ndim", 1) > 0 and len(cell) > 0


def _size(cell: Any) -> int:
    return np.size(list(cell))


def _list_as_vector(cell: Any) -> np.ndarray | None:
    is_nested = isinstance(cell, np.ndarray) and cell.dtype == object  # as Arrow gives a list of lists
    try:
        return np.asarray(cell.tolist() if is_nested else cell, float).ravel()
    except (ValueError, TypeError):
        return None


def _holds_vectors(filled: pd.Series) -> bool:
    texts = filled[filled != ""]
    step = max(1, len(texts) // _CELLS_PROBED)
    probed = [str(cell) for cell in texts.iloc[::step] if not _is_gap(str(cell))]
    return sum(map(_is_surely_a_vector, probed)) > len(probed) / 2


def _is_gap(text: str) -> bool:
    return len(text.strip()) <= _LONGEST_GAP and not any(map(str.isdigit, text))


def _is_surely_a_vector(text: str) -> bool:
    """Not so a band such as [18, 25], a telephone number, or 1,234,567.89."""
    items, is_bracketed = _items(text)
    numbers = [item for item in items if item != _ELLIPSIS]
    if _numbers(numbers) is None:
        return False
    n_fractions = sum("." in item for item in numbers)
    return n_fractions >= 2 or (is_bracketed and len(numbers) >= 3)


def _items(text: str) -> tuple[list[str], bool]:
    """What lies between the separators, and whether brackets enclose it."""
    text = text.strip()
    if call := _CONSTRUCTOR.fullmatch(text):
        text = call[1] or call[2]
    is_bracketed = _CLOSING.get(text[:1]) == text[-1:]
    if is_bracketed:
        text = text[1:-1]
    elif "[" in text or "]" in text:  # a half-open interval, or a vector that was cut off
        return [text], False
    text = _NO_VALUE.sub("nan", _NUMPY_SCALAR.sub(r"\1", text))
    if ";" in text:  # a comma is then a decimal mark
        text = re.sub(r"(?<![\d.,])(\d+),(\d+)(?![\d.,])", r"\1.\2", text)
    return text.translate(_SEPARATORS).split(), is_bracketed


def _numbers(items: list[str]) -> np.ndarray | None:
    try:
        return np.array(items, float)
    except ValueError:
        return None


def _from_text(column: pd.Series) -> pd.DataFrame | None:
    vectors: list[np.ndarray | None] = []
    for row, text in enumerate(column.astype("string").fillna("")):
        items = [] if _is_gap(text) else _items(text)[0]
        if _ELLIPSIS in items:
            raise InputError(
                f"The vector in row {row + 1:,} of column {column.name!r} was saved with '...' in place of most of "
                "its numbers. Save the vectors again as lists, with .tolist(), or drop the column."
            )
        vectors.append(_numbers(items))
    lengths = _lengths(vectors)
    if max(lengths.values()) <= lengths.total() / 2:
        notice(f"Column {column.name!r} holds lists of many lengths, so it is read as text and not as vectors.")
        return None
    return _as_columns(column, vectors)


def _lengths(vectors: list[np.ndarray | None]) -> Counter[int]:
    return Counter(len(vector) for vector in vectors if vector is not None and len(vector))


def _as_columns(column: pd.Series, vectors: list[np.ndarray | None]) -> pd.DataFrame:
    """An empty vector is a gap, and None a cell that is no vector."""
    ((width, n_filled),) = _lengths(vectors).most_common(1)
    values = np.full((len(column), width), np.nan)
    for row, vector in enumerate(vectors):
        if vector is None:
            raise _odd_cell(column, row, "is no list of numbers")
        if len(vector) == width:
            values[row] = vector
        elif len(vector):
            raise _odd_cell(column, row, f"has {counted(len(vector), 'number')} where most have {width:,}")
    gaps = "" if n_filled == len(column) else f" It is empty in {counted(len(column) - n_filled, 'row')}."
    notice(f"Column {column.name!r} holds vectors, and is read as {counted(width, 'column')} of numbers.{gaps}")
    return pd.DataFrame(values, column.index, numbered_names(width, str(column.name)))


def _odd_cell(column: pd.Series, row: int, problem: str) -> InputError:
    quoted = str(column.iloc[row])[:_CHARACTERS_QUOTED]
    return InputError(
        f"The cells of column {column.name!r} differ in length or kind: row {row + 1:,}, {quoted!r}, {problem}. "
        "Fix it, or drop the column."
    )
