"""What sets each cluster apart, and which features stand in for a confounder."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.matrices import Matrix
from unconfound.evaluation.readable import Features, Kind, Readable

# As much as fits a cluster's card in the report.
_TRAITS = 8
_TYPICAL_ROWS = 3
_CELLS_SHOWN = 4
_LONGEST_CELL = 200  # characters

_WEAKEST_TRAIT = 0.2  # standard deviations: Cohen's small effect
_LEAST_Z = 3.5  # among thousands of genes or words, some stand out by chance
_FEWEST_WITH_A_TRAIT = 5  # a trait of fewer rows is chance, and could identify them
_LEAST_EXPLAINED = 0.5  # of a proxy's variance


@dataclass(frozen=True)
class Trait:
    """A feature's mean in a cluster and in the other rows. `strength` is their difference in standard deviations."""

    name: str
    kind: Kind
    inside: float
    elsewhere: float
    strength: float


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


@dataclass(frozen=True)
class Proxy:
    """A feature that stands in for a confounder, which accounts for the share `explained` of its variance."""

    feature: str
    explained: float


def traits(readable: Readable, labels: np.ndarray, sizes: np.ndarray) -> list[list[Trait]]:
    """For each cluster, from a sample with these labels. `sizes` undoes any surplus of small clusters in it."""
    if len(sizes) == 1:
        return [[]]
    found: list[list[Trait]] = [[] for _ in sizes]
    for features in readable.features:
        for cluster, strongest in enumerate(_strongest_traits(features, labels, sizes)):
            found[cluster] += strongest
    return [sorted(each, key=lambda trait: -abs(trait.strength))[:_TRAITS] for each in found]


def _strongest_traits(features: Features, labels: np.ndarray, sizes: np.ndarray) -> Iterator[list[Trait]]:
    """Those of each cluster in turn, among features of one kind. The tables are clusters × features."""
    n_clusters = len(sizes)
    sums, squares, counts = _totals(features.values, labels, n_clusters)
    weights = (sizes / np.bincount(labels, minlength=n_clusters).clip(min=1))[:, None]
    total = (weights * sums).sum(0)
    n_rows = (weights * counts).sum(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = sums / counts
        elsewhere = (total - weights * sums) / (n_rows - weights * counts)
        spreads = np.sqrt((weights * squares).sum(0) / n_rows - (total / n_rows) ** 2)
        strengths = np.nan_to_num((inside - elsewhere) / spreads, posinf=0, neginf=0)
        by_chance = _LEAST_Z * np.sqrt(1 / counts + 1 / (counts.sum(0) - counts))

    if features.kind in ("number", "date"):
        scores = np.abs(strengths)
    else:  # a gene, a word or a level is known by where it is present
        n_present, _, _ = _totals(sparse.csr_array(features.values > 0), labels, n_clusters)
        scores = np.where(n_present < _FEWEST_WITH_A_TRAIT, 0, strengths)
    weakest = 0 if features.kind == "word" else _WEAKEST_TRAIT  # even a telling word is in few texts
    scores = np.where(scores > np.maximum(by_chance, weakest), scores, 0)

    origin = _origin(features.values)
    for cluster, score in enumerate(scores):
        n_traits = min(_TRAITS, np.count_nonzero(score))
        yield [
            Trait(
                name=features.names[column],
                kind=features.kind,
                inside=float(inside[cluster, column] + origin[column]),
                elsewhere=float(elsewhere[cluster, column] + origin[column]),
                strength=strengths[cluster, column],
            )
            for column in np.argsort(-score, kind="stable")[:n_traits]
        ]


def typical_rows(readable: Readable, ids: pd.Index, positions: np.ndarray, marked: list[Trait]) -> list[TypicalRow]:
    """Their text, and the columns that set their cluster apart."""
    named = (trait.name.partition(" = ")[0] if trait.kind == "level" else trait.name for trait in marked)
    columns = [*readable.texts, *(name for name in named if name in readable.cells)]
    columns = list(dict.fromkeys(columns))[:_CELLS_SHOWN]
    return [
        TypicalRow(_shown(ids[position]), {name: _shown(readable.cells[name].iloc[position]) for name in columns})
        for position in positions[:_TYPICAL_ROWS]
    ]


def stand_ins(all_features: list[Features], groups: np.ndarray) -> list[Proxy]:
    """The features that the groups largely determine, by the adjusted R² of an analysis of variance."""
    known = np.flatnonzero(groups >= 0)
    if not len(known):
        return []
    found = []
    for features in all_features:
        sums, squares, counts = _totals(features.values[known], groups[known], groups.max() + 1)
        n_rows = counts.sum(0)
        n_groups = (counts > 0).sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            variance_within = (squares - sums**2 / counts.clip(min=1)).sum(0) / (n_rows - n_groups)
            sum_of_squares = squares.sum(0) - sums.sum(0) ** 2 / n_rows
            explained = 1 - variance_within * (n_rows - 1) / sum_of_squares
        has_enough_rows = n_rows >= 2 * n_groups  # groups of one row explain anything
        is_proxy = np.isfinite(explained) & (explained >= _LEAST_EXPLAINED) & has_enough_rows
        found += [Proxy(features.names[column], float(explained[column])) for column in np.flatnonzero(is_proxy)]
    return sorted(found, key=lambda each: -each.explained)


def _origin(values: Matrix) -> np.ndarray:
    """A known value of each dense column. Sums from it keep their digits, and those of a constant are exactly 0."""
    if not isinstance(values, np.ndarray):
        return np.zeros(values.shape[1])
    first_known = np.isnan(values).argmin(0)
    return np.nan_to_num(values[first_known, np.arange(values.shape[1])]).astype(np.float64)


def _totals(values: Matrix, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each label and column: the sum of the known values less the origin, of their squares, and their number."""
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (count, len(labels)))
    if isinstance(values, np.ndarray):
        centred = np.nan_to_num(values - _origin(values))
        return members @ centred, members @ centred**2, members @ ~np.isnan(values)
    values = sparse.csr_array((np.nan_to_num(values.data).astype(float), values.indices, values.indptr), values.shape)
    sums = (members @ values).toarray()
    squares = (members @ values.power(2)).toarray()
    return sums, squares, np.broadcast_to(members.sum(1)[:, None], sums.shape)


def _shown(value: object) -> str:
    if pd.isna(value) is True:  # of a list, it is an array
        return ""
    text = f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)
    text = text.removesuffix(" 00:00:00")  # a date without a time
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
