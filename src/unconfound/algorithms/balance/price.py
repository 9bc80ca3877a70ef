"""What meeting a bound cost, and who bore it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from unconfound.algorithms.balance.assignment import balanced_labels
from unconfound.algorithms.balance.bounds import Attribute, Bound, Composition, achieved, wilson_interval
from unconfound.algorithms.balance.meaning import with_meaning
from unconfound.data.matrices import chunks
from unconfound.errors import counted
from unconfound.findings import notice

_LEAST_INERTIA = 1e-12  # every row may lie on its centroid
_MISS = 0.05  # the chance that an interval misses
_MOST_TOLD = 6  # groups, and kinds of move


@dataclass(frozen=True)
class Burden:
    """The moves that one group bears."""

    attribute: str
    group: str
    rows: int
    moved: int
    share: float  # of the group that was moved, by weight if there are weights


@dataclass(frozen=True)
class MeasuredGap:
    """The largest gap and smallest ratio in a sample, with 95% intervals for those of the population."""

    rows: int
    gap: float
    gap_low: float
    gap_high: float
    ratio: float
    ratio_low: float
    ratio_high: float

    @classmethod
    def of(cls, labels: np.ndarray, attributes: list[Attribute]) -> "MeasuredGap":
        """From Wilson intervals that hold for all clusters and groups at once, by Bonferroni's correction."""
        # Of two groups, each one's share gives the other's.
        n_shares = (labels.max() + 1) * sum(len(each.groups) - (len(each.groups) == 2) for each in attributes)
        z = -ndtri(_MISS / 2 / n_shares)
        gaps = []
        ratios = []
        for attribute in attributes:
            found = Composition.of(attribute.counts(labels))
            sizes = attribute.effective_sizes(labels)[:, None]
            is_seen = (sizes > 0) & (found.overall > 0)
            low, high = wilson_interval(np.nan_to_num(found.shares) * sizes, sizes, z)
            low, high, overall = (np.broadcast_to(each, is_seen.shape)[is_seen] for each in (low, high, found.overall))
            gaps.append([np.maximum(low - overall, overall - high), np.maximum(high - overall, overall - low)])
            ratios.append([low / overall, high / overall])
        gap, ratio = achieved(labels, attributes)
        gap_low, gap_high = np.hstack(gaps).max(1, initial=0).tolist()
        ratio_low, ratio_high = np.hstack(ratios).min(1, initial=1).tolist()
        return cls(len(labels), gap, gap_low, gap_high, ratio, ratio_low, ratio_high)

    def __str__(self) -> str:
        return (
            f"a largest gap of {self.gap:.3f} (95% interval {self.gap_low:.3f} to {self.gap_high:.3f}) and a smallest "
            f"ratio of {self.ratio:.2f} ({self.ratio_low:.2f} to {self.ratio_high:.2f}) on {counted(self.rows, 'row')}"
        )


