"""Each group's share of each cluster."""

from dataclasses import dataclass

import numpy as np

from unconfound.balance.bounds import Attribute

SMALL_GROUP = 30  # rows
MOST_LISTED = 50
_Z = 1.959964  # for 95% intervals
_LONELY_SHARE = 0.9


@dataclass(frozen=True)
class Cell:
    cluster: str
    group: str
    share: float  # of the cluster
    overall: float


@dataclass(frozen=True)
class Shares:
    """The figures count every group. The tables, clusters × groups, list the largest groups that are not small."""

    max_gap: float
    widest: Cell
    min_ratio: float
    scarcest: Cell
    min_ratio_of_listed: float
    parity_difference: float  # the most by which two groups differ in their chance of being put in a cluster
    balance_ratio: float
    balance_share: float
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
    def of(cls, labels: np.ndarray, clusters: list[str], attribute: Attribute) -> "Shares":
        counts, overall, names = attribute.counts(labels), attribute.shares, attribute.groups
        sizes, totals = counts.sum(1, keepdims=True), counts.sum(0)
        shares = np.where(sizes > 0, counts / sizes.clip(min=1), np.nan)
        low, high = wilson_interval(counts, sizes)
        gaps, ratios = np.abs(shares - overall), shares / overall

        def cell(cluster: int, group: int) -> Cell:
            return Cell(clusters[cluster], names[group], float(shares[cluster, group]), float(overall[group]))

        is_small = totals < SMALL_GROUP
        largest = np.argsort(-totals, kind="stable")[:MOST_LISTED]
        listed = np.sort(largest if is_small.all() else largest[~is_small[largest]])
        # A group that holds most rows also holds most of every cluster, so the others must be scarce for their share.
        is_lonely = (shares >= _LONELY_SHARE) & (1 - shares < (1 - overall) / 4) & (low > overall)
        counted = counts[counts.any(1)]
        return cls(
            max_gap=float(np.nanmax(gaps)),
            widest=cell(*divmod(int(np.nanargmax(gaps)), len(names))),
            min_ratio=float(np.nanmin(ratios)),
            scarcest=cell(*divmod(int(np.nanargmin(ratios)), len(names))),
            min_ratio_of_listed=float(np.nanmin(ratios[:, listed])),
            parity_difference=float(np.ptp(counts / totals, axis=1).max()),
            balance_ratio=float((counted.min(1) / counted.max(1)).min()),
            balance_share=float(np.nanmin(shares)),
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


def wilson_interval(hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% interval of a share (Wilson 1927). With no trials it runs from 0 to 1."""
    middle = (hits + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z / (trials + _Z**2) * np.sqrt(hits * (trials - hits) / trials.clip(min=1) + _Z**2 / 4)
    return (middle - reach).clip(min=0), (middle + reach).clip(max=1)
