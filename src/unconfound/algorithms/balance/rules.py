"""A bound as linear rules on the counts: how many rows of each stratum each cluster holds.

Rows with the same groups form a *stratum*. A bound constrains nothing but these counts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.algorithms.balance.bounds import Attribute, Bound, stratify


@dataclass(frozen=True)
class Rules:
    """In each cluster: sign · (its rows among the rule's members) + slope · (its rows of known group) ≤ limit.

    The two terms are kept apart because their sum, as one matrix, would be dense.
    """

    strata: np.ndarray  # of each row
    members: sparse.csr_array  # rules × strata, 0 or 1
    signs: np.ndarray  # rules × 1
    known: np.ndarray  # attributes × strata: 1 where the stratum's group is known
    slopes: np.ndarray  # rules × attributes; a rule has a slope for its own attribute alone
    limits: np.ndarray  # rules × clusters
    weights: np.ndarray | None = None  # of the rows, which then count by them

    @classmethod
    def of(cls, attributes: list[Attribute], bound: Bound, floors: np.ndarray, margin: float = 0.0) -> "Rules":
        """`floors` is each cluster's least size. `margin` keeps that many rows clear of each limit."""
        strata, groups_of_strata = stratify(attributes)
        known = (groups_of_strata.T >= 0).astype(float)
        members, signs, slopes, limits = [], [], [], []

        def add(sets: sparse.csr_array | np.ndarray, sign: int, slope: np.ndarray | float, limit: np.ndarray) -> None:
            n_rules = sets.shape[0]
            members.append(sparse.csr_array(sets))
            signs.append(np.full((n_rules, 1), sign))
            slopes.append(np.broadcast_to(slope, (n_rules, len(attributes))))
            limits.append(np.broadcast_to(limit, (n_rules, len(floors))))

        add(np.ones((1, len(groups_of_strata))), -1, 0.0, -floors)  # size ≥ floor
        add(known, -1, 0.0, np.array(-1.0))  # known rows ≥ 1, or the shares would be 0 / 0
        for attribute, codes, own in zip(attributes, groups_of_strata.T, np.eye(len(attributes)), strict=True):
            in_group = sparse.eye_array(len(attribute.groups) + 1, format="csr")[1:][:, codes + 1]
            low, high = bound.limits(attribute.shares)
            add(in_group[low > 0], -1, np.outer(low[low > 0], own), np.array(-margin))  # ≥ low · known rows
            add(in_group[high < 1], 1, np.outer(-high[high < 1], own), np.array(-margin))  # ≤ high · known rows
        stacked = sparse.vstack(members, format="csr")
        return cls(
            strata, stacked, np.vstack(signs), known, np.vstack(slopes), np.vstack(limits), attributes[0].weights
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Of the counts: strata × clusters."""
        return self.members.shape[1], self.limits.shape[1]

    @property
    def n_cells(self) -> int:
        return self.shape[0] * self.shape[1]

    def counts(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(self.strata * self.shape[1] + labels, self.weights, self.n_cells).reshape(self.shape)

    def excess(self, counts: np.ndarray) -> np.ndarray:
        """By how many rows each cluster breaks each rule. It is negative where there is room."""
        return self.signs * (self.members @ counts) + self.slopes @ (self.known @ counts) - self.limits

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """Multipliers of the rules as one offset to the cost for each stratum and cluster."""
        return self.members.T @ (self.signs * multipliers) + self.known.T @ (self.slopes.T @ multipliers)
