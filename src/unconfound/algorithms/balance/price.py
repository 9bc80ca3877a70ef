"""What meeting a bound cost."""

from dataclasses import dataclass

import numpy as np

from unconfound.algorithms.balance.assignment import balanced_labels
from unconfound.algorithms.balance.bounds import Attribute, Bound, achieved
from unconfound.data.matrices import pieces
from unconfound.errors import counted, notice

_LEAST_INERTIA = 1e-12  # every row may lie on its centroid


@dataclass(frozen=True)
class Price:
    """The figures "before" are of the blind labels: those that `predict(X)` gives without seeing any group.

    Gaps and ratios are the worst over all attributes.
    """

    moved: np.ndarray  # whether each row left its blind cluster
    sizes_before: np.ndarray
    sizes_after: np.ndarray
    gap_before: float
    gap_after: float
    ratio_before: float
    ratio_after: float
    added_distance: float  # the relative rise in the rows' mean squared distance to their centroids

    @classmethod
    def of(
        cls, blind: np.ndarray, labels: np.ndarray, attributes: list[Attribute], rows: np.ndarray, centres: np.ndarray
    ) -> "Price":
        gap_before, ratio_before = achieved(blind, attributes)
        gap_after, ratio_after = achieved(labels, attributes)
        before = _inertia(rows, centres, blind)
        after = _inertia(rows, centres, labels)
        return cls(
            moved=blind != labels,
            sizes_before=np.bincount(blind, minlength=len(centres)),
            sizes_after=np.bincount(labels, minlength=len(centres)),
            gap_before=gap_before,
            gap_after=gap_after,
            ratio_before=ratio_before,
            ratio_after=ratio_after,
            added_distance=float((after - before) / max(before, _LEAST_INERTIA)),
        )

    def __str__(self) -> str:
        return (
            f"Rows moved: {self.moved.sum():,} of {len(self.moved):,} ({self.moved.mean():.1%})\n"
            f"Largest gap: {self.gap_before:.4f} blind, {self.gap_after:.4f} now\n"
            f"Smallest ratio: {self.ratio_before:.3f} blind, {self.ratio_after:.3f} now\n"
            f"Sizes: {self.sizes_before.tolist()} blind, {self.sizes_after.tolist()} now\n"
            f"Added distance: {self.added_distance:+.1%} in mean squared distance to the centroid"
        )


def rebalanced(
    costs: np.ndarray,
    attributes: list[Attribute],
    bound: Bound | None,
    rows: np.ndarray,
    centres: np.ndarray,
    least_size: int = 1,
) -> tuple[np.ndarray, Price]:
    """With no bound, the attributes are only measured."""
    demands = " and ".join([str(bound)] * (bound is not None) + [f"a least size of {least_size:,}"] * (least_size > 1))
    notice(f"Solving {demands}. With many clusters or groups, this takes some seconds.")
    one_group = [Attribute("rows", ["all"], np.zeros(len(costs), np.intp))]
    labels = balanced_labels(costs, one_group if bound is None else attributes, bound or Bound(), least_size)
    price = Price.of(costs.argmin(1), labels, attributes or one_group, rows, centres)
    notice(f"Met {demands} by moving {counted(price.moved.sum(), 'row')}.")
    return labels, price


def _inertia(rows: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> float:
    return sum(((rows[run] - centres[labels[run]]) ** 2).sum() for run in pieces(*rows.shape))
