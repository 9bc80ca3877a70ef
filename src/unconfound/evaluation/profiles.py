"""What sets each cluster apart, and which features stand in for a confounder."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.contrasts import column_origins
from unconfound.data.matrices import Matrix, column_medians
from unconfound.encoding.readable import FEWEST_WITH_A_TRAIT, Features, Kind, Readable

# As much as fits a cluster's card in the report.
_TRAITS = 8
_TYPICAL_ROWS = 3
_CELLS_SHOWN = 4
_LONGEST_CELL = 200  # characters

_FEWEST_OBSERVED = 10  # cells of a stand-in, in each of two groups
_LEAST_EXPLAINED = 0.5  # of a stand-in's variance


@dataclass(frozen=True)
class Trait:
    """A feature's mean in a cluster and elsewhere. `strength` is the effect within groups, in standard deviations."""

    name: str
    kind: Kind
    inside: float
    elsewhere: float
    strength: float
    observed: int  # rows of the cluster that have a value, among those that were looked at
    observed_elsewhere: int
    q: float


@dataclass(frozen=True)
class TypicalRow:
    id: str
    cells: dict[str, str]


@dataclass(frozen=True)
class Profile:
    cluster: str
    rows: int
    traits: list[Trait]
    typical: list[TypicalRow]
    stability: float | None = None
    name: str | None = None  # if a model gives one
    share: float = 0.0  # of the rows with a cluster, by weight if there are weights


@dataclass(frozen=True)
class StandIn:
    """A feature that stands in for a confounder, which accounts for the share `explained` of its variance."""

    feature: str
    explained: float
    observed: int  # cells


def traits(table: pd.DataFrame, n_clusters: int) -> list[list[Trait]]:
    """For each cluster, from `best_traits`."""
    found: list[list[Trait]] = [[] for _ in range(n_clusters)]
    for row in table.groupby("cluster").head(_TRAITS).itertuples():
        found[row.cluster].append(
            Trait(row.feature, row.kind, row.inside, row.outside, row.effect, row.observed, row.observed_outside, row.q)
        )
    return found


def typical_rows(readable: Readable, ids: pd.Index, positions: np.ndarray, marked: list[Trait]) -> list[TypicalRow]:
    """Their text, and the columns that set their cluster apart."""
    named = (trait.name.partition(" = ")[0] if trait.kind == "category" else trait.name for trait in marked)
    columns = [*readable.texts, *(name for name in named if name in readable.cells)]
    columns = list(dict.fromkeys(columns))[:_CELLS_SHOWN]
    return [
        TypicalRow(shown(ids[position]), {name: shown(readable.cells[name].iloc[position]) for name in columns})
        for position in positions[:_TYPICAL_ROWS]
    ]


def stand_ins(all_features: list[Features], groups: np.ndarray, kept_strata: np.ndarray | None = None) -> list[StandIn]:
    """The features that the groups largely determine within the kept strata, by an adjusted partial R²."""
    strata = np.zeros_like(groups) if kept_strata is None else kept_strata
    known = np.flatnonzero((groups >= 0) & (strata >= 0))
    if not len(known):
        return []
    cells, _ = pd.factorize(strata[known] * (groups.max() + 1) + groups[known])
    found = []
    for features in all_features:
        own = slice(None) if features.present is None else features.present[known]
        values = features.values[known[own]]
        if not values.shape[0]:
            continue
        within_cells, counts = _variance_within(values, cells[own])
        within_strata, _ = _variance_within(values, strata[known[own]])
        with np.errstate(divide="ignore", invalid="ignore"):
            explained = 1 - within_cells / within_strata
        n_rows = counts.sum(0)
        has_enough_rows = n_rows >= 2 * (counts > 0).sum(0)  # groups of one row explain anything
        has_enough_rows &= n_rows - counts.max(0) >= _FEWEST_OBSERVED
        has_enough_rows &= _n_unlike_the_rest(values) >= FEWEST_WITH_A_TRAIT
        is_stand_in = np.isfinite(explained) & (explained >= _LEAST_EXPLAINED) & has_enough_rows
        found += [
            StandIn(features.names[column], float(explained[column]), int(n_rows[column]))
            for column in np.flatnonzero(is_stand_in)
        ]
    return sorted(found, key=lambda each: -each.explained)


def _variance_within(values: Matrix, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, and its known cells under each label."""
    sums, squares, counts = _totals(values, labels, labels.max() + 1)
    sum_of_squares = (squares - sums**2 / counts.clip(min=1)).sum(0)
    sum_of_squares[sum_of_squares < 1e-10 * squares.sum(0)] = 0  # rounding
    return sum_of_squares / (counts.sum(0) - (counts > 0).sum(0)).clip(min=1), counts


def _n_unlike_the_rest(values: Matrix) -> np.ndarray:
    """The known cells of each column that differ from its median, or if it is sparse from 0."""
    if not isinstance(values, np.ndarray):
        return np.asarray((values != 0).sum(0))
    return np.asarray((np.abs(values - column_medians(values)) > 0).sum(0))


def _totals(values: Matrix, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each label and column: the sum of the known values less the origin, of their squares, and their number."""
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (count, len(labels)))
    if isinstance(values, np.ndarray):
        centred = np.nan_to_num(values - column_origins(values))
        return members @ centred, members @ centred**2, members @ ~np.isnan(values)
    values = sparse.csr_array((np.nan_to_num(values.data).astype(float), values.indices, values.indptr), values.shape)
    sums = (members @ values).toarray()
    squares = (members @ values.power(2)).toarray()
    return sums, squares, np.broadcast_to(members.sum(1)[:, None], sums.shape)


def shown(value: object) -> str:
    """Write a cell as a page shows it."""
    if pd.isna(value) is True:  # of a list, it is an array
        return ""
    text = f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)
    text = text.removesuffix(" 00:00:00")  # a date without a time
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
