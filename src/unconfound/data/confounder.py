"""Any number of confounders as a table of codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import as_pandas
from unconfound.data.groups import NA, folded, merged_spellings, na_is_a_name
from unconfound.data.matrices import chunks, some_rows
from unconfound.data.missing import Codes, blanked_column
from unconfound.data.variables import MOST_GROUPS, Variable, quartile_cuts, read_variable, warn_of_odd_groups
from unconfound.errors import DataWarning, InputError, counted, listing, unknown_name
from unconfound.findings import Finding, notice, report, warn

UNNAMED = "confounder"

_FEW_UNKNOWN = 0.05  # of the rows; by the usual rule of thumb, so few missing values change no conclusion
_TOP_UP_DIVISOR = 4  # scarce groups add at most a quarter to a sample

# The forest that imputes. Each node holds one number for each group, so many groups get fewer rows and trees.
_FOREST_MOST_ROWS = 5_000
_FOREST_ROWS_TIMES_GROUPS = 1_000_000
_FEWEST_TREES = 10
_MOST_TREES = 100
_EXTRA_TREES_TIMES_GROUPS = 1_000
_FEATURE_SHARE_IN_A_SPLIT = 0.3


@dataclass(frozen=True)
class Confounder:
    """Any number of variables, none included, and one column of `codes` for each. NaN is unknown."""

    variables: list[Variable]
    codes: np.ndarray

    @classmethod
    def read(
        cls,
        values: Any,
        shape: tuple[int, ...],
        continuous: Collection[Any] = (),
        categorical: Collection[Any] = (),
        missing: Codes | None = None,
        fitted_groups: Mapping[str, list[str]] | None = None,
        *,
        as_fitted: bool = False,
    ) -> "Confounder":
        """Code a vector or a table, for features of the given shape. `as_fitted` rows need not repeat a group."""
        if values is None:
            return cls([], np.empty((shape[0], 0)))
        table = as_table(values)
        if len(table) != shape[0]:
            transposed = len(table) in shape[1:] or table.shape[1] == shape[0]
            raise InputError(
                f"The features have shape {shape} but the confounder has shape {table.shape}: it needs one value "
                f"for each row. Rows are samples, always{'; transpose the one that is not' if transposed else ''}."
            )
        forced = _forced_kinds(list(table), continuous, categorical)
        read = []
        for name, values in table.items():
            missing_codes = (missing or {}).get(name, ())  # by name only: a pattern might blank batch 9
            column = blanked_column(values, missing_codes)
            groups = (fitted_groups or {}).get(name)
            keep_na = na_is_a_name(column) if groups is None else NA in groups
            read.append(read_variable(name, column, forced.get(name), as_fitted, keep_na=keep_na))
        codes = np.column_stack([codes for _, codes in read]) if read else np.empty((shape[0], 0))
        return cls([variable for variable, _ in read], codes)

    @classmethod
    def constant(cls, variables: list[Variable], to: Any, n_rows: int) -> "Confounder":
        """Every row in the same group: `to` is its name or value, or a dict of them by variable."""
        names = [variable.name for variable in variables]
        if isinstance(to, Mapping):
            chosen = {str(name): value for name, value in to.items()}
        elif to is None:
            chosen = {}
        else:
            chosen = {names[0] if names else UNNAMED: to}
        if set(chosen) != set(names):
            wanted = f"a value for each of {listing(names)}, as a dict if several" if names else "to be left out"
            raise InputError(f"This model has {counted(len(names), 'confounder')}, so `to` needs {wanted}; got {to!r}.")
        row = [variable.code(chosen[variable.name]) for variable in variables]
        return cls(variables, np.tile(row, (n_rows, 1)))

    @classmethod
    def joined(cls, chunks: Sequence["Confounder"]) -> "Confounder":
        """The rows of several readings of the same columns, one after the other."""
        variables = []
        for readings in zip(*(chunk.variables for chunk in chunks), strict=True):
            first = readings[0]
            names = [group for reading in readings for group in reading.groups or []]
            _, groups = merged_spellings(np.empty(0, int), list(dict.fromkeys(names)))
            if len(groups) > MOST_GROUPS:
                raise InputError(
                    f"{first.name!r} has {len(groups):,} groups, and may have {MOST_GROUPS:,}. Merge some."
                )
            variables.append(replace(first, groups=None if first.groups is None else groups))
        codes = np.concatenate([chunk.recoded(variables).codes for chunk in chunks])
        return cls(variables, codes)

    def recoded(self, variables: list[Variable]) -> "Confounder":
        """In the codes of an earlier fit. A group that it never saw is unknown."""
        own = {variable.name: position for position, variable in enumerate(self.variables)}
        if len(own) == len(variables) == 1:
            own = {variables[0].name: 0}  # an only variable need not keep its name
        codes = np.full((len(self.codes), len(variables)), np.nan)
        for fitted, column in zip(variables, codes.T, strict=True):
            if fitted.name not in own:
                raise InputError(f"The confounder lacks {fitted.name!r}, which the model was fitted with. Give it too.")
            position = own[fitted.name]
            given = self.variables[position]
            values = self.codes[:, position]
            if fitted.groups is None or given.groups is None:
                column[:] = (values * given.spread + given.mean - fitted.mean) / fitted.spread
            else:
                known = {folded(group): code for code, group in enumerate(fitted.groups)}
                lookup = np.array([*(known.get(folded(group), np.nan) for group in given.groups), np.nan])
                column[:] = lookup[np.nan_to_num(values, nan=-1).astype(int)]
        return Confounder(variables, codes)

    def __getitem__(self, rows: Any) -> "Confounder":
        return Confounder(self.variables, self.codes[rows])

    def without_absent_groups(self) -> "Confounder":
        """For a subset of the rows. A variable with no known value in it is left out."""
        variables = []
        columns = []
        for variable, codes in zip(self.variables, self.codes.T, strict=True):
            present = np.unique(codes[~np.isnan(codes)])
            if len(present) and variable.groups is not None:
                variable = replace(variable, groups=[variable.groups[int(code)] for code in present])
                codes = np.where(np.isnan(codes), np.nan, np.searchsorted(present, codes))
            if len(present):
                variables.append(variable)
                columns.append(codes)
        codes = np.column_stack(columns) if columns else self.codes[:, :0]
        return Confounder(variables, codes)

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
        code = self.codes[row, which]
        continuous = self.is_continuous[which]
        column = starts[which] + np.where(continuous, 0, code).astype(int)
        values = np.where(continuous, code, 1.0)
        return sparse.csr_array((values, (row, column)), shape=(len(self.codes), starts[-1]))

    def strata(self) -> np.ndarray:
        """One number for each combination of groups."""
        strata = np.zeros(len(self.codes), int)
        for column in self.codes.T[~self.is_continuous]:
            group = np.nan_to_num(column + 1).astype(int)  # 0 is unknown
            strata, _ = pd.factorize(strata * (MOST_GROUPS + 1) + group)
        return strata

    def quartiles(self) -> dict[str, np.ndarray]:
        """Of each measurement."""
        pairs = zip(self.variables, self.codes.T, strict=True)
        return {each.name: quartile_cuts(each, codes) for each, codes in pairs if each.groups is None}

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Sorted row numbers: `size` at random, and up to a quarter more so that no group is left out."""
        n_rows = len(self.codes)
        rows = [some_rows(n_rows, size, rng)]
        if n_rows > size and self.variables:
            order = rng.permutation(n_rows)
            for variable, codes in zip(self.variables, self.codes[order].T, strict=True):
                # Unknown counts as a group. A measurement has two: known and unknown.
                group = np.nan_to_num(codes, nan=-1) if variable.groups else np.isnan(codes)
                by_group = pd.Series(group).groupby(group)
                quota = max(1, size // (_TOP_UP_DIVISOR * len(self.variables) * (variable.width + 1)))
                is_scarce = by_group.transform("size") * size < quota * n_rows  # its fair share is under the quota
                rows.append(order[is_scarce & (by_group.cumcount() < quota)])
        return np.unique(np.concatenate(rows))

    def imputed(self, features: np.ndarray, rng: np.random.Generator) -> "Confounder":
        """Unknown values filled in by a forest that learns from the rows where they are known."""
        codes = self.codes.copy()
        for variable, column in zip(self.variables, codes.T, strict=True):
            unknown = np.flatnonzero(np.isnan(column))
            if not len(unknown):
                continue
            forest = _fit_forest(variable, features, column, rng)
            for chunk in chunks(len(unknown), variable.width):
                column[unknown[chunk]] = forest.predict(features[unknown[chunk]])
        return replace(self, codes=codes)

    def announce(self) -> None:
        """Tell the user how each variable was read, and what is odd about it."""
        for variable, codes in zip(self.variables, self.codes.T, strict=True):
            name = repr(variable.name)
            groups = variable.groups
            unknown = np.isnan(codes)
            if unknown.any():
                told = (
                    f"{name} is unknown (empty, or a marker such as NA) in {unknown.sum():,} of {len(codes):,} rows. "
                    "They are imputed wherever an effect is fitted, and left out of every count by group. If NA "
                    "is a group's name, spell it out."
                )
                report(Finding(told, DataWarning if unknown.mean() > _FEW_UNKNOWN else None))
            if groups is None:
                notice(f"{name} is read as continuous (--categorical or categorical= makes it groups).")
                continue
            notice(f"{name} is read as {counted(len(groups), 'group')}: {listing(groups, 5)}.")
            if NA in groups:
                warn(
                    f"In {name}, NA is read as a group. If it means 'unknown', pass --missing {variable.name}=NA.",
                    DataWarning,
                )
            warn_of_odd_groups(name, groups, np.bincount(codes[~unknown].astype(int)))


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


class Kinds(NamedTuple):
    """How to read the columns of a confounder, in the order in which `Confounder.read` takes it."""

    continuous: list[str]
    categorical: list[str]
    missing: Codes
    fitted_groups: dict[str, list[str]]


def kinds_as_fitted(variables: list[Variable], values: Any, settings: Mapping[str, Any]) -> Kinds:
    """These columns as the fit read them, since a few rows might not show it. `settings` may name other kinds."""
    names = [] if values is None else list(as_table(values))
    fitted = {variable.name: variable for variable in variables}
    if len(names) == len(variables) == 1 and UNNAMED in (names[0], variables[0].name):
        fitted = {names[0]: variables[0]}
    is_continuous = {name: variable.groups is None for name, variable in fitted.items()}
    for setting in ("continuous", "categorical"):
        named = [name for name in np.ravel(np.array(settings[setting], object)) if isinstance(name, str)]
        is_continuous |= dict.fromkeys(named, setting == "continuous")
    codes = (settings["inputs"] and settings["inputs"].missing) or {}
    return Kinds(
        continuous=[name for name in names if is_continuous.get(name) is True],
        categorical=[name for name in names if is_continuous.get(name) is False],
        missing={name: codes.get(fitted[name].name if name in fitted else name, []) for name in names},
        fitted_groups={name: variable.groups or [] for name, variable in fitted.items()},
    )


def _fit_forest(variable: Variable, features: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> Any:
    """A forest that predicts a variable's codes, from a sample of the rows where they are known."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor  # slow to import, and seldom needed

    known = np.flatnonzero(~np.isnan(codes))
    most_rows = min(_FOREST_MOST_ROWS, _FOREST_ROWS_TIMES_GROUPS // variable.width)
    rows = known[some_rows(len(known), most_rows, rng)]
    n_trees = min(_MOST_TREES, _FEWEST_TREES + _EXTRA_TREES_TIMES_GROUPS // variable.width)
    forest_type = ExtraTreesClassifier if variable.groups else ExtraTreesRegressor
    forest = forest_type(n_trees, max_features=_FEATURE_SHARE_IN_A_SPLIT, random_state=rng.integers(2**31))
    return forest.fit(features[rows], codes[rows])


def _forced_kinds(names: list[str], continuous: Collection[Any], categorical: Collection[Any]) -> dict[str, bool]:
    """Whether each variable that the user spoke of is continuous. A variable goes by its name or its position."""
    forced: dict[str, bool] = {}
    for is_continuous, keys in ((True, continuous), (False, categorical)):
        for key in keys:
            is_position = isinstance(key, int | np.integer) and 0 <= key < len(names)
            name = names[key] if is_position else str(key)
            if name not in names:
                raise unknown_name("confounder", name, names)
            if forced.setdefault(name, is_continuous) != is_continuous:
                raise InputError(f"{name!r} is named as both continuous and categorical. Choose one.")
    return forced
