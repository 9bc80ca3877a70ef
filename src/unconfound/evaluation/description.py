"""What sets each cluster apart from the other rows of the same groups, as a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.contrasts import Contrasts, contrasts, q_values
from unconfound.algorithms.effects import WithinClasses
from unconfound.data.confounder import Confounder
from unconfound.encoding.gaps import Filler
from unconfound.encoding.readable import Features, fewest_with_a_trait
from unconfound.encoding.scaling import column_moments

SIGNIFICANT = 0.05
_WEAKEST_TRAIT = 0.2  # standard deviations: Cohen's small effect. Even a telling word is in few texts, and is let off.
# Shuffling a few samples can give no small q. There, a trait is what the cluster explains most of, with such a t.
_STARK_T = 6.0
_ROWS_A_BIN = 50  # of a continuous confounder
_MOST_BINS = 20
_MOST_TRAITS = 50  # of a cluster, in a result
_MOST_TESTS = 1_000_000  # clusters × features of one kind, in a result
COLUMNS = [
    *("cluster", "feature", "effect", "q", "kind", "difference", "inside", "outside", "share_inside", "share_outside"),
    *("observed", "observed_outside", "groups", "groups_holding", "log2_fold_change", "q_across_groups", "p", "column"),
]


def description(
    all_features: list[Features],
    labels: np.ndarray,
    n_clusters: int,
    confounder: Confounder,
    weights: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row for each cluster and feature, with each cluster's best first.

    Besides `COLUMNS` it has `is_trait`, and the `block` and `position` at which the feature lies in `all_features`.
    """
    tables = [
        _of_one_kind(features, labels, n_clusters, confounder, weights).assign(block=block)
        for block, features in enumerate(all_features)
    ]
    if not tables:
        return pd.DataFrame(columns=[*COLUMNS, "is_trait", "block", "position"]).astype({"is_trait": bool})
    table = pd.concat(tables, ignore_index=True)
    table["q"] = q_values(table["p"].to_numpy())
    table["q_across_groups"] = q_values(table.pop("p_across_groups").to_numpy())
    table["is_trait"] &= (table["q"] < SIGNIFICANT) | table.pop("is_stark")
    order = np.lexsort((-table.pop("score").fillna(-np.inf), ~table["is_trait"], table["cluster"]))
    return table.iloc[order].reset_index(drop=True)


def best_traits(
    all_features: list[Features],
    labels: np.ndarray,
    n_clusters: int,
    confounder: Confounder,
    weights: np.ndarray | None = None,
    *,
    most_tests: int = _MOST_TESTS,
) -> pd.DataFrame:
    """Take each cluster's first traits that its plain means bear out. Of too many features, the most varied count."""
    most = max(_MOST_TRAITS, most_tests // n_clusters)
    chosen = [_most_varied(features, most) for features in all_features]
    fewer = [
        each if len(own) == len(each.names) else each.only(own) for each, own in zip(all_features, chosen, strict=True)
    ]
    table = description(fewer, labels, n_clusters, confounder, weights)
    is_borne_out = (table["inside"] - table["outside"]) * table["effect"] > 0
    table = table[table["is_trait"] & is_borne_out].groupby("cluster").head(_MOST_TRAITS)
    positions = [chosen[block][position] for block, position in zip(table["block"], table["position"], strict=True)]
    return table.assign(position=positions).reset_index(drop=True)


def _most_varied(features: Features, most: int) -> np.ndarray:
    if len(features.names) <= most:
        return np.arange(len(features.names))
    _, spreads = column_moments(features.values)
    return np.sort(np.argsort(-spreads, kind="stable")[:most])


def strata_of(confounder: Confounder) -> np.ndarray:
    """One number for each combination of groups. A continuous confounder is cut into narrow bins."""
    strata = confounder.strata()
    measurements = confounder.codes.T[confounder.is_continuous]
    for values in measurements:
        room = len(strata) / (strata.max() + 1) / _ROWS_A_BIN
        n_bins = int(np.clip(room ** (1 / len(measurements)), 2, _MOST_BINS))
        bins = np.ceil(pd.Series(values).rank(pct=True).fillna(0).to_numpy() * n_bins).astype(int)
        strata, _ = pd.factorize(strata * (_MOST_BINS + 1) + bins)
    return strata


def _contrasts(
    features: Features, labels: np.ndarray, n_clusters: int, confounder: Confounder, weights: np.ndarray | None
) -> Contrasts:
    strata = strata_of(confounder)
    weights = np.ones(len(labels)) if weights is None else weights
    weights = weights if features.present is None else weights * features.present
    options: dict[str, Any] = {"thresholds": features.thresholds(), "are_logs": features.kind == "gene"}
    found = contrasts(features.values, labels, n_clusters, strata, weights, **options)
    if not confounder.is_continuous.any() or not isinstance(features.values, np.ndarray):
        return found

    # Within a bin, a continuous confounder still has a slope.
    measurements = sparse.csr_array(np.nan_to_num(confounder.codes[:, confounder.is_continuous]))
    cells, _ = pd.factorize(strata * n_clusters + labels)
    filled = Filler.by_means(features.values)(features.values)
    without_slopes = features.values - measurements @ WithinClasses(measurements, cells).effects(filled)
    adjusted = contrasts(without_slopes, labels, n_clusters, strata, weights)
    return replace(found, **{name: getattr(adjusted, name) for name in ("difference", "effect", "p", "groups_holding")})


def _of_one_kind(
    features: Features, labels: np.ndarray, n_clusters: int, confounder: Confounder, weights: np.ndarray | None
) -> pd.DataFrame:
    found = _contrasts(features, labels, n_clusters, confounder, weights)
    size = found.effect if features.marks_by_presence else np.abs(found.effect)
    n_with_it = found.observed * (found.share_inside if features.marks_by_presence else 1)
    # What holds in only some of the groups is partly their own, such as one source's vocabulary.
    consistency = (found.groups_holding + 0.5) / (found.groups + 0.5)
    sizes = np.bincount(labels, minlength=n_clusters)[:, None]
    n_rows = found.observed + found.observed_outside
    explained = found.effect**2 * found.observed * found.observed_outside / n_rows.clip(min=1) ** 2
    cluster, position = np.indices(found.effect.shape)
    tables = vars(found) | {
        "cluster": cluster,
        "position": position,
        "feature": np.array(features.names, object)[position],
        "column": np.array(features.columns, object)[position],
        "score": size * consistency,
        "is_trait": (size > (0 if features.kind == "word" else _WEAKEST_TRAIT))
        & (n_with_it.round() >= fewest_with_a_trait(sizes, sizes.mean())),
        "is_stark": explained > np.maximum(0.5, _STARK_T**2 / (_STARK_T**2 + n_rows - 2).clip(min=1)),
    }
    return pd.DataFrame({name: table.ravel() for name, table in tables.items()} | {"kind": features.kind})
