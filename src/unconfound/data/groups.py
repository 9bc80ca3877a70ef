"""Values of any type as named groups."""

import re
import unicodedata
from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import MISSING_SPELLINGS
from unconfound.errors import InputError

NA = "NA"  # "not available", but also North America and Namibia
POOL = "pooled: "  # begins the name of the group that stands for the small ones
_WHOLE_AS_A_FRACTION = re.compile(r"^(-?\d+)\.0$")
_LONGEST_POOL_NAME = 60  # characters
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")
_REGION = re.compile(r"(?i)eu|emea|apac|latam|europe|asia|asia.pacific|africa|oceania|(south|latin) america")


def group_codes(values: Any, *, keep_na: bool = False) -> tuple[np.ndarray, list[str]]:
    """Each row's group number, in order of first appearance with -1 for unknown, and the groups' names."""
    codes, distinct = pd.factorize(pd.Series(values))
    names = pd.Series([group_name(value) for value in distinct], dtype=object)
    is_unknown = names.str.lower().isin(MISSING_SPELLINGS)
    if keep_na:
        is_unknown &= names != NA
    merged, groups = pd.factorize(names.mask(is_unknown))
    return _recode(codes, merged), list(groups)


def na_is_a_name(column: pd.Series) -> bool:
    """Whether a column holds NA among names of its own sort: regions of the world, or mostly short capitals."""
    if column.dtype.kind in "biufmM":
        return False
    _, names = group_codes(column, keep_na=True)
    if NA not in names:
        return False
    others = [name for name in names if name != NA]
    n_alike = sum(_ABBREVIATION.fullmatch(name) is not None and name not in ("TRUE", "FALSE") for name in others)
    return 2 * n_alike > len(others) or any(map(_REGION.fullmatch, others))


def folded(name: str) -> str:
    """The form in which names that differ only in letter case or Unicode spelling are equal, as 1 and 1.0 are."""
    return _WHOLE_AS_A_FRACTION.sub(r"\1", unicodedata.normalize("NFKC", name).casefold())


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


def pooled(column: pd.Categorical, least: int | None, repeats: np.ndarray | None = None) -> pd.Categorical:
    """With the groups of under `least` rows as one, if there are several. Its name lists them, or counts them."""
    if least is None:
        return column
    sizes = np.bincount(column.codes.astype(np.intp) + 1, repeats, len(column.categories) + 1)[1:]
    is_small = (sizes > 0) & (sizes < least)
    if is_small.sum() < 2:
        return column
    members = " + ".join(column.categories[is_small])
    name = f"{POOL}{members if len(members) <= _LONGEST_POOL_NAME else f'{is_small.sum():,} groups'}"
    new_codes = np.where(is_small, (~is_small).sum(), (~is_small).cumsum() - 1)
    return pd.Categorical.from_codes(_recode(column.codes, new_codes), [*column.categories[~is_small], name])


def require_pool_size(least: object) -> None:
    if least is not None and (not isinstance(least, Integral) or isinstance(least, bool) or int(least) < 2):
        raise InputError(f"pool_under (--pool-under) must be a number of rows, 2 or more, not {least!r}.")


def _recode(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """`new_codes[codes]`, in which -1, for unknown, stays -1."""
    return np.append(new_codes, -1)[codes]
