"""The limit on the length of a cell."""

import pandas as pd

from unconfound.errors import InputError

LONGEST_CELL = 100_000  # characters; more is nearly always a quote that was not closed


def require_short(column: pd.Series) -> None:
    if column.dtype.kind != "O":
        return
    text = column.dropna().astype(str).drop_duplicates()
    too_long = (text.str.len() > LONGEST_CELL).to_numpy()
    if too_long.any():
        raise InputError(
            f"Row {text.index[too_long.argmax()]}, column {str(text.name)!r} holds more than {LONGEST_CELL:,} "
            "characters. Shorten it, or look for a quote that is not closed."
        )
