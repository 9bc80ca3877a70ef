"""The classes of errors and warnings, and helpers for their wording."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """The data, a setting or a file cannot be used. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training broke down, and no model came of it."""


class StorageError(OSError):
    """A disk or a remote store failed. The message names the cause and the remedy."""


class UnconfoundWarning(UserWarning):
    """The result stands, but something about it deserves a look."""


class DataWarning(UnconfoundWarning):
    """A file, column or row may not be what the user thinks it is."""


class FitWarning(UnconfoundWarning):
    """The clusters, or the settings that gave them, are in doubt."""


class BalanceWarning(UnconfoundWarning):
    """A bound promises less than it seems to."""


class NoveltyWarning(UnconfoundWarning):
    """New rows are unlike those that the model was fitted on."""


class OutputWarning(UnconfoundWarning):
    """Something that was written needs care, or could not be tidied away."""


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
