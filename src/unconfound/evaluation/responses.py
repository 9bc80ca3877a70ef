"""What differs between a study's conditions: each cluster's share of a sample, and each feature within a cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.contrasts import q_values
from unconfound.algorithms.linear_models import least_squares, negative_binomial
from unconfound.data.gene_names import symbols_of
from unconfound.data.matrices import Matrix, dense
from unconfound.encoding.abundances import Abundances
from unconfound.encoding.readable import Readable
from unconfound.encoding.view import ViewEncoding
from unconfound.evaluation.study import Study

FALSE_DISCOVERIES = 0.05
_COUNTED = ("counts", "bulk", "microbiome")
_FEW_ROWS = 0.1  # of a cluster's rows in its median unit; a mean of so few would be mostly noise
_MOST_PLOTTED = 3  # features of a cluster
_UNITS = {"gene": "log counts per 10,000", "date": "days since 1970", "category": "share", "word": "share"}


@dataclass(frozen=True)
class Measured:
    """Features of one kind. Counts are summed over a unit's rows, and all else is averaged."""

    names: list[str]
    values: Matrix  # of the rows that are `present`
    present: np.ndarray | None
    unit: str
    are_counts: bool = False

    def by_unit(self, members: sparse.csr_array) -> np.ndarray:
        """Units × features. A unit without a value has a count of 0, or a mean of NaN."""
        members = members if self.present is None else members[:, self.present]
        sizes = members.sum(1)
        members = members * (sizes >= _FEW_ROWS * np.median(sizes))[:, None]
        if self.are_counts:
            return dense(members @ self.values)
        if sparse.issparse(self.values):
            sums, n_known = dense(members @ self.values), members.sum(1)[:, None]
        else:
            sums, n_known = members @ np.nan_to_num(self.values), members @ ~np.isnan(self.values)
        return sums / np.where(n_known > 0, n_known, np.nan)


def measured(views: list[tuple[ViewEncoding, Any]], readable: Readable) -> Iterator[Measured]:
    """Take each view's original values: all its features, and not only those that a fit would choose.

    `readable` gathers what is neither counts nor abundances, and may already hold words.
    """
    for view, data in views:
        prefix = f"{view.name}: " * (len(views) > 1)
        if view.kind in _COUNTED or isinstance(view.encoder, Abundances):
            named = view.as_matrix(data)
            if named.columns and view.columns:
                named = named.with_columns(np.flatnonzero(pd.Index(named.columns).isin(view.columns)))
            columns = named.columns or [f"column {number + 1}" for number in range(named.shape[1])]
            names = [prefix + name for name in symbols_of(columns, named.other_names)]
            stored = named.matrix.data if sparse.issparse(named.matrix) else named.matrix
            if view.kind in _COUNTED and (stored % 1 == 0).all():
                yield Measured(names, named.matrix, named.present, "counts per million", are_counts=True)
                continue
            if isinstance(view.encoder, Abundances):
                every = replace(view.encoder, chosen=np.arange(len(view.encoder.usual)), filler=None)
                unit = "root of the share" if view.kind == "microbiome" else "log2"
                yield Measured(names, every.transform(named, None, view.name), named.present, unit)
                continue
        readable.add_view(view, data, is_only=not prefix)
    for each in readable.features:
        values = each.values if each.present is None else each.values[each.present]
        yield Measured(each.names, values, each.present, _UNITS.get(each.kind, "mean"))


@dataclass(frozen=True)
class Responses:
    """In its tables, a cluster is a position, and there is a line for each condition but the reference."""

    study: Study
    shares: np.ndarray  # units × clusters
    abundance: pd.DataFrame
    features: pd.DataFrame
    plotted: pd.DataFrame  # each cluster's best features, with their `unit` and each unit's `values`

    @classmethod
    def of(cls, study: Study, labels: np.ndarray, n_clusters: int, features: list[Measured]) -> "Responses":
        counts = np.column_stack([study.members(labels == cluster).sum(1) for cluster in range(n_clusters)])
        shares = counts / counts.sum(1, keepdims=True)
        tables = [_response(study, labels, cluster, each) for cluster in range(n_clusters) for each in features]
        table = pd.concat(tables) if tables else _lines(study, *study.design.untested(0), cluster=0, feature="")
        table = _with_q(table.dropna(subset="p")).sort_values(["cluster", "p"], kind="stable", ignore_index=True)
        plotted = table[table["q"] < FALSE_DISCOVERIES].drop_duplicates(["cluster", "feature"])
        return cls(
            study,
            shares,
            _abundance(study, shares, counts.sum(1)),
            table[["cluster", "feature", "effect", "p", "q", "condition"]],
            plotted.groupby("cluster").head(_MOST_PLOTTED),
        )


def _abundance(study: Study, shares: np.ndarray, sizes: np.ndarray) -> pd.DataFrame:
    """Test the arcsines of the shares' roots, as propeller does (Phipson et al. 2022). An effect is a log2 ratio."""
    _, p = least_squares(study.design, np.arcsin(np.sqrt(shares)), noise=1 / (4 * sizes))
    effects, _ = least_squares(study.design, np.log2(shares + 0.5 / np.median(sizes)))  # half a row keeps it finite
    means = {
        f"share_{name}": shares[study.design.conditions == number].mean(0)
        for number, name in enumerate(study.conditions)
    }
    table = _with_q(_lines(study, effects, p, cluster=np.arange(shares.shape[1]), **means))
    return table[["cluster", *means, "effect", "p", "q", "condition"]]


def _response(study: Study, labels: np.ndarray, cluster: int, features: Measured) -> pd.DataFrame:
    values = features.by_unit(study.members(labels == cluster))
    effects, p = (negative_binomial if features.are_counts else least_squares)(study.design, values)
    if features.are_counts:
        totals = values.sum(1, keepdims=True)
        values = 1e6 * values / np.where(totals > 0, totals, np.nan)
    by_feature = pd.Series(list(values.T), dtype=object)
    return _lines(study, effects, p, cluster=cluster, feature=features.names, unit=features.unit, values=by_feature)


def _lines(study: Study, effects: np.ndarray, p: np.ndarray, **columns: Any) -> pd.DataFrame:
    each = zip(study.conditions[1:], effects, p, strict=True)
    tables = [pd.DataFrame(columns | {"effect": effect, "p": own, "condition": name}) for name, effect, own in each]
    return pd.concat(tables, ignore_index=True)


def _with_q(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(q=q_values(table["p"].to_numpy()))
