"""The limit on the length of a cell."""

import pandas as pd

from unconfound.errors import InputError

LONGEST_CELL = 100_000  # characters; more is nearly always a quote that was not closed


def require_short(text: pd.Series) -> None:
    too_long = (text.str.len() > LONGEST_CELL).to_numpy()
    if too_long.any():
        raise InputError(
            f"Row {text.index[too_long.argmax()]}, column {str(text.name)!r} holds more than {LONGEST_CELL:,} "
            "characters. Shorten it, or look for a quote that is not closed."
        )


def require_short_names(column: pd.Series) -> None:
    """For a column of any type that names rows or groups."""
    if column.dtype.kind == "O":
        require_short(column.dropna().astype(str))
