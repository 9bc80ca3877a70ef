"""Columns as users name them on the command line: lists, ranges and patterns."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from unconfound.errors import InputError, listing, unknown_name

_LONGEST = 2_000
_RANGE_MARK = re.compile(r":|\.\.|-")


def select(text: str, columns: list[str], reserved: Collection[str] = ()) -> list[str]:
    """The columns that `text` names, each once. Ranges and patterns pass over the reserved ones.

    A real name always wins, so a column may have a comma, a dash or a star in it.
    """
    places = {name: place for place, name in enumerate(columns)}
    items = [text] if text in places else list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if sum(len(item) for item in items if item not in places) > _LONGEST:
        unknown = listing([item for item in items if item not in places], 3)
        raise InputError(f"{unknown} name no column. Ranges and patterns may be {_LONGEST:,} characters in all.")
    chosen = []
    for item in items:
        if item in places:
            if item in reserved:
                raise InputError(
                    f"{item!r} is named by another flag, so it cannot be a feature. Take it out of the view."
                )
            chosen.append(item)
            continue
        found = _range(item, places) or [name for name in columns if fnmatchcase(name, item)]
        if not found and set(item) & set("*?["):
            raise InputError(f"No column matches {item!r}. The columns are {listing(columns)}.")
        if not found:
            raise unknown_name("column", item, columns)
        chosen += [name for name in found if name not in reserved]
    if not chosen:
        raise InputError(f"{text!r} names no column that can be used. Give names, FIRST:LAST, or a pattern with *.")
    return list(dict.fromkeys(chosen))


def _range(item: str, places: dict[str, int]) -> list[str]:
    """FIRST:LAST in the file's order. Each end is a name, or failing that a position from 1."""

    def place(end: str) -> int | None:
        is_position = end.isdecimal() and len(end) < 10 and 1 <= int(end) <= len(places)
        return places.get(end, int(end) - 1 if is_position else None)

    for mark in _RANGE_MARK.finditer(item):
        first, last = place(item[: mark.start()].strip()), place(item[mark.end() :].strip())
        if first is not None and last is not None:
            if first > last:
                raise InputError(f"The range {item!r} runs backwards through the file's columns. Swap its ends.")
            return list(places)[first : last + 1]
    return []
