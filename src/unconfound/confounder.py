"""What the user wants ignored: read from any container, checked, and coded."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from unconfound.dataset import MISSING_SPELLINGS, as_pandas
from unconfound.errors import InputError, counted, listing, notice, unknown_name, warn
from unconfound.matrices import pieces, some_rows

MOST_GROUPS = 2_000
QUANTILE_BINS = 4
UNNAMED = "confounder"
_MANY_GROUPS = 12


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
            number = pd.to_numeric(value, errors="coerce")
            if np.ndim(number) or not np.isfinite(number):
                raise InputError(f"{self.name!r} is continuous: give a number for it, not {value!r}.")
            return (float(number) - self.mean) / self.spread
        name, known = _group_name(value), [folded(group) for group in self.groups]
        if folded(name) not in known:
            raise unknown_name(f"group of {self.name!r} called", name, self.groups)
        return known.index(folded(name))


@dataclass(frozen=True)
class Confounder:
    """Any number of variables, none included, and one column of `codes` for each. NaN is unknown."""

    variables: list[Variable]
    codes: np.ndarray
    kept: "Confounder | None" = None  # known factors whose effect must survive

    @classmethod
    def read(
        cls,
        values: Any,
        shape: tuple[int, ...],
        continuous: Collection[Any] = (),
        categorical: Collection[Any] = (),
        *,
        as_fitted: bool = False,
    ) -> "Confounder":
        """Code a vector or a table, for features of the given shape. `as_fitted` rows need not repeat a group."""
        table = pd.DataFrame(index=range(shape[0])) if values is None else as_table(values)
        if len(table) != shape[0]:
            transposed = len(table) in shape[1:] or table.shape[1] == shape[0]
            raise InputError(
                f"The features have shape {shape} but the confounder has shape {table.shape}: it needs one value "
                f"for each row. Rows are samples, always{'; transpose the one that is not' if transposed else ''}."
            )
        forced = _forced_kinds(list(table), continuous, categorical) if values is not None else {}
        read = [_read_variable(name, column, forced.get(name), as_fitted) for name, column in table.items()]
        codes = np.column_stack([codes for _, codes in read]) if read else np.empty((shape[0], 0))
        return cls([variable for variable, _ in read], codes)

    @classmethod
    def constant(cls, variables: list[Variable], to: Any, n_rows: int) -> "Confounder":
        """Every row in the same group: `to` is its name or value, or a dict of them by variable."""
        names = [variable.name for variable in variables]
        if isinstance(to, Mapping):
            chosen = {str(name): value for name, value in to.items()}
        else:
            chosen = {} if to is None else dict.fromkeys(names[:1] or [UNNAMED], to)
        if set(chosen) != set(names):
            wanted = f"a value for each of {listing(names)}, as a dict if several" if names else "to be left out"
            raise InputError(f"This model has {counted(len(names), 'confounder')}, so `to` needs {wanted}; got {to!r}.")
        return cls(variables, np.tile([variable.code(chosen[variable.name]) for variable in variables], (n_rows, 1)))

    @classmethod
    def joined(cls, pieces: Sequence["Confounder"]) -> "Confounder":
        """The rows of several readings of the same columns, one after the other."""
        variables = []
        for own in zip(*(piece.variables for piece in pieces), strict=True):
            names = [group for variable in own for group in variable.groups or []]
            groups = merged_spellings(np.empty(0, int), list(dict.fromkeys(names)))[1]
            if len(groups) > MOST_GROUPS:
                raise InputError(
                    f"{own[0].name!r} has {len(groups):,} groups, and may have {MOST_GROUPS:,}. Merge some."
                )
            variables.append(replace(own[0], groups=None if own[0].groups is None else groups))
        return cls(variables, np.concatenate([piece.recoded(variables).codes for piece in pieces]))

    def recoded(self, variables: list[Variable]) -> "Confounder":
        """In the codes of an earlier fit. A group that it never saw is unknown."""
        own = {variable.name: position for position, variable in enumerate(self.variables)}
        if len(own) == len(variables) == 1:
            own = {variables[0].name: 0}
        codes = np.full((len(self.codes), len(variables)), np.nan)
        for fitted, column in zip(variables, codes.T, strict=True):
            if fitted.name not in own:
                raise InputError(f"The confounder lacks {fitted.name!r}, which the model was fitted with. Give it too.")
            given, values = self.variables[own[fitted.name]], self.codes[:, own[fitted.name]]
            if fitted.groups is None or given.groups is None:
                column[:] = (values * given.spread + given.mean - fitted.mean) / fitted.spread
            else:
                known = {folded(group): code for code, group in enumerate(fitted.groups)}
                lookup = np.array([*(known.get(folded(group), np.nan) for group in given.groups), np.nan])
                column[:] = lookup[np.nan_to_num(values, nan=-1).astype(int)]
        return Confounder(variables, codes)

    def __getitem__(self, rows: Any) -> "Confounder":
        return Confounder(self.variables, self.codes[rows], self.kept and self.kept[rows])

    @property
    def width(self) -> int:
        return sum(variable.width for variable in self.variables)

    @property
    def is_continuous(self) -> np.ndarray:
        return np.array([variable.groups is None for variable in self.variables], bool)

    def design(self) -> sparse.csr_array:
        """Indicators of the groups and the standardised measurements, side by side. Unknown values are zeros."""
        starts = np.cumsum([0, *(variable.width for variable in self.variables)])
        row, which = np.nonzero(~np.isnan(self.codes))
        code, continuous = self.codes[row, which], self.is_continuous[which]
        column = starts[which] + np.where(continuous, 0, code).astype(int)
        return sparse.csr_array((np.where(continuous, code, 1.0), (row, column)), shape=(len(self.codes), starts[-1]))

    def strata(self) -> np.ndarray:
        """One number for each combination of groups."""
        strata = np.zeros(len(self.codes), int)
        for column in self.codes.T[~self.is_continuous]:
            strata = pd.factorize(strata * (MOST_GROUPS + 1) + np.nan_to_num(column + 1).astype(int))[0]
        return strata

    def discrete(self) -> dict[str, pd.Categorical]:
        """Each variable as named groups, with continuous ones cut at their quartiles."""
        return {each.name: _discrete(each, codes) for each, codes in zip(self.variables, self.codes.T, strict=True)}

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Sorted row numbers: `size` at random, and up to a quarter more so that no group is left out."""
        rows = [some_rows(len(self.codes), size, rng)]
        if len(self.codes) > size and self.variables:
            order = rng.permutation(len(self.codes))
            for variable, codes in zip(self.variables, self.codes[order].T, strict=True):
                group = np.nan_to_num(codes, nan=-1) if variable.groups else np.isnan(codes)
                quota = max(1, size // (4 * len(self.variables) * (variable.width + 1)))
                scarce = pd.Series(group).groupby(group).transform("size") * size < quota * len(order)
                rows.append(order[scarce & (pd.Series(group).groupby(group).cumcount() < quota)])
        return np.unique(np.concatenate(rows))

    def imputed(self, features: np.ndarray, rng: np.random.Generator) -> "Confounder":
        """Unknown values filled in by a forest that learns from the rows where they are known."""
        codes = self.codes.copy()
        for variable, column in zip(self.variables, codes.T, strict=True):
            known, unknown = np.flatnonzero(~np.isnan(column)), np.flatnonzero(np.isnan(column))
            if len(unknown):
                # Each node of a tree holds one number for each group, so many groups get fewer rows.
                known = known[some_rows(len(known), min(5_000, 1_000_000 // variable.width), rng)]
                kind = ExtraTreesClassifier if variable.groups else ExtraTreesRegressor
                forest = kind(
                    min(100, 10 + 1_000 // variable.width), max_features=0.3, random_state=rng.integers(2**31)
                )
                forest.fit(features[known], column[known])
                for piece in pieces(len(unknown), variable.width):
                    column[unknown[piece]] = forest.predict(features[unknown[piece]])
        return Confounder(self.variables, codes, self.kept and self.kept.imputed(features, rng))

    def announce(self) -> None:
        """Tell the user how each variable was read, and what is odd about it."""
        for variable, codes in zip(self.variables, self.codes.T, strict=True):
            name, groups, unknown = repr(variable.name), variable.groups, np.isnan(codes)
            if unknown.any():
                warn(
                    f"{name} is unknown (empty, or a marker such as NA) in {unknown.sum():,} of {len(codes):,} rows. "
                    "They are imputed for training and left out of every count by group."
                )
            if groups is None:
                notice(f"{name} is read as continuous (--categorical or categorical= makes it groups).")
                continue
            notice(f"{name} is read as {counted(len(groups), 'group')}: {listing(groups, 5)}.")
            _warn_of_odd_groups(name, groups, np.bincount(codes[~unknown].astype(int)))


def as_table(values: Any) -> pd.DataFrame:
    """Any vector or table of confounders, as a DataFrame with distinct text names."""
    if isinstance(values, str) or np.isscalar(values):
        raise InputError(
            f"The confounder must hold one value for each row, not the single value {values!r}. For a column of a "
            "table, call fit(table.drop(columns=name), confounder=table[name])."
        )
    try:
        if isinstance(values, Mapping):  # by position: pandas would align Series in silence
            values = {name: getattr(column, "array", column) for name, column in values.items()}
        table = pd.DataFrame(as_pandas(values))
    except (ValueError, TypeError) as error:
        raise InputError(f"The confounder must be a vector, or a table with a column for each: {error}") from error
    unnamed = table.shape[1] == 1 and table.columns[0] == 0
    table = table.set_axis([UNNAMED] if unnamed else [str(name) for name in table], axis=1)
    if table.columns.has_duplicates:
        raise InputError(f"The confounder {listing(table.columns[table.columns.duplicated()])} is given twice.")
    return table


def kinds_as_fitted(variables: list[Variable], values: Any) -> tuple[list[str], list[str]]:
    """Which of these columns were continuous at the fit, and which were groups. A few rows might not show it."""
    names = list(as_table(values))
    fitted = {variable.name: variable.groups is None for variable in variables}
    if len(names) == len(variables) == 1 and UNNAMED in (names[0], variables[0].name):
        fitted = {names[0]: variables[0].groups is None}
    return [name for name in names if fitted.get(name)], [name for name in names if fitted.get(name) is False]


def group_codes(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's group number, in order of first appearance with -1 for unknown, and the groups' names."""
    codes, distinct = pd.factorize(pd.Series(values))
    names = pd.Series([_group_name(value) for value in distinct], dtype=object)
    merged, groups = pd.factorize(names.mask(names.str.lower().isin(MISSING_SPELLINGS)))
    return np.append(merged, -1)[codes], list(groups)


def folded(name: str) -> str:
    """The form in which names that differ only in letter case or Unicode spelling are equal."""
    return unicodedata.normalize("NFKC", name).casefold()


def merged_spellings(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Groups whose names fold alike as one, under the first of its spellings."""
    merged, _ = pd.factorize(pd.Series([folded(name) for name in names], dtype=object))
    return np.append(merged, -1)[codes], [names[first] for first in np.unique(merged, return_index=True)[1]]


def _group_name(value: Any) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else (value.decode() if isinstance(value, bytes) else str(value)).strip()


def _forced_kinds(names: list[str], continuous: Collection[Any], categorical: Collection[Any]) -> dict[str, bool]:
    """Whether each variable that the user spoke of is continuous. A variable goes by its name or its position."""
    forced: dict[str, bool] = {}
    for is_continuous, keys in ((True, continuous), (False, categorical)):
        for key in keys:
            name = names[key] if isinstance(key, int | np.integer) and 0 <= key < len(names) else str(key)
            if name not in names:
                raise unknown_name("confounder", name, names)
            if forced.setdefault(name, is_continuous) != is_continuous:
                raise InputError(f"{name!r} is named as both continuous and categorical. Choose one.")
    return forced


def _read_variable(
    name: str, column: pd.Series, continuous: bool | None, is_known_kind: bool
) -> tuple[Variable, np.ndarray]:
    if (
        is_known_kind and not group_codes(column.dropna().head(1_000))[1] and not group_codes(column)[1]
    ):  # a part of a file may have no known value
        return Variable(name, None if continuous else []), np.full(len(column), np.nan)
    if column.dtype == object:
        column = column.mask(group_codes(column)[0] < 0).infer_objects()
        if pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float"):
            column = column.astype(float)
    if column.dtype.kind == "f":
        numbers = column.to_numpy(float, na_value=np.nan)
        if np.isinf(numbers).any():
            raise InputError(f"{name!r} is infinite in row {column.index[np.isinf(numbers)][0]}. Fix or blank it.")
        if continuous or (continuous is None and (numbers % 1 > 0).any()):
            return _standardised(name, numbers)
    codes, groups = group_codes(column)
    if not groups:
        raise InputError(f"{name!r} has no known value. Give it for at least some rows.")
    if continuous:
        values = pd.to_numeric(pd.Series(groups), errors="coerce").to_numpy(float)
        if not np.isfinite(values).all():
            word = groups[np.isfinite(values).argmin()]
            raise InputError(f"{name!r} cannot be continuous: it holds {word!r}, which is not a number.")
        return _standardised(name, np.append(values, np.nan)[codes])
    spellings = groups
    codes, groups = merged_spellings(codes, spellings)
    if len(groups) < len(spellings):
        warn(
            f"In {name!r}, {listing(sorted(set(spellings) - set(groups)))} differ from other groups only in letter "
            "case or form, and are merged with them. Rename them if they are groups of their own."
        )
    n_known = (codes >= 0).sum()
    hardly_repeats = len(groups) == len(codes) > 2 or len(groups) > max(_MANY_GROUPS, 0.8 * n_known)
    if len(groups) > MOST_GROUPS or (hardly_repeats and not is_known_kind):
        raise InputError(
            f"{name!r} has {len(groups):,} different values in {n_known:,} rows, so it looks like an identifier or a "
            f"measurement. Name a column whose values repeat, with at most {MOST_GROUPS:,} groups, or for a "
            f"measurement pass --continuous {name} (continuous=[{name!r}] in Python)."
        )
    if continuous is None and len(groups) > _MANY_GROUPS and all(group.lstrip("-").isdigit() for group in groups):
        warn(
            f"{name!r} holds whole numbers, which are read as {len(groups):,} groups. If they measure something, pass "
            f"--continuous {name} (continuous=[{name!r}] in Python); --categorical confirms that they are groups."
        )
    return Variable(name, groups), np.where(codes < 0, np.nan, codes)


def _standardised(name: str, numbers: np.ndarray) -> tuple[Variable, np.ndarray]:
    if np.isnan(numbers).all():
        raise InputError(f"{name!r} has no known value. Give it for at least some rows.")
    mean, spread = float(np.nanmean(numbers)), float(np.nanstd(numbers)) or 1.0
    return Variable(name, None, mean, spread), (numbers - mean) / spread


def _discrete(variable: Variable, codes: np.ndarray) -> pd.Categorical:
    if variable.groups is not None:
        return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), variable.groups)
    values = codes * variable.spread + variable.mean
    cuts = np.unique(np.nanquantile(values, np.arange(1, QUANTILE_BINS) / QUANTILE_BINS, method="lower"))
    if cuts[-1] == (top := np.nanmax(values)) and (values < top).any():  # ties at the top get a bin of their own
        cuts = np.unique([*cuts[:-1], values[values < top].max()])
    edges = ["-inf", *(f"{cut:.10g}" for cut in cuts), "inf"]
    names = [f"({edges[i]}, {edges[i + 1]}]" for i in range(len(cuts) + 1)]
    bins = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    return pd.Categorical.from_codes(bins, names).remove_unused_categories()


def _warn_of_odd_groups(name: str, groups: list[str], sizes: np.ndarray) -> None:
    if len(groups) == 1:
        warn(f"{name} has only one group, so there is nothing to remove.")
    if lonely := [group for group, size in zip(groups, sizes, strict=True) if size == 1]:
        warn(f"{name} has groups of one row: {listing(lonely)}. Their effect cannot be told from the row itself.")
