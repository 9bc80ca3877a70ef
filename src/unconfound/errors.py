"""How the package speaks to its user: errors, warnings and notices."""

import logging
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from inspect import currentframe
from itertools import islice

recorded_warnings: ContextVar[list[str]] = ContextVar("the warnings so far, when a run keeps them for its report")
_held_notices: ContextVar[list[str] | None] = ContextVar("the notices that are held back, if any are", default=None)


class InputError(ValueError):
    """The data, a setting or a file cannot be used. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training broke down, and no model came of it."""


class StorageError(OSError):
    """A disk or a remote store failed. The message names the cause and the remedy."""


class UnconfoundWarning(UserWarning):
    """The result stands, but something about it deserves a look."""


def notice(message: str) -> None:
    """Say what was decided for the user. The command shows it; a program can turn it on."""
    if (held := _held_notices.get()) is None:
        logging.getLogger("unconfound").info(message)
    else:
        held.append(message)


@contextmanager
def captured_messages() -> Iterator[tuple[list[str], list[str]]]:
    """Hold back this thread's notices and warnings, and give them to the caller."""
    held = list[str](), list[str]()
    quiet, keeping = _held_notices.set(held[0]), recorded_warnings.set(held[1])
    try:
        yield held
    finally:
        _held_notices.reset(quiet)
        recorded_warnings.reset(keeping)


def warn(message: str) -> None:
    """Warn, pointing at the first line outside this package."""
    recorded_warnings.get([]).append(message)
    if _held_notices.get() is not None:
        return
    frame, depth = currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("unconfound."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, UnconfoundWarning, stacklevel=depth)


def listing(names: Collection[object], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    shown = ", ".join(repr(str(name)[:60]) for name in islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest real ones."""
    names = list(known)
    folded = {each.casefold(): each for each in names}
    nearest = [folded[match] for match in get_close_matches(str(name).casefold(), folded, cutoff=0.5)]
    hint = f"Did you mean {listing(nearest)}?" if nearest else f"Choose from {listing(names, 20)}."
    return InputError(f"There is no {kind} {str(name)!r}. {hint if names else 'There are none at all.'}")
