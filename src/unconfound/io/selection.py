"""Columns as users name them on the command line: lists, ranges and patterns."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from unconfound.errors import InputError, listing, unknown_name

_MOST_PATTERN_CHARACTERS = 2_000  # each pattern is tried on every column, which in a wide table takes long
_MOST_POSITION_DIGITS = 9  # more is no position, and int() refuses thousands of them
_RANGE_MARK = re.compile(r":|\.\.|-")


def select(text: str, columns: list[str], reserved: Collection[str] = ()) -> list[str]:
    """The columns that `text` names, each once. Ranges and patterns pass over the reserved ones.

    A real name always wins, so a column may have a comma, a dash or a star in it.
    """
    positions = {name: position for position, name in enumerate(columns)}
    items = [text] if text in positions else _items(text)
    patterns = [item for item in items if item not in positions]
    if sum(map(len, patterns)) > _MOST_PATTERN_CHARACTERS:
        raise InputError(
            f"{listing(patterns, 3)} name no column. "
            f"Ranges and patterns may be {_MOST_PATTERN_CHARACTERS:,} characters in all."
        )
    chosen = []
    for item in items:
        if item not in positions:
            found = _spread_from(item, columns) or _range(item, positions) or _matches(item, columns)
            chosen += [name for name in found if name not in reserved]
        elif item in reserved:
            raise InputError(f"{item!r} is named by another flag, so it cannot be a feature. Take it out of the view.")
        else:
            chosen.append(item)
    if not chosen:
        raise InputError(f"{text!r} names no column that can be used. Give names, FIRST:LAST, or a pattern with *.")
    return list(dict.fromkeys(chosen))


def possible_names(text: str) -> list[str]:
    """What `text` may name outright, before the columns are known."""
    return [text, *_items(text)]


def _spread_from(name: str, columns: list[str]) -> list[str]:
    """A column of vectors or structs has become NAME.1, NAME.2, … or NAME.FIELD."""
    return [column for column in columns if column.startswith(f"{name}.")]


def _items(text: str) -> list[str]:
    """What lies between the commas, each once."""
    items = [item.strip() for item in text.split(",")]
    return list(dict.fromkeys(item for item in items if item))


def _matches(pattern: str, columns: list[str]) -> list[str]:
    if found := [name for name in columns if fnmatchcase(name, pattern)]:
        return found
    if any(wildcard in pattern for wildcard in "*?["):
        raise InputError(f"No column matches {pattern!r}. The columns are {listing(columns)}.")
    raise unknown_name("column", pattern, columns)


def _range(item: str, positions: dict[str, int]) -> list[str]:
    """FIRST:LAST in the file's order. A name may itself hold a mark, so each mark is tried in turn."""
    for mark in _RANGE_MARK.finditer(item):
        first = _position(item[: mark.start()].strip(), positions)
        last = _position(item[mark.end() :].strip(), positions)
        if first is None or last is None:
            continue
        if first > last:
            raise InputError(f"The range {item!r} runs backwards through the file's columns. Swap its ends.")
        return list(positions)[first : last + 1]
    return []


def _position(end: str, positions: dict[str, int]) -> int | None:
    """The end of a range is a name, or failing that a number from 1."""
    if end in positions:
        return positions[end]
    if end.isdecimal() and len(end) <= _MOST_POSITION_DIGITS and 1 <= int(end) <= len(positions):
        return int(end) - 1
    return None
