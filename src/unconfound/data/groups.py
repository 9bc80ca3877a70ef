"""Values of any type as named groups."""

import unicodedata
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import MISSING_SPELLINGS


def group_codes(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's group number, in order of first appearance with -1 for unknown, and the groups' names."""
    codes, distinct = pd.factorize(pd.Series(values))
    names = pd.Series([group_name(value) for value in distinct], dtype=object)
    merged, groups = pd.factorize(names.mask(names.str.lower().isin(MISSING_SPELLINGS)))
    return np.append(merged, -1)[codes], list(groups)


def folded(name: str) -> str:
    """The form in which names that differ only in letter case or Unicode spelling are equal."""
    return unicodedata.normalize("NFKC", name).casefold()


def merged_spellings(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Groups whose names fold alike as one, under the first of its spellings."""
    merged, _ = pd.factorize(pd.Series([folded(name) for name in names], dtype=object))
    return np.append(merged, -1)[codes], [names[first] for first in np.unique(merged, return_index=True)[1]]


def group_name(value: Any) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else (value.decode() if isinstance(value, bytes) else str(value)).strip()
