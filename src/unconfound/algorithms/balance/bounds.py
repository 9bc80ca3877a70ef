"""What a bound demands, and the count that verifies it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import distinct_names
from unconfound.data.groups import POOL, pooled
from unconfound.data.sample_weights import counted_by, effective_size
from unconfound.errors import BalanceWarning, InputError, listing
from unconfound.findings import notice, warn

_Z_95 = 1.959964
_ROUNDING = 1e-12  # a share that lies exactly on a limit meets it


@dataclass(frozen=True)
class Bound:
    """For every cluster k and group g: |P(g | k) − P(g)| ≤ max_gap, and P(g | k) ≥ min_ratio · P(g)."""

    max_gap: float | None = None
    min_ratio: float | None = None

    @classmethod
    def checked(cls, max_gap: object, min_ratio: object, intersections: bool = False) -> "Bound | None":
        """The bound that a user's arguments ask for, if any."""
        gap = _number(max_gap)
        ratio = _number(min_ratio)
        if gap is not None and not 0 <= gap < 1:
            raise InputError(f"max_gap (--max-gap) must be from 0 to under 1, not {max_gap!r}. Two points are 0.02.")
        if ratio is not None and not 0 < ratio <= 1:
            raise InputError(f"min_ratio (--min-ratio) must be over 0 and up to 1, not {min_ratio!r}. 80% is 0.8.")
        if gap is not None or ratio is not None:
            return cls(gap, ratio)
        if intersections:
            raise InputError("intersections (--intersections) needs a bound. Add max_gap or min_ratio.")
        return None

    @property
    def largest_gap(self) -> float:
        """That it allows, whether or not it sets one."""
        return 1.0 if self.max_gap is None else self.max_gap

    @property
    def smallest_ratio(self) -> float:
        return self.min_ratio or 0.0

    def limits(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest share of a cluster that groups with these overall shares may have."""
        return np.maximum(shares - self.largest_gap, self.smallest_ratio * shares), shares + self.largest_gap

    def __str__(self) -> str:
        return " and ".join(f"{name}={value:g}" for name, value in vars(self).items() if value is not None)


@dataclass(frozen=True)
class Attribute:
    """A sensitive attribute or other confounder, as each row's position in `groups`."""

    name: str
    groups: list[str]
    codes: np.ndarray  # -1 is unknown
    weights: np.ndarray | None = None  # of the rows
    repeats: np.ndarray | None = None  # the rows that each entry stands for, in an audit of data in parts
    pool: str | None = None  # the group that stands for several small ones

    @classmethod
    def all_of(
        cls,
        columns: Mapping[str, pd.Categorical],
        *,
        intersections: bool,
        weights: np.ndarray | None = None,
        pool_under: int | None = None,
        repeats: np.ndarray | None = None,
    ) -> list["Attribute"]:
        """One for each column and, if asked, a last one whose groups are the combinations of theirs.

        `pool_under` is for those combinations. A row of no weight counts as one of unknown group.
        """
        attributes = [cls._of(name, column, weights, pool_under is not None) for name, column in columns.items()]
        if intersections and len(attributes) > 1:
            combinations = _intersection(attributes)
            combined = pooled(combinations, pool_under, repeats)
            attributes.append(cls._of(" & ".join(columns), combined, weights, combined is not combinations))
        return [replace(attribute, repeats=repeats) for attribute in attributes]

    @classmethod
    def _of(cls, name: str, column: pd.Categorical, weights: np.ndarray | None, may_be_pooled: bool) -> "Attribute":
        if weights is not None:
            column = pd.Categorical.from_codes(np.where(weights > 0, column.codes, -1), column.categories)
        used = column.remove_unused_categories()
        groups = list(used.categories)
        has_a_pool = may_be_pooled and bool(groups) and groups[-1].startswith(POOL)
        return cls(name, groups, used.codes.astype(np.intp), weights, pool=groups[-1] if has_a_pool else None)

    def __getitem__(self, rows: np.ndarray) -> "Attribute":
        weights = None if self.weights is None else self.weights[rows]
        repeats = None if self.repeats is None else self.repeats[rows]
        return replace(self, codes=self.codes[rows], weights=weights, repeats=repeats)

    def sample(self, rows: np.ndarray) -> "Attribute":
        """These rows in the groups that all rows gave them, without absent groups, and with a mean weight of 1."""
        own = self[rows]
        weights = None if own.weights is None else own.weights / own.weights.mean()
        return self._of(self.name, pd.Categorical.from_codes(own.codes, self.groups), weights, self.pool is not None)

    @property
    def shares(self) -> np.ndarray:
        """Each group's share of the rows whose group is known."""
        sizes = counted_by(self.codes + 1, len(self.groups) + 1, self.weights, self.repeats)[1:]
        return sizes / sizes.sum()

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """The rows in each cluster and group, or their weight. Unknown values are not counted."""
        width = len(self.groups) + 1  # the first column takes the unknown values
        cells = counted_by(labels * width + self.codes + 1, (labels.max() + 1) * width, self.weights, self.repeats)
        return cells.reshape(-1, width)[:, 1:]

    def rows(self, labels: np.ndarray) -> np.ndarray:
        """The same without weights."""
        return replace(self, weights=None).counts(labels)

    def effective_sizes(self, labels: np.ndarray) -> np.ndarray:
        """Of each cluster's rows of known group: the number of equal rows that would be as precise."""
        sizes = self.counts(labels).sum(1)
        if self.weights is None:
            return sizes
        squares = replace(self, weights=self.weights**2).counts(labels).sum(1)
        return sizes**2 / np.where(squares > 0, squares, 1)

    def effective_counts(self, labels: np.ndarray) -> np.ndarray:
        """For tests: whole numbers in the weighted proportions, which sum to about the effective size."""
        counts = self.counts(labels)
        if self.weights is None or not counts.any():
            return counts.astype(int)
        known = self.codes >= 0
        size = effective_size(self.weights[known], self[known].repeats)
        return np.round(counts / counts.sum() * size).astype(int)


@dataclass(frozen=True)
class Composition:
    """The groups' shares of each cluster, against their shares of all rows. Every gap and ratio is measured here.

    The tables are clusters × groups, and hold NaN for a cluster without a row of known group.
    """

    overall: np.ndarray  # P(g)
    shares: np.ndarray  # P(g | k)
    gaps: np.ndarray  # |P(g | k) − P(g)|
    ratios: np.ndarray  # P(g | k) / P(g)

    @classmethod
    def of(cls, counts: np.ndarray) -> "Composition":
        with np.errstate(invalid="ignore"):  # 0 / 0
            overall = counts.sum(0) / counts.sum()
            shares = counts / counts.sum(1, keepdims=True)
            return cls(overall, shares, np.abs(shares - overall), shares / overall)

    @property
    def max_gap(self) -> float:
        return float(np.nanmax(self.gaps, initial=0.0))

    @property
    def min_ratio(self) -> float:
        return float(np.nanmin(self.ratios, initial=1.0))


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
        counts = attribute.counts(labels)
        sizes = counts.sum(1)
        found = Composition.of(counts)
        low, high = bound.limits(found.overall)
        excess = np.maximum(low - found.shares, found.shares - high)
        excess[sizes == 0] = -np.inf
        cluster, group = np.unravel_index(excess.argmax(), excess.shape)
        description = (
            f"{counts[cluster, group]:,.0f} of its {sizes[cluster]:,.0f} rows ({found.shares[cluster, group]:.2%}) in "
            f"the group {attribute.groups[group]!r} of {attribute.name!r}, against {found.overall[group]:.2%} overall"
        )
        breaches.append(Breach(float(excess.max()), int(cluster), description))
    return max(breaches, key=lambda breach: breach.excess)


def is_met(labels: np.ndarray, attributes: list[Attribute], bound: Bound, n_clusters: int) -> bool:
    """By counting: every cluster has rows of known group, and none breaks the bound."""
    is_counted = all(attribute.counts(labels).any(1).sum() == n_clusters for attribute in attributes)
    return is_counted and not worst_breach(labels, attributes, bound).is_real


def achieved(labels: np.ndarray, attributes: list[Attribute]) -> tuple[float, float]:
    """The largest gap and the smallest ratio of these labels."""
    compositions = [Composition.of(attribute.counts(labels)) for attribute in attributes]
    gap = max((each.max_gap for each in compositions), default=0.0)
    ratio = min((each.min_ratio for each in compositions), default=1.0)
    return gap, ratio


def attributes_of(
    covariates: Covariates, intersections: bool, pool_under: int | None, is_inside: np.ndarray | None = None
) -> list[Attribute]:
    """Groups are pooled and cut on all the rows, as in the audit. Those not inside are then of unknown group."""
    columns = covariates.groups(pool_under)
    if is_inside is not None:
        columns = {
            name: pd.Categorical.from_codes(np.where(is_inside, column.codes, -1), column.categories)
            for name, column in columns.items()
        }
    return Attribute.all_of(columns, intersections=intersections, weights=covariates.weights, pool_under=pool_under)


def check_attributes(attributes: list[Attribute], confounder: Confounder, bound: Bound) -> None:
    """Refuse a bound with nothing to balance. Tell the user of bins, and of groups that the bound does not protect."""
    if not confounder.variables:
        raise InputError(f"{bound} needs groups to balance. Pass confounder= (--sensitive in the command).")
    for attribute, is_continuous in zip(attributes, confounder.is_continuous, strict=False):
        if is_continuous:
            notice(f"For the bound, {attribute.name!r} is cut at its quartiles: {listing(attribute.groups)}.")
    for attribute in attributes:
        if not attribute.groups:
            raise InputError(f"No row with a known {attribute.name!r} has any weight, so there is nothing to balance.")
        if len(attribute.groups) == 1:
            warn(
                f"All these rows are in one group of {attribute.name!r}, so any labels meet the bound for it.",
                BalanceWarning,
            )
        low, _ = bound.limits(attribute.shares)
        if small := [group for group, share in zip(attribute.groups, low, strict=True) if share <= 0]:
            warn(
                f"In {attribute.name!r}, {listing(small)} hold no more of the rows than {bound}, so a cluster may "
                "lack them altogether. Add min_ratio (--min-ratio 0.8) to protect small groups.",
                BalanceWarning,
            )


def _intersection(attributes: list[Attribute]) -> pd.Categorical:
    names = [attribute.name for attribute in attributes]
    table = np.column_stack([attribute.codes for attribute in attributes])
    known = (table >= 0).all(1)
    if not known.any():
        raise InputError(f"No row has all of {listing(names)}, so they have no intersections to bound.")
    codes = np.full(len(table), -1)
    codes[known], combinations = _distinct_rows(table[known])
    groups = [
        " & ".join(attribute.groups[code] for attribute, code in zip(attributes, combination, strict=True))
        for combination in combinations
    ]
    return pd.Categorical.from_codes(codes, distinct_names(groups))


def wilson_interval(hits: np.ndarray, trials: np.ndarray, z: float = _Z_95) -> tuple[np.ndarray, np.ndarray]:
    """The interval of a share (Wilson 1927), at 95% unless `z` is another. With no trials it runs from 0 to 1."""
    middle = (hits + z**2 / 2) / (trials + z**2)
    reach = z / (trials + z**2) * np.sqrt((hits * (trials - hits)).clip(min=0) / trials.clip(min=1) + z**2 / 4)
    return (middle - reach).clip(min=0), (middle + reach).clip(max=1)


def stratify(attributes: list[Attribute]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stratum, and each stratum's group in every attribute. A stratum is a combination of groups."""
    return _distinct_rows(np.column_stack([attribute.codes for attribute in attributes]))


def _distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number among the distinct rows of a table of codes, and those rows."""
    numbers = np.zeros(len(table), np.intp)
    for column in table.T:
        n_codes = column.max() + 2  # from -1 up
        numbers, _ = pd.factorize(numbers * n_codes + column + 1)
    distinct = np.empty((numbers.max() + 1, table.shape[1]), table.dtype)
    distinct[numbers] = table
    return numbers, distinct


def _number(value: object) -> float | None:
    """NaN for what is not a number, which then fails every check of range."""
    if value is None:
        return None
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
