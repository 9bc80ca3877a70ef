"""All that the shareable page holds. Its template is given nothing else, and each figure is a `RoundedTable`'s."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.matrices import dense
from unconfound.encoding.readable import Features
from unconfound.errors import listing
from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.evaluation.shares import FEW_GROUPS, natural_order
from unconfound.evaluation.verdict import ADVICE, in_brief
from unconfound.model.fitted import Fitted
from unconfound.report.disclosure import RoundedTable, in_tens

_TRAITS = 8  # as many as fit a cluster's card
_SETTINGS = ("n_clusters", "max_gap", "min_ratio", "intersections", "blind", "min_size", "pool_under", "random_state")
# These kinds of flag may tell a tiny cluster's mix, or rest on a few rows.
_PRIVATE = ("lonely-cluster", "unmeasured", "too-few-rows", "one-column", "poor-cells")


@dataclass(frozen=True)
class SharedTrait:
    name: str
    share: float  # of the cluster's rows that have it
    overall: float


@dataclass(frozen=True)
class SharedCluster:
    id: str
    name: str
    rows: int
    share: float
    traits: list[SharedTrait]


@dataclass(frozen=True)
class SharedMix:
    """One confounder's table, with a line for each cluster that is shown."""

    name: str
    is_continuous: bool
    groups: list[str]
    table: RoundedTable
    overall: np.ndarray


@dataclass(frozen=True)
class Shareable:
    headline: str
    is_clean: bool
    is_sensitive: bool
    is_reviewed: bool
    bound: str | None  # if it is met
    rows: int
    moved: int | None
    is_weighted: bool
    clusters: list[SharedCluster]
    mixes: list[SharedMix]
    settings: dict[str, Any]
    checksums: list[str]
    versions: dict[str, str]

    @classmethod
    def of(cls, assessment: Assessment) -> "Shareable":
        """Take from an audit what may be sent outside. Clusters of under ten rows are left out."""
        clustering, origin, flags = assessment.clustering, assessment.origin, assessment.verdict.flags
        model = origin.model
        # One line, which has the clusters as its groups.
        one_line = np.zeros_like(clustering.labels)
        sizes = RoundedTable.of(one_line, clustering.labels, 1, clustering.weights, clustering.repeats)
        shown, shares = sizes.groups, sizes.shares[0, :-1]
        labels = pd.Index(shown).get_indexer(clustering.labels)
        ids = [clustering.names[cluster] for cluster in shown]
        names = {} if model is None else {str(cluster): name for cluster, name in shareable_names(model).items()}
        traits = _traits(assessment.sample, clustering, labels, shown, shares)
        is_met = origin.bound is not None and all(flag.kind != "broken-bound" for flag in flags)
        run = origin.record()["run"]
        settings = {"method": run["method"]} | {name: (run["settings"] or {}).get(name) for name in _SETTINGS}
        return cls(
            headline=_headline(assessment),
            is_clean=assessment.verdict.advice == "use",
            is_sensitive=assessment.sensitive,
            is_reviewed=origin.review is not None,
            bound=str(origin.bound) if is_met and clustering.groups else None,
            rows=int(in_tens(np.array(clustering.n_rows))),
            moved=None if model is None or model.price is None else int(in_tens(model.price.moved.sum())),
            is_weighted=clustering.weights is not None,
            clusters=[
                SharedCluster(own, names.get(own, ""), int(rows), float(share), found)
                for own, rows, share, found in zip(ids, sizes.rows[0, :-1], shares, traits, strict=True)
            ],
            mixes=list(_mixes(clustering, labels, shares)),
            settings={name: value for name, value in settings.items() if value is not None},
            checksums=list(run["checksums"].values()),
            versions=run["versions"],
        )


def shareable_names(model: Fitted) -> dict[int, str]:
    """The names that the user gave to this model. Its own, and an earlier model's, may rest on under ten rows."""
    inherited = [] if model.changes is None else model.changes.names
    return {cluster: name for cluster, name in model.given_names().items() if name not in inherited}


def _headline(assessment: Assessment) -> str:
    """Give the verdict with no figure, since its largest gap may be that of a few rows."""
    names, verdict = list(assessment.clustering.groups), assessment.verdict
    why = in_brief([flag for flag in verdict.flags if flag.kind not in _PRIVATE])
    if verdict.advice != "use":
        why = why or "the audit leaves doubts, which the full report tells"
    elif any(flag.kind == "no-clear-clusters" for flag in verdict.flags):
        why = f"the audit finds no fault, but {why}"
    elif names and not why:
        each = f"{'each of ' * (len(names) > 1)}{listing(names)}"
        why = f"no segment strays far from the mix of {each}" if assessment.sensitive else f"little is left of {each}"
    return f"{ADVICE[verdict.advice]}: {why or 'the audit finds no fault'}."


def _mixes(clustering: Clustering, labels: np.ndarray, shares: np.ndarray) -> Iterator[SharedMix]:
    columns = zip(clustering.covariates.groups().items(), clustering.confounder.is_continuous, strict=True)
    for (name, column), is_continuous in columns:
        groups = list(column.categories)
        if is_continuous:  # the ends of a range are the values of single rows
            groups = [f"Range {number}" for number in range(1, len(groups) + 1)]
        order = natural_order(groups)
        codes = pd.Index(order).get_indexer(column.codes)
        table = RoundedTable.of(
            labels, codes, len(shares), clustering.weights, clustering.repeats, most_groups=FEW_GROUPS
        )
        shown = [groups[group] for group in order[table.groups]]
        yield SharedMix(name, bool(is_continuous), shown, table, table.overall(shares))


def _traits(
    sample: Sample | None, clustering: Clustering, labels: np.ndarray, shown: np.ndarray, shares: np.ndarray
) -> list[list[SharedTrait]]:
    """For each cluster that is shown, those of its traits that ten of its sampled rows have."""
    found: list[list[SharedTrait]] = [[] for _ in shown]
    if sample is None:
        return found
    weights = None if clustering.weights is None else clustering.weights[sample.rows]
    for line, cluster in enumerate(shown):
        for trait in sample.traits[sample.traits["cluster"] == cluster].head(_TRAITS).itertuples():
            feature = sample.readable.features[trait.block].only(np.array([trait.position]))
            name, lacks_it = _as_yes_or_no(feature, is_up=trait.effect > 0)
            table = RoundedTable.of(labels[sample.rows], lacks_it, len(shown), weights)
            if 0 in table.groups and table.rows[line, 0]:
                found[line].append(SharedTrait(name, table.shares[line, 0], table.overall(shares)[0]))
    return found


def _as_yes_or_no(feature: Features, *, is_up: bool) -> tuple[str, np.ndarray]:
    """A trait's name, and for each row 0 if it has it, 1 if not and -1 if unknown. A mean could be one far row's."""
    (name,) = feature.names
    values = pd.Series(dense(feature.with_gaps().values)[:, 0], dtype=float)
    if feature.kind in ("number", "date"):
        middle = values.median()
        is_high = values > middle if middle < values.max() else values == middle
        words = ("low", "high") if feature.kind == "number" else ("early", "late")
        name, has_it = f"{words[int(is_up)]} {name}", is_high == is_up
    else:
        name, has_it = f"“{name}”" if feature.kind == "word" else name, values > 0
    return name, np.where(values.isna(), -1, ~has_it)
