"""The rule of the shareable page: rows are counted in whole tens, and every figure is worked out from such counts.

What is left over a ten is dropped before any share or margin is taken. So a cell of under ten rows is not told from an
empty one, and the difference of any two counts is again a number of tens.
"""

from dataclasses import dataclass

import numpy as np

from unconfound.data.sample_weights import counted_by

FEWEST_TO_SHARE = 10  # rows; the usual least cell of published health and census tables


def in_tens(rows: np.ndarray) -> np.ndarray:
    """Round counts down to whole tens."""
    return (rows // FEWEST_TO_SHARE * FEWEST_TO_SHARE).astype(int)


@dataclass(frozen=True)
class RoundedTable:
    """Clusters × groups, with a last column for the rows of each cluster that are in no cell of their own."""

    groups: np.ndarray  # the codes of those that have a column
    rows: np.ndarray
    shares: np.ndarray  # of each line, by weight; NaN where there are under ten rows

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        codes: np.ndarray,
        n_clusters: int,
        weights: np.ndarray | None = None,
        repeats: np.ndarray | None = None,
        *,
        most_groups: int | None = None,
    ) -> "RoundedTable":
        """Count rows by label and code. Those with a -1 or with no weight are in no cell."""
        width = codes.max(initial=0) + 1
        is_counted = (labels >= 0) & (codes >= 0) & (True if weights is None else weights > 0)
        cells = np.where(is_counted, labels.astype(np.intp) * width + codes + 1, 0)
        rows, masses = (
            counted_by(cells, n_clusters * width + 1, each, repeats)[1:].reshape(n_clusters, width)
            for each in (None, weights)
        )
        totals = in_tens(rows).sum(0)
        largest = np.argsort(-totals, kind="stable")[:most_groups]
        groups = np.sort(largest[totals[largest] > 0])
        is_own = (rows >= FEWEST_TO_SHARE) & np.isin(np.arange(width), groups)
        rows, masses = (
            np.column_stack([(table * is_own)[:, groups], (table * ~is_own).sum(1)]) for table in (rows, masses)
        )
        # A cell weighs as its whole tens would at its mean weight, so a small one adds nothing to any total.
        amounts = in_tens(rows) * masses / rows.clip(min=1)
        shares = np.divide(amounts, amounts.sum(1, keepdims=True), np.full(rows.shape, np.nan), where=amounts > 0)
        return cls(groups, in_tens(rows), shares)

    def overall(self, cluster_shares: np.ndarray) -> np.ndarray:
        """Each column's share of all clusters. It comes from the shown shares alone, and so adds nothing to them."""
        sums = cluster_shares @ np.nan_to_num(self.shares)
        return np.divide(sums, sums.sum(), np.full(len(sums), np.nan), where=sums > 0)
