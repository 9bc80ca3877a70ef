"""Each group's share of each cluster."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from unconfound.algorithms.balance.bounds import Attribute, Composition, wilson_interval
from unconfound.data.numbers import parse_numbers
from unconfound.data.sample_weights import counted_by
from unconfound.evaluation.replicates import SampleShuffles

SMALL_GROUP = 30  # rows; with fewer, shares are too rough to list
MOST_LISTED = 50  # groups, to keep the tables of audit.json small
FEW_GROUPS = 12  # a few are put in their natural order, and more by size
NOTABLE_GAP = 0.05
FOUR_FIFTHS = 0.8  # the usual rule of thumb for disparate impact
_MOST_CELLS_TESTED = 1_000  # the exact test is slow
_ROUNDING = 1e-9
# A cluster lives in one group if that group holds this share of it, and the others are this many times scarcer in
# it than overall. Without the second rule, a group that holds most rows would own every cluster.
_LONELY_SHARE = 0.9
_LONELY_SCARCITY = 4


@dataclass(frozen=True)
class Cell:
    """One group in one cluster."""

    cluster: str
    group: str
    rows: int
    share: float  # of the cluster
    overall: float  # among the rows that have a cluster


@dataclass(frozen=True)
class Shares:
    """The figures count every group. The tables, clusters × groups, list the largest groups that are not small.

    Under weights, shares are weighted and counts are still of rows.
    """

    max_gap: float
    widest: Cell
    min_ratio: float
    scarcest: Cell
    scarcest_listed: Cell
    skewed: Cell | None  # the widest gap of over 5 points, or else the lowest ratio under 0.8, that is beyond chance
    unmeasured: list[str]  # clusters in which most rows have no known group
    parity_difference: float  # the most by which two groups differ in their chance of being put in a cluster
    balance_ratio: float
    balance_share: float
    best_balances: tuple[float, float]  # the most that those two could be
    lonely: list[Cell]  # clusters that live in one group
    groups: list[str]
    overall: np.ndarray
    counts: np.ndarray
    shares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    small_groups: dict[str, int]  # with their rows
    unlisted: np.ndarray  # rows of each cluster in the groups that the tables leave out
    unknown: np.ndarray  # and with no known group
    weightless: np.ndarray  # and of weight 0, which count nowhere

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        clusters: list[str],
        attribute: Attribute,
        alpha: float,
        shuffles: SampleShuffles | None = None,
    ) -> "Shares":
        """`alpha` is the chance of a false alarm in any cell. Chance is that of `shuffles`, or else of the rows."""
        names = attribute.groups
        counts = attribute.rows(labels)
        weighted = attribute.counts(labels)
        composition = Composition.of(weighted)
        shares = composition.shares
        overall = composition.overall
        known = counts.sum(1)
        has_no_weight = np.zeros(len(labels), int) if attribute.weights is None else attribute.weights == 0
        by_weight = counted_by(2 * labels.astype(np.intp) + has_no_weight, 2 * len(known), repeats=attribute.repeats)
        unknown, weightless = by_weight[::2] - known, by_weight[1::2]
        group_sizes = counts.sum(0)
        occupied = weighted[known > 0]
        precise_as = attribute.effective_sizes(labels)[:, None]
        low, high = wilson_interval(np.nan_to_num(shares) * precise_as, precise_as)

        def cell(cluster: int, group: int) -> Cell:
            return Cell(
                cluster=clusters[cluster],
                group=names[group],
                rows=int(counts[cluster, group]),
                share=float(shares[cluster, group]),
                overall=float(overall[group]),
            )

        listed = _listed_groups(names, group_sizes)
        scarcest_cluster, scarcest_column = _position_of_max(-composition.ratios[:, listed])
        is_beyond_chance = _beyond_chance(attribute.effective_counts(labels), alpha)
        skewed = _most_skewed(is_beyond_chance if shuffles is None else shuffles.beyond_chance(alpha), composition)
        others_are_scarce = 1 - shares < (1 - overall) / _LONELY_SCARCITY
        is_lonely = (shares >= _LONELY_SHARE) & others_are_scarce & is_beyond_chance
        return cls(
            max_gap=composition.max_gap,
            widest=cell(*_position_of_max(composition.gaps)),
            min_ratio=composition.min_ratio,
            scarcest=cell(*_position_of_max(-composition.ratios)),
            scarcest_listed=cell(scarcest_cluster, listed[scarcest_column]),
            skewed=None if skewed is None else cell(*skewed),
            unmeasured=[clusters[cluster] for cluster in np.flatnonzero(known < unknown)],
            parity_difference=float(np.ptp(weighted / weighted.sum(0), axis=1).max()),
            balance_ratio=float((occupied.min(1) / occupied.max(1)).min()),
            balance_share=float(np.nanmin(shares)),
            best_balances=(float(overall.min() / overall.max()), float(overall.min())),
            lonely=[cell(*position) for position in np.argwhere(is_lonely)],
            groups=[names[group] for group in listed],
            overall=overall[listed],
            counts=counts[:, listed],
            shares=shares[:, listed],
            low=low[:, listed],
            high=high[:, listed],
            small_groups={name: int(size) for name, size in zip(names, group_sizes, strict=True) if size < SMALL_GROUP},
            unlisted=known - counts[:, listed].sum(1),
            unknown=unknown,
            weightless=weightless,
        )


def still_lonely(lonely: list[Cell], tables: np.ndarray, clusters: list[str], groups: list[str]) -> list[Cell]:
    """Those that a kept factor does not explain. `tables` counts its strata × clusters × groups."""
    mixes = tables.sum(1) / tables.sum((1, 2)).clip(min=1)[:, None]
    expected = tables.sum(2).T @ mixes / tables.sum((0, 2)).clip(min=1)[:, None]
    return [
        cell
        for cell in lonely
        if 1 - cell.share < (1 - expected[clusters.index(cell.cluster), groups.index(cell.group)]) / _LONELY_SCARCITY
    ]


def _listed_groups(names: list[str], sizes: np.ndarray) -> np.ndarray:
    """The groups that the tables show, in their order. Small ones are left out, unless all are small."""
    listed = np.argsort(-sizes, kind="stable")[:MOST_LISTED]
    if sizes.max() >= SMALL_GROUP:
        listed = listed[sizes[listed] >= SMALL_GROUP]
    if len(listed) <= FEW_GROUPS:
        listed = listed[natural_order([names[group] for group in listed])]
    return listed


def _position_of_max(table: np.ndarray) -> tuple[int, int]:
    return divmod(int(np.nanargmax(table)), table.shape[1])


def _most_skewed(is_significant: np.ndarray, composition: Composition) -> tuple[int, int] | None:
    """Of the cells that are beyond chance, the one with the widest notable gap, or else the lowest notable ratio."""
    is_wide = is_significant & (composition.gaps > NOTABLE_GAP)
    if is_wide.any():
        return _position_of_max(np.where(is_wide, composition.gaps, np.nan))
    is_scarce = is_significant & (composition.ratios < FOUR_FIFTHS - _ROUNDING)
    if is_scarce.any():
        return _position_of_max(np.where(is_scarce, -composition.ratios, np.nan))
    return None


def natural_order(names: list[str]) -> np.ndarray:
    """By number where names are numbers or ranges of them, and otherwise by the alphabet."""
    lower_ends = pd.Series(names, dtype=object).str.replace(r"^\((.*),.*\]$", r"\1", regex=True)  # "(2, 5]" is 2
    numbers = parse_numbers(lower_ends)
    keys = numbers.to_numpy() if numbers.notna().all() else np.array(names, object)
    return np.argsort(keys, kind="stable")


def _beyond_chance(counts: np.ndarray, alpha: float) -> np.ndarray:
    """By Fisher's exact test of each cell, with Bonferroni's correction. Only the farthest-out cells are worth it."""
    sizes, totals = np.broadcast_arrays(counts.sum(1, keepdims=True), counts.sum(0))
    expected = sizes * totals / counts.sum()
    deviations = np.abs(np.sqrt(counts) - np.sqrt(expected))  # the root gives every count about the same variance
    cells = np.argsort(-deviations, axis=None)[:_MOST_CELLS_TESTED]
    found = counts.flat[cells]
    chance = stats.hypergeom(counts.sum(), totals.flat[cells], sizes.flat[cells])
    p_values = 2 * np.minimum(chance.cdf(found), chance.sf(found - 1))
    is_significant = np.zeros(counts.shape, bool)
    is_significant.flat[cells] = p_values < alpha / counts.size
    return is_significant
