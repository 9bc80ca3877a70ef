"""Conditions of rules that stand in for a sensitive attribute."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import hypergeom

from unconfound.algorithms.balance.bounds import Attribute

_LEAST_ODDS_RATIO = 2.0  # of a group, between the rows that meet a condition and the others
_FALSE_ALARM = 0.05  # the chance that any unrelated condition is named


@dataclass(frozen=True)
class Proxy:
    """The group that a condition tells most about. A ratio, unlike a share of variance, also shows a rare condition."""

    attribute: str
    group: str
    inside: float  # its share of the rows that meet the condition
    outside: float
    strength: float  # the size of the log odds ratio

    @classmethod
    def of(cls, is_met: np.ndarray, attributes: list[Attribute], n_conditions: int) -> "Proxy | None":
        """By Fisher's exact test, with Bonferroni's correction for all the conditions and groups."""
        if is_met.all() or not is_met.any():
            return None
        n_tests = n_conditions * sum(len(each.groups) - (len(each.groups) == 2) for each in attributes)
        found = []
        for attribute in attributes:
            counts = attribute.effective_counts(is_met.astype(np.intp))
            sizes = counts.sum(1, keepdims=True)
            draw = sizes.sum(), counts.sum(0), sizes[1]
            p = 2 * np.minimum(hypergeom.cdf(counts[1], *draw), hypergeom.sf(counts[1] - 1, *draw))
            log_odds = np.log(counts + 0.5) - np.log(sizes - counts + 0.5)  # Haldane's correction, for an empty cell
            strengths = np.abs(log_odds[1] - log_odds[0])
            outside, inside = counts / sizes.clip(min=1)
            for at in np.flatnonzero((strengths >= np.log(_LEAST_ODDS_RATIO)) & (p < _FALSE_ALARM / n_tests)):
                found.append(cls(attribute.name, attribute.groups[at], inside[at], outside[at], strengths[at]))
        return max(found, key=lambda each: (round(each.strength, 6), each.inside > each.outside), default=None)

    def __str__(self) -> str:
        return f"stands in for {self.attribute}: {self.inside:.0%} {self.group!r}, against {self.outside:.0%}"