@dataclass(frozen=True)
class Price:
    """The figures "before" are of the labels that the method itself gives, from the features alone.

    Gaps and ratios are the worst over all attributes.
    """

    moved: np.ndarray  # whether each row left that cluster
    sizes_before: np.ndarray
    sizes_after: np.ndarray
    gap_before: float
    gap_after: float
    ratio_before: float
    ratio_after: float
    added_distance: float  # the relative rise in the rows' mean squared distance to their centroids
    flows: np.ndarray | None = None  # the rows that were moved: from × to
    burdens: list[Burden] = field(default_factory=list)
    held_out: MeasuredGap | None = None  # of a rule that sees no group, on rows that it was not fitted on
    stand_ins: list[str] = field(default_factory=list)  # the columns from which such a rule guesses the groups

    @classmethod
    def of(
        cls,
        blind: np.ndarray,
        labels: np.ndarray,
        attributes: list[Attribute],
        embedding: np.ndarray,
        centres: np.ndarray,
    ) -> "Price":
        n_clusters = len(centres)
        moved = blind != labels
        gap_before, ratio_before = achieved(blind, attributes)
        gap_after, ratio_after = achieved(labels, attributes)
        before = _inertia(embedding, centres, blind, attributes[0].weights)
        after = _inertia(embedding, centres, labels, attributes[0].weights)
        flows = np.bincount(blind[moved] * n_clusters + labels[moved], minlength=n_clusters**2)
        return cls(
            moved=moved,
            sizes_before=np.bincount(blind, minlength=n_clusters),
            sizes_after=np.bincount(labels, minlength=n_clusters),
            gap_before=gap_before,
            gap_after=gap_after,
            ratio_before=ratio_before,
            ratio_after=ratio_after,
            added_distance=float((after - before) / max(before, _LEAST_INERTIA)),
            flows=flows.reshape(n_clusters, n_clusters).astype(np.int32),
            burdens=[burden for attribute in attributes for burden in _burdens(moved, attribute)],
        )

    @property
    def has_weighted_shares(self) -> bool:
        """Whether the burdens' shares differ from those of their rows."""
        return any(not np.isclose(each.share * each.rows, each.moved) for each in self.burdens)

    def largest_flows(self, most: int) -> list[tuple[int, int, int]]:
        """From, to, and the number of rows."""
        flows = np.zeros((0, 0)) if self.flows is None else self.flows
        found = [(int(source), int(target), int(flows[source, target])) for source, target in np.argwhere(flows)]
        return sorted(found, key=lambda flow: -flow[2])[:most]

    def __str__(self) -> str:
        before = "before" if self.held_out is None else "without the rule"
        lines = [
            f"Rows moved: {self.moved.sum():,} of {len(self.moved):,} ({self.moved.mean():.1%})",
            f"Largest gap: {self.gap_before:.4f} {before}, {self.gap_after:.4f} now",
            f"Smallest ratio: {self.ratio_before:.3f} {before}, {self.ratio_after:.3f} now",
            f"Sizes: {self.sizes_before.tolist()} {before}, {self.sizes_after.tolist()} now",
            f"Added distance: {self.added_distance:+.1%} in mean squared distance to the centroid",
        ]
        if flows := self.largest_flows(_MOST_TOLD):
            lines.append(
                "Commonest moves: " + ", ".join(f"{rows:,} from {one} to {other}" for one, other, rows in flows)
            )
        if flows and len(self.burdens) > 1:
            heaviest = sorted(self.burdens, key=lambda each: -each.share)[:_MOST_TOLD]
            shares = ", ".join(f"{each.share:.1%} of {each.group!r}" for each in heaviest)
            lines.append(f"Moved of each group{', by weight' if self.has_weighted_shares else ''}: {shares}")
        return "\n".join(lines)


def rebalanced(
    costs: np.ndarray,
    attributes: list[Attribute],
    bound: Bound | None,
    embedding: np.ndarray,
    centres: np.ndarray,
    least_size: int = 1,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, Price]:
    """With no bound, the attributes are only measured. Any weights have a mean of 1."""
    size = f"a least size of {least_size:,}" if weights is None else f"a least share of {least_size / len(costs):.1%}"
    demands = " and ".join([str(bound)] * (bound is not None) + [size] * (least_size > 1))
    notice(f"Solving {demands}. With many clusters or groups, this takes some seconds.")
    one_group = [Attribute("rows", ["all"], np.zeros(len(costs), np.intp), weights)]
    bounded = one_group if bound is None else attributes
    labels = balanced_labels(with_meaning(costs, embedding), bounded, bound or Bound(), least_size)
    price = Price.of(costs.argmin(1), labels, attributes or one_group, embedding, centres)
    notice(f"Met {demands} by moving {counted(price.moved.sum(), 'row')}.")
    return labels, price


def _burdens(moved: np.ndarray, attribute: Attribute) -> list[Burden]:
    is_moved = moved.astype(np.intp)
    rows = attribute.rows(is_moved)
    weights = attribute.counts(is_moved)
    return [
        Burden(attribute.name, group, int(own.sum()), int(own[1:].sum()), float(weight[1:].sum() / weight.sum()))
        for group, own, weight in zip(attribute.groups, rows.T, weights.T, strict=True)
    ]


def _inertia(embedding: np.ndarray, centres: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    distances = np.concatenate(
        [((embedding[run] - centres[labels[run]]) ** 2).sum(1) for run in chunks(*embedding.shape)]
    )
    return float(np.average(distances, weights=weights))
