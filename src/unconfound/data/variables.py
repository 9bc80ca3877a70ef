"""One confounder: whether it is groups or a measurement, and its codes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.groups import folded, group_codes, group_name, merged_spellings
from unconfound.data.numbers import parse_number, parse_numbers
from unconfound.errors import DataWarning, InputError, listing, unknown_name
from unconfound.findings import warn

MOST_GROUPS = 2_000  # a regression on the groups inverts a square matrix of this size
_ROUNDING = 1e-9  # of a spread; a value at a cut stays there, by whichever rows it was standardised
QUANTILE_BINS = 4  # into which a continuous variable is cut, to be counted by group
_MANY_GROUPS = 12  # more than this may be a measurement or an identifier
_MOST_GROUPS_A_ROW = 0.8  # beyond it, most groups are single rows
_FIRST_ROWS = 1_000  # they nearly always show that a column has a known value


@dataclass(frozen=True)
class Variable:
    """One confounder: its groups in order of first appearance, or the mean and spread of a continuous one."""

    name: str
    groups: list[str] | None = None
    mean: float = 0.0
    spread: float = 1.0

    @property
    def width(self) -> int:
        return 1 if self.groups is None else len(self.groups)

    def code(self, value: Any) -> float:
        """A group's number, or a standardised measurement."""
        if self.groups is None:
            number = parse_number(value)
            if not np.isfinite(number):
                raise InputError(f"{self.name!r} is continuous: give a number for it, not {value!r}.")
            return (number - self.mean) / self.spread
        name = group_name(value)
        known = [folded(group) for group in self.groups]
        if folded(name) not in known:
            raise unknown_name(f"group of {self.name!r} called", name, self.groups)
        return known.index(folded(name))


def read_variable(
    name: str, column: pd.Series, continuous: bool | None, as_fitted: bool, *, keep_na: bool = False
) -> tuple[Variable, np.ndarray]:
    """The variable and its codes. With `continuous` None, fractions make it a measurement, and all else groups.

    `as_fitted` is for rows that come after a fit. They need neither repeat a group nor have any known value.
    """
    if as_fitted and not _has_known_value(column, keep_na):
        return Variable(name, None if continuous else []), np.full(len(column), np.nan)
    if column.dtype == object:
        codes, _ = group_codes(column, keep_na=keep_na)
        column = column.mask(codes < 0).infer_objects()  # numbers may hide behind markers such as NA
        if pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float"):
            column = column.astype(float)
    if column.dtype.kind == "f":
        numbers = column.to_numpy(float, na_value=np.nan)
        if np.isinf(numbers).any():
            raise InputError(f"{name!r} is infinite in row {column.index[np.isinf(numbers)][0]}. Fix or blank it.")
        if continuous or (continuous is None and (numbers % 1 > 0).any()):
            return _standardised(name, numbers)
    codes, groups = group_codes(column, keep_na=keep_na)
    if not groups:
        raise InputError(f"{name!r} has no known value. Give it for at least some rows.")
    if continuous:
        values = parse_numbers(groups).to_numpy()
        if not np.isfinite(values).all():
            word = groups[np.isfinite(values).argmin()]
            raise InputError(f"{name!r} cannot be continuous: it holds {word!r}, which is not a number.")
        return _standardised(name, np.append(values, np.nan)[codes])
    return _as_categorical(name, codes, groups, is_declared=continuous is not None, as_fitted=as_fitted)


def _has_known_value(column: pd.Series, keep_na: bool) -> bool:
    for values in (column.dropna().head(_FIRST_ROWS), column):
        _, groups = group_codes(values, keep_na=keep_na)
        if groups:
            return True
    return False


def _as_categorical(
    name: str, codes: np.ndarray, spellings: list[str], *, is_declared: bool, as_fitted: bool
) -> tuple[Variable, np.ndarray]:
    codes, groups = merged_spellings(codes, spellings)
    if len(groups) < len(spellings):
        warn(
            f"In {name!r}, {listing(sorted(set(spellings) - set(groups)))} differ from other groups only in letter "
            "case or form, and are merged with them. Rename them if they are groups of their own.",
            DataWarning,
        )
    n_known = (codes >= 0).sum()
    never_repeats = len(groups) == len(codes) > 2
    hardly_repeats = never_repeats or len(groups) > max(_MANY_GROUPS, _MOST_GROUPS_A_ROW * n_known)
    if len(groups) > MOST_GROUPS or (hardly_repeats and not as_fitted):
        raise InputError(
            f"{name!r} has {len(groups):,} different values in {n_known:,} rows, so it looks like an identifier or a "
            f"measurement. Name a column whose values repeat, with at most {MOST_GROUPS:,} groups, or for a "
            f"measurement pass --continuous {name} (continuous=[{name!r}] in Python)."
        )
    if not is_declared and len(groups) > _MANY_GROUPS and all(group.lstrip("-").isdigit() for group in groups):
        warn(
            f"{name!r} holds whole numbers, which are read as {len(groups):,} groups. If they measure something, pass "
            f"--continuous {name} (continuous=[{name!r}] in Python); --categorical confirms that they are groups.",
            DataWarning,
        )
    return Variable(name, groups), np.where(codes < 0, np.nan, codes)


def _standardised(name: str, numbers: np.ndarray) -> tuple[Variable, np.ndarray]:
    if np.isnan(numbers).all():
        raise InputError(f"{name!r} has no known value. Give it for at least some rows.")
    mean = float(np.nanmean(numbers))
    spread = float(np.nanstd(numbers)) or 1.0
    return Variable(name, None, mean, spread), (numbers - mean) / spread


def as_groups(variable: Variable, codes: np.ndarray, cuts: np.ndarray | None = None) -> pd.Categorical:
    """A measurement is cut at its quartiles, unless `cuts` were found on other rows."""
    if variable.groups is not None:
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), variable.groups)
    cuts = quartile_cuts(variable, codes) if cuts is None else cuts
    values = codes * variable.spread + variable.mean
    edges = ["-inf", *(f"{cut:.10g}" for cut in cuts), "inf"]
    names = [f"({low}, {high}]" for low, high in pairwise(edges)]
    bins = np.where(np.isnan(values), -1, np.searchsorted(cuts, values - _ROUNDING * variable.spread))
    return pd.Categorical.from_codes(bins, names).remove_unused_categories()


def quartile_cuts(variable: Variable, codes: np.ndarray) -> np.ndarray:
    values = codes * variable.spread + variable.mean
    cuts = np.unique(np.nanquantile(values, np.arange(1, QUANTILE_BINS) / QUANTILE_BINS, method="lower"))
    top = np.nanmax(values)
    if cuts[-1] == top and (values < top).any():  # ties at the top get a bin of their own
        cuts = np.unique([*cuts[:-1], values[values < top].max()])
    return cuts


def warn_of_odd_groups(name: str, groups: list[str], sizes: np.ndarray) -> None:
    if len(groups) == 1:
        warn(f"{name} has only one group, so there is nothing to remove.", DataWarning)
    singletons = [group for group, size in zip(groups, sizes, strict=True) if size == 1]
    if singletons:
        warn(
            f"{name} has groups of one row: {listing(singletons)}. Their effect cannot be told from the row itself.",
            DataWarning,
        )
