"""How much each column of the data drives the clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.encoding.readable import Features
from unconfound.encoding.relevance import MOST_COLUMNS, beyond
from unconfound.errors import FitWarning
from unconfound.findings import warn

_MOST = 0.5  # of a column's variance, for it to drive the clusters
_LEAD = 5  # times the next column's figure, for it to do so alone
_ALL = 0.99  # the clusters are then just the column's values
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Influence:
    """The share of a column's variance, beyond the confounder, that lies between the clusters: an adjusted R²."""

    column: str
    explained: float


def influences(all_features: list[Features], labels: np.ndarray, confounder: Confounder) -> list[Influence]:
    """Measure each column, strongest first. There are none for genes, words, or very many columns."""
    by_column = [
        each
        for each in all_features
        if each.kind in ("number", "date", "category") and isinstance(each.values, np.ndarray)
    ]
    columns = [each.columns if each.kind == "category" else each.names for each in by_column]
    if len(by_column) < len(all_features) or not 0 < len(set().union(*columns)) <= MOST_COLUMNS:
        return []
    values = np.hstack([each.values for each in by_column])
    residuals = pd.DataFrame(beyond(confounder.without_absent_groups(), values))
    by_cluster = residuals.groupby(labels)
    counts = by_cluster.count()
    within = ((residuals - by_cluster.transform("mean")) ** 2).sum() / (counts - 1).clip(lower=0).sum()
    varies = (residuals.var() > _ROUNDING * pd.DataFrame(values).var()) & within.notna()
    sums = pd.DataFrame({"within": within, "total": residuals.var()}).mul(varies, axis=0)
    sums = sums.groupby(np.concatenate(columns), sort=False).sum()
    explained = (1 - sums["within"] / sums["total"]).fillna(0).clip(lower=0).sort_values(ascending=False, kind="stable")
    return [Influence(str(column), float(share)) for column, share in explained.items()]


def sole_driver(found: list[Influence]) -> Influence | None:
    """The column that alone makes the clusters, if there is one among several."""
    is_alone = len(found) > 1 and found[0].explained > max(_MOST, _LEAD * found[1].explained)
    return found[0] if is_alone else None


def drives_alone(driver: Influence) -> str:
    return (
        f"The clusters follow the column {driver.column!r} alone: they explain {driver.explained:.0%} of its variance, "
        "and little of any other's. If it should not decide them, leave it out (--drop)."
    )


def warn_if_just_one_column(found: list[Influence]) -> None:
    if (driver := sole_driver(found)) and driver.explained > _ALL:
        warn(drives_alone(driver), FitWarning)
