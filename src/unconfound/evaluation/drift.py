"""How new rows differ from those that a model was fitted on, and whether to fit again."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import achieved, attributes_of
from unconfound.algorithms.balance.price import Price
from unconfound.data.confounder import UNNAMED, Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.sample_weights import counted_by, effective_size
from unconfound.evaluation.shifts import FEWEST_TO_COMPARE, beyond_chance, shifts
from unconfound.findings import warnings_among, withheld
from unconfound.model.baseline import MOST_ROWS, summaries
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded, label
from unconfound.streaming.tally import Tally

_NOTABLE_CHANGE = 0.05  # in a cluster's share
_UPHEAVAL = 2  # a cluster that grows or shrinks by this factor is no longer the one that a fit would find

Advice = Literal["mend", "refit", "check", "keep", "too few", "partial", "quiet"]


@dataclass(frozen=True)
class Balance:
    """Of one attribute among the new rows."""

    name: str
    groups: list[str]
    is_continuous: bool
    gap: float


@dataclass(frozen=True)
class Drift:
    model: Fitted
    n_rows: int
    n_examined: int  # for the shifts
    is_adapted: bool
    has_weights: bool  # the new rows; they count in the comparison only if the fit had some too
    clusters: pd.DataFrame  # by name: the shares before any bound, and how they have changed
    n_novel: int | None
    are_many_novel: bool
    shifts: pd.DataFrame | None  # None if the model has no baseline
    remarks: list[str]  # of the encoding, such as categories that it never saw
    balances: list[Balance]
    price: Price | None

    @classmethod
    def of(
        cls, fitted: Fitted, rows: Tally, price: Price | None, sample: Dataset, covariates: Covariates, *, adapted: bool
    ) -> "Drift":
        """Compare new rows with those of the fit. Shares are of all the `rows`, and shifts of the `sample`."""
        with withheld() as findings:
            encoded = Encoded.of(fitted, sample)
        n_rows = int(rows.repeats.sum())
        n_novel, are_many_novel = None, False
        if "is_novel" in rows.columns:
            n_novel = int(rows.repeats[rows.columns["is_novel"].to_numpy()].sum())
            are_many_novel = fitted.novelty.scorer.are_many(n_novel, n_rows)
        is_weighted = fitted.weighting is not None and covariates.weights is not None
        confounder = _named_as_fitted(covariates.confounder, fitted)
        as_at_the_fit = rows
        has_every_group = set(fitted.groups) <= {variable.name for variable in confounder.variables}
        if fitted.method.labels_use_groups and has_every_group and not adapted:  # even if these labels are blind
            found = label(fitted, encoded, replace(covariates, confounder=confounder))
            as_at_the_fit = Tally.by_row({"cluster": found.labels, "leaf": found.leaves}, covariates)
        moved = None
        if (baseline := fitted.weighted_baseline if is_weighted else fitted.baseline) is not None:
            now = summaries(sample, fitted.encoding, confounder, covariates.relative_weights() if is_weighted else None)
            moved = shifts(baseline.table(), now)
        return cls(
            model=fitted,
            n_rows=n_rows,
            n_examined=min(n_rows, MOST_ROWS),
            is_adapted=adapted,
            has_weights=covariates.weights is not None,
            clusters=_clusters(fitted, as_at_the_fit, is_weighted),
            n_novel=n_novel,
            are_many_novel=are_many_novel,
            shifts=moved,
            remarks=warnings_among(findings),
            balances=_balances(fitted, rows),
            price=price,
        )

    @property
    def advice(self) -> Advice:
        """What to do. A fault in the data comes first, since it can cause any of the other changes."""
        if self.shifts is not None and self.shifts["is_fault"].any():
            return "mend"
        if self.are_many_novel or self.clusters["is_upheaval"].any():
            return "refit"
        if self.remarks:
            return "check"
        if self.clusters["has_changed"].any() or (self.shifts is not None and len(self.shifts)):
            return "keep"
        if min(self.n_rows, self.model.n_rows) < FEWEST_TO_COMPARE:
            return "too few"
        return "partial" if self.shifts is None else "quiet"


def _named_as_fitted(confounder: Confounder, fitted: Fitted) -> Confounder:
    """An only confounder that had no name at the fit is the only one that is given now."""
    if list(fitted.groups) == [UNNAMED] and len(confounder.variables) == 1:
        return replace(confounder, variables=[replace(confounder.variables[0], name=UNNAMED)])
    return confounder


def _clusters(fitted: Fitted, rows: Tally, is_weighted: bool) -> pd.DataFrame:
    """Compare the clusters' shares before any bound, and last the share of the rows that have no cluster."""
    is_inside = rows.columns["cluster"].to_numpy() != OUTLIER
    inside = rows.covariates[is_inside]
    weights = inside.weights if is_weighted else None
    blind = fitted.tree.clusters()[rows.columns["leaf"].to_numpy()[is_inside]]
    now = counted_by(blind, fitted.n_clusters, weights, inside.repeats)
    n_now = now.sum() if weights is None else effective_size(weights, inside.repeats)
    before, n_before = _sizes_at_the_fit(fitted, is_weighted)

    n_all = np.array([fitted.n_rows, rows.repeats.sum()])
    outside = np.array([fitted.sizes[0], rows.repeats[~is_inside].sum()]) / n_all
    shares = np.column_stack([[sizes / (sizes.sum() or 1) for sizes in (before, now)], outside])
    counts = np.column_stack([np.outer([n_before, n_now], np.ones(fitted.n_clusters)), n_all])
    changes = shares[1] - shares[0]
    is_real = beyond_chance(changes, shares * (1 - shares), counts)
    is_notable = np.abs(changes) >= _NOTABLE_CHANGE
    is_multiplied = shares.max(0) >= _UPHEAVAL * shares.min(0)
    is_multiplied[-1] &= changes[-1] >= _NOTABLE_CHANGE  # a few more rows without a cluster upset none
    columns = {
        "cluster": [*range(fitted.n_clusters), OUTLIER],
        "before": shares[0],
        "now": shares[1],
        "has_changed": is_real & (is_notable | is_multiplied),
        "is_upheaval": is_real & is_multiplied,
    }
    table = pd.DataFrame(columns, [*fitted.names, "no cluster"])
    return table if outside.any() else table.iloc[:-1]


