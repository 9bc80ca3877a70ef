"""Each group's share of each cluster."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from unconfound.algorithms.balance.bounds import Attribute

SMALL_GROUP = 30  # rows
MOST_LISTED, FEW_GROUPS = 50, 12  # a few are put in their natural order, and more by size
NOTABLE_GAP, FOUR_FIFTHS = 0.05, 0.8
_MOST_CELLS_TESTED = 1_000
_Z = 1.959964  # for 95% intervals
_LONELY_SHARE = 0.9


@dataclass(frozen=True)
class Cell:
    cluster: str
    group: str
    rows: int
    share: float  # of the cluster
    overall: float  # among the rows that have a cluster


@dataclass(frozen=True)
class Shares:
    """The figures count every group. The tables, clusters × groups, list the largest groups that are not small."""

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

    @classmethod
    def of(cls, labels: np.ndarray, clusters: list[str], attribute: Attribute, level: float) -> "Shares":
        """`level` is the chance of a false alarm that all the cells together may have."""
        counts, overall, names = attribute.counts(labels), attribute.shares, attribute.groups
        sizes, totals = counts.sum(1, keepdims=True), counts.sum(0)
        shares = np.where(sizes > 0, counts / sizes.clip(min=1), np.nan)
        low, high = wilson_interval(counts, sizes)
        gaps, ratios = np.abs(shares - overall), shares / overall

        def cell(cluster: int, group: int) -> Cell:
            return Cell(
                clusters[cluster],
                names[group],
                int(counts[cluster, group]),
                float(shares[cluster, group]),
                float(overall[group]),
            )

        is_small = totals < SMALL_GROUP
        largest = np.argsort(-totals, kind="stable")[:MOST_LISTED]
        listed = largest if is_small.all() else largest[~is_small[largest]]
        if len(listed) <= FEW_GROUPS:
            listed = listed[natural_order([names[group] for group in listed])]
        # A group that holds most rows also holds most of every cluster, so the others must be scarce for their share.
        is_lonely = (shares >= _LONELY_SHARE) & (1 - shares < (1 - overall) / 4) & (low > overall)
        counted, lowest = counts[counts.any(1)], int(np.nanargmin(ratios[:, listed]))
        is_real = _beyond_chance(counts, level)
        skews = [
            is_real * np.where(gaps > NOTABLE_GAP, gaps, 0),
            is_real * np.where(ratios < FOUR_FIFTHS - 1e-9, 2 - ratios, 0),
        ]
        return cls(
            max_gap=float(np.nanmax(gaps)),
            widest=cell(*divmod(int(np.nanargmax(gaps)), len(names))),
            min_ratio=float(np.nanmin(ratios)),
            scarcest=cell(*divmod(int(np.nanargmin(ratios)), len(names))),
            scarcest_listed=cell(lowest // len(listed), listed[lowest % len(listed)]),
            skewed=next((cell(*divmod(int(each.argmax()), len(names))) for each in skews if each.max() > 0), None),
            unmeasured=[clusters[k] for k in np.flatnonzero(2 * sizes[:, 0] < np.bincount(labels))],
            parity_difference=float(np.ptp(counts / totals, axis=1).max()),
            balance_ratio=float((counted.min(1) / counted.max(1)).min()),
            balance_share=float(np.nanmin(shares)),
            best_balances=(float(overall.min() / overall.max()), float(overall.min())),
            lonely=[cell(*place) for place in np.argwhere(is_lonely)],
            groups=[names[group] for group in listed],
            overall=overall[listed],
            counts=counts[:, listed],
            shares=shares[:, listed],
            low=low[:, listed],
            high=high[:, listed],
            small_groups={names[group]: int(totals[group]) for group in np.flatnonzero(is_small)},
            unlisted=sizes[:, 0] - counts[:, listed].sum(1),
            unknown=np.bincount(labels) - sizes[:, 0],
        )


def natural_order(names: list[str]) -> np.ndarray:
    """By number where names are numbers or ranges of them, and otherwise by the alphabet."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object).str.replace(r"^\((.*),.*\]$", r"\1", regex=True), "coerce")
    return np.argsort(numbers.to_numpy() if numbers.notna().all() else np.array(names, object), kind="stable")


def _beyond_chance(counts: np.ndarray, level: float) -> np.ndarray:
    """By Fisher's exact test of each cell, with Bonferroni's correction. Only the farthest-out cells are worth it."""
    sizes, totals = np.broadcast_arrays(counts.sum(1, keepdims=True), counts.sum(0))
    expected = sizes * totals / counts.sum()
    cells = np.argsort(-np.abs(np.sqrt(counts) - np.sqrt(expected)), axis=None)[:_MOST_CELLS_TESTED]
    found, chance = counts.flat[cells], stats.hypergeom(counts.sum(), totals.flat[cells], sizes.flat[cells])
    is_real = np.zeros(counts.shape, bool)
    is_real.flat[cells] = 2 * np.minimum(chance.cdf(found), chance.sf(found - 1)) < level / counts.size
    return is_real


def wilson_interval(hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval of a share (Wilson 1927). With no trials it runs from 0 to 1."""
    middle = (hits + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z / (trials + _Z**2) * np.sqrt(hits * (trials - hits) / trials.clip(min=1) + _Z**2 / 4)
    return (middle - reach).clip(min=0), (middle + reach).clip(max=1)
