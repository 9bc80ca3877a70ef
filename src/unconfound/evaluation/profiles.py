"""What sets each cluster apart, and which features stand in for a confounder."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.matrices import Matrix
from unconfound.evaluation.readable import Features, Kind, Readable

_TRAITS, _TYPICAL_ROWS, _CELLS_SHOWN = 8, 3, 4
_WEAKEST_TRAIT = 0.2  # standard deviations
_LEAST_Z = 3.5  # among thousands of genes or words, some stand out by chance
_FEWEST_WITH_A_TRAIT = 5
_LONGEST_CELL = 200
_STAND_IN = 0.5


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
class StandIn:
    """`explained` is the share of the feature's variance that the confounder accounts for."""

    feature: str
    explained: float


def traits(readable: Readable, labels: np.ndarray, sizes: np.ndarray) -> list[list[Trait]]:
    """For each cluster, from a sample with these labels. `sizes` undoes any surplus of small clusters in it."""
    found: list[list[Trait]] = [[] for _ in sizes]
    for features in readable.features if len(sizes) > 1 else []:
        sums, squares, counts = _totals(features.values, labels, len(sizes))
        weights = (sizes / np.bincount(labels, minlength=len(sizes)).clip(min=1))[:, None]
        total, rows = (weights * sums).sum(0), (weights * counts).sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            means, rest = sums / counts, (total - weights * sums) / (rows - weights * counts)
            spreads = np.sqrt((weights * squares).sum(0) / rows - (total / rows) ** 2)
            strengths = np.nan_to_num((means - rest) / spreads, posinf=0, neginf=0)
            chance = _LEAST_Z * np.sqrt(1 / counts + 1 / (counts.sum(0) - counts))
        # A gene, a word or a level is known by where it is present.
        marks = np.abs(strengths) if features.kind in ("number", "date") else strengths
        marks = np.where(marks > np.maximum(chance, 0 if features.kind == "word" else _WEAKEST_TRAIT), marks, 0)
        origin = _origin(features.values)
        if features.kind not in ("number", "date"):  # a trait of a few rows is chance, and could identify them
            marks[_totals(sparse.csr_array(features.values > 0), labels, len(sizes))[0] < _FEWEST_WITH_A_TRAIT] = 0
        for cluster, mark in enumerate(marks):
            for n in np.argsort(-mark, kind="stable")[: min(_TRAITS, np.count_nonzero(mark))]:
                inside, elsewhere = (float(each[cluster, n] + origin[n]) for each in (means, rest))
                found[cluster].append(Trait(features.names[n], features.kind, inside, elsewhere, strengths[cluster, n]))
    return [sorted(each, key=lambda trait: -abs(trait.strength))[:_TRAITS] for each in found]


def typical_rows(readable: Readable, ids: pd.Index, positions: np.ndarray, marked: list[Trait]) -> list[TypicalRow]:
    """Their text, and the columns that set their cluster apart."""
    named = (trait.name.partition(" = ")[0] if trait.kind == "level" else trait.name for trait in marked)
    columns = [*readable.texts, *(name for name in named if name in readable.cells)]
    columns = list(dict.fromkeys(columns))[:_CELLS_SHOWN]
    return [
        TypicalRow(_shown(ids[position]), {name: _shown(readable.cells[name].iloc[position]) for name in columns})
        for position in positions[:_TYPICAL_ROWS]
    ]


def stand_ins(all_features: list[Features], groups: np.ndarray) -> list[StandIn]:
    """The features that the groups largely determine, by the adjusted R² of an analysis of variance."""
    found, known = [], np.flatnonzero(groups >= 0)
    for features in all_features if len(known) else []:
        sums, squares, counts = _totals(features.values[known], groups[known], groups.max() + 1)
        rows, filled = counts.sum(0), (counts > 0).sum(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            within = (squares - sums**2 / counts.clip(min=1)).sum(0) / (rows - filled)
            explained = 1 - within * (rows - 1) / (squares.sum(0) - sums.sum(0) ** 2 / rows)
        is_strong = np.isfinite(explained) & (explained >= _STAND_IN) & (rows >= 2 * filled)
        found += [StandIn(features.names[n], float(explained[n])) for n in np.flatnonzero(is_strong)]
    return sorted(found, key=lambda each: -each.explained)


def _origin(values: Matrix) -> np.ndarray:
    """A known value of each dense column. Sums from it keep their digits, and those of a constant are exactly 0."""
    if not isinstance(values, np.ndarray):
        return np.zeros(values.shape[1])
    return np.nan_to_num(values[np.isnan(values).argmin(0), np.arange(values.shape[1])]).astype(np.float64)


def _totals(values: Matrix, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each label and column: the sum of the known values less the origin, of their squares, and their number."""
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (count, len(labels)))
    if isinstance(values, np.ndarray):
        centred = np.nan_to_num(values - _origin(values))
        return members @ centred, members @ centred**2, members @ ~np.isnan(values)
    values = sparse.csr_array((np.nan_to_num(values.data).astype(float), values.indices, values.indptr), values.shape)
    sums, squares = (members @ values).toarray(), (members @ values.power(2)).toarray()
    return sums, squares, np.broadcast_to(members.sum(1)[:, None], sums.shape)


def _shown(value: object) -> str:
    text = "" if pd.isna(value) is True else f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)
    text = text.removesuffix(" 00:00:00")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
