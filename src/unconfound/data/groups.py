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
    return _recode(codes, merged), list(groups)


def folded(name: str) -> str:
    """The form in which names that differ only in letter case or Unicode spelling are equal."""
    return unicodedata.normalize("NFKC", name).casefold()


def merged_spellings(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Groups whose names fold alike as one, under the first of its spellings."""
    merged, _ = pd.factorize(pd.Series([folded(name) for name in names], dtype=object))
    _, firsts = np.unique(merged, return_index=True)
    return _recode(codes, merged), [names[first] for first in firsts]


def group_name(value: Any) -> str:
    """One name for a value however its file typed it: 1.0 is "1", and a date has no midnight."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode().strip()
    return str(value).strip()


def _recode(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """`new_codes[codes]`, in which -1, for unknown, stays -1."""
    return np.append(new_codes, -1)[codes]