def _sizes_at_the_fit(fitted: Fitted, is_weighted: bool) -> tuple[np.ndarray, float]:
    """Give each cluster's rows or weight before any bound, and the effective number of rows in all."""
    n_inside = float(fitted.sizes[1:].sum())
    of_leaves = fitted.tree.clusters()
    if is_weighted and (weighting := fitted.weighting) is not None:
        return np.bincount(of_leaves, weighting.of_leaves, fitted.n_clusters), weighting.effective_rows or n_inside
    if fitted.leaves is not None:
        return counted_by(of_leaves[fitted.leaves[fitted.labels != OUTLIER]], fitted.n_clusters), n_inside
    return fitted.sizes[1:] if fitted.price is None else fitted.price.sizes_before, n_inside


def _balances(fitted: Fitted, rows: Tally) -> list[Balance]:
    labels = rows.columns["cluster"].to_numpy()
    is_inside = labels != OUTLIER
    covariates = rows.covariates[is_inside].without_absent_groups()
    attributes = attributes_of(covariates, False, fitted.settings["pool_under"])
    counted = [replace(attribute, repeats=covariates.repeats) for attribute in attributes]
    return [
        Balance(each.name, each.groups, bool(is_continuous), achieved(labels[is_inside], [each])[0])
        for each, is_continuous in zip(counted, covariates.confounder.is_continuous, strict=True)
        if each.groups
    ]
