"""What a bound demands, and the count that verifies it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.errors import InputError, listing, notice, warn

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Bound:
    """For every cluster k and group g: |P(g | k) − P(g)| ≤ max_gap, and P(g | k) ≥ min_ratio · P(g)."""

    max_gap: float | None = None
    min_ratio: float | None = None

    @classmethod
    def checked(cls, max_gap: object, min_ratio: object, intersections: bool = False) -> "Bound | None":
        gap, ratio = _number(max_gap), _number(min_ratio)
        if gap is not None and not 0 <= gap < 1:
            raise InputError(f"max_gap (--max-gap) must be from 0 to under 1, not {max_gap!r}. Two points are 0.02.")
        if ratio is not None and not 0 < ratio <= 1:
            raise InputError(f"min_ratio (--min-ratio) must be over 0 and up to 1, not {min_ratio!r}. 80% is 0.8.")
        if gap is not None or ratio is not None:
            return cls(gap, ratio)
        if intersections:
            raise InputError("intersections (--intersections) needs a bound. Add max_gap or min_ratio.")
        return None

    def limits(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest share of a cluster that groups with these overall shares may have."""
        gap = 1.0 if self.max_gap is None else self.max_gap
        return np.maximum(shares - gap, (self.min_ratio or 0.0) * shares), shares + gap

    def __str__(self) -> str:
        return " and ".join(f"{name}={value:g}" for name, value in vars(self).items() if value is not None)


@dataclass(frozen=True)
class Attribute:
    name: str
    groups: list[str]
    codes: np.ndarray  # -1 is unknown

    @classmethod
    def all_of(cls, columns: Mapping[str, pd.Categorical], *, intersections: bool) -> list["Attribute"]:
        used = {name: column.remove_unused_categories() for name, column in columns.items()}
        attributes = [cls(name, list(each.categories), each.codes.astype(np.intp)) for name, each in used.items()]
        if intersections and len(attributes) > 1:
            table = np.column_stack([attribute.codes for attribute in attributes])
            known, codes = (table >= 0).all(1), np.full(len(table), -1)
            if not known.any():
                raise InputError(f"No row has all of {listing(used)}, so they have no intersections to bound.")
            codes[known], combinations = _distinct_rows(table[known])
            groups = [" & ".join(a.groups[c] for a, c in zip(attributes, row, strict=True)) for row in combinations]
            attributes.append(cls(" & ".join(used), groups, codes))
        return attributes

    @property
    def shares(self) -> np.ndarray:
        sizes = np.bincount(self.codes + 1, minlength=len(self.groups) + 1)[1:]
        return sizes / sizes.sum()

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """Rows in each cluster and group. Unknown values are not counted."""
        width = len(self.groups) + 1
        cells = np.bincount(labels * width + self.codes + 1, minlength=(labels.max() + 1) * width)
        return cells.reshape(-1, width)[:, 1:]


@dataclass(frozen=True)
class Breach:
    """The cell of a cluster × group table that lies furthest outside a bound, or nearest to its edge."""

    excess: float
    cluster: int
    description: str

    @property
    def is_real(self) -> bool:
        return self.excess > _ROUNDING


def worst_breach(labels: np.ndarray, attributes: list[Attribute], bound: Bound) -> Breach:
    breaches = []
    for attribute in attributes:
        counts, shares = attribute.counts(labels), attribute.shares
        sizes, (low, high) = counts.sum(1, keepdims=True), bound.limits(shares)
        found = counts / sizes.clip(min=1)
        excess = np.where(sizes > 0, np.maximum(low - found, found - high), -np.inf)
        cluster, group = np.unravel_index(excess.argmax(), excess.shape)
        description = (
            f"{counts[cluster, group]:,} of its {sizes[cluster, 0]:,} rows ({found[cluster, group]:.2%}) in the group "
            f"{attribute.groups[group]!r} of {attribute.name!r}, against {shares[group]:.2%} overall"
        )
        breaches.append(Breach(float(excess.max()), int(cluster), description))
    return max(breaches, key=lambda breach: breach.excess)


def is_met(labels: np.ndarray, attributes: list[Attribute], bound: Bound, n_clusters: int) -> bool:
    """By counting: every cluster has rows of known group, and none breaks the bound."""
    is_counted = all(attribute.counts(labels).any(1).sum() == n_clusters for attribute in attributes)
    return is_counted and not worst_breach(labels, attributes, bound).is_real


def achieved(labels: np.ndarray, attributes: list[Attribute]) -> tuple[float, float]:
    """The largest gap and the smallest ratio of these labels."""
    gap, ratio = 0.0, 1.0
    for attribute in attributes:
        counts, shares = attribute.counts(labels), attribute.shares
        counts = counts[counts.any(1)]
        found = counts / counts.sum(1, keepdims=True)
        gap, ratio = max(gap, np.abs(found - shares).max()), min(ratio, (found / shares).min())
    return float(gap), float(ratio)


def attributes_to_bound(confounder: Confounder, bound: Bound, intersections: bool) -> list[Attribute]:
    """The confounders as groups. The user is told of bins, and of groups that the bound does not protect."""
    if not confounder.variables:
        raise InputError(f"{bound} needs groups to balance. Pass confounder= (--sensitive in the command).")
    attributes = Attribute.all_of(confounder.discrete(), intersections=intersections)
    for attribute, is_continuous in zip(attributes, confounder.is_continuous, strict=False):
        if is_continuous:
            notice(f"For the bound, {attribute.name!r} is cut at its quartiles: {listing(attribute.groups)}.")
    for attribute in attributes:
        if len(attribute.groups) == 1:
            warn(f"All these rows are in one group of {attribute.name!r}, so any labels meet the bound for it.")
        low, _ = bound.limits(attribute.shares)
        if small := [group for group, share in zip(attribute.groups, low, strict=True) if share <= 0]:
            warn(
                f"In {attribute.name!r}, {listing(small)} hold no more of the rows than {bound}, so a cluster may "
                "lack them altogether. Add min_ratio (--min-ratio 0.8) to protect small groups."
            )
    return attributes


def kinds_of_row(attributes: list[Attribute]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the combinations of groups that occur, and the groups of each combination."""
    return _distinct_rows(np.column_stack([attribute.codes for attribute in attributes]))


def _distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct rows of a table of codes, and those rows."""
    numbers = np.zeros(len(table), np.intp)
    for column in table.T:
        numbers = pd.factorize(numbers * (column.max() + 2) + column + 1)[0]
    distinct = np.empty((numbers.max() + 1, table.shape[1]), table.dtype)
    distinct[numbers] = table
    return numbers, distinct


def _number(value: object) -> float | None:
    if value is None:
        return None
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
