"""The training rows at each level of a model's tree, and a model cut at another level."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unconfound.data.covariates import Covariates
from unconfound.errors import InputError
from unconfound.model.counts import is_whole_number
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Labelled
from unconfound.model.tree import MOST_LEVELS


def level_labels(fitted: Fitted, rows: slice | np.ndarray = slice(None)) -> pd.DataFrame:
    """One column for each level, named by its number of clusters. A row that a bound moved follows its new cluster."""
    labels = fitted.labels[rows]
    if fitted.leaves is None:
        return pd.DataFrame({fitted.n_clusters: labels})
    tree = fitted.tree
    leaves = fitted.leaves[rows].astype(np.intp)
    moved = (labels != OUTLIER) & (tree.clusters()[leaves] != labels)
    if moved.any():
        leaves[moved] = tree.nearest_leaves(leaves[moved], labels[moved])
    return pd.DataFrame(
        {count: np.where(labels == OUTLIER, OUTLIER, tree.at(count).clusters()[leaves]) for count in tree.levels}
    )


def level_columns(fitted: Fitted, rows: slice = slice(None)) -> pd.DataFrame:
    """The same, under the names that files and AnnData give them."""
    return level_labels(fitted, rows).add_prefix("k")


def level_summary(fitted: Fitted) -> pd.DataFrame:
    tree = fitted.tree
    figures = {count: (tree.clarity[count - 1], tree.at(count).confidence()) for count in tree.levels}
    return pd.DataFrame(figures.values(), pd.Index(figures, name="clusters"), ["clarity", "confidence"])


def cluster_summary(fitted: Fitted) -> pd.DataFrame:
    columns = {
        "name": fitted.names,
        "rows": fitted.sizes[1:],
        "confidence": fitted.tree.cluster_confidence(),
    }
    return pd.DataFrame(columns).rename_axis("cluster")


def name_table(fitted: Fitted) -> pd.DataFrame:
    """A row for each cluster at each level."""
    counts = fitted.tree.levels
    rows = [(count, cluster, name) for count in counts for cluster, name in enumerate(fitted.names_at(count))]
    return pd.DataFrame(rows, columns=["level", "cluster", "name"])


def cut_blind(fitted: Fitted, n_clusters: object) -> Fitted:
    """The model at another level, before any bound."""
    fitted.require_coverage()
    tree = fitted.tree
    if not is_whole_number(n_clusters, 1, tree.n_leaves):
        is_too_many = is_whole_number(n_clusters, tree.n_leaves + 1)
        remedy = "For more, fit again with that number." if is_too_many else "Give a whole number in that range."
        raise InputError(f"This model can be cut into 1 to {tree.n_leaves:,} clusters, not {n_clusters!r}. {remedy}")
    count = int(n_clusters)
    # The new level takes the place of the nearest one, if all places are taken.
    levels = sorted({*tree.levels, count})
    if len(levels) > MOST_LEVELS:
        levels.remove(min(tree.levels, key=lambda level: abs(np.log(level / count))))
    tree = replace(tree.at(count), levels=levels)
    labels = fitted.labels
    if fitted.leaves is not None:
        labels = np.where(labels == OUTLIER, OUTLIER, tree.clusters()[fitted.leaves])
    return replace(fitted, tree=tree, labels=labels, price=None, count=None, rule=None, changes=None).with_settings(
        n_clusters=count
    )


def from_leaves(fitted: Fitted, covariates: Covariates) -> Labelled:
    """The training rows without their features: each stands at its leaf, with the leaf's mean probabilities."""
    tree = fitted.tree
    leaves = np.empty(0, int) if fitted.leaves is None else fitted.leaves
    embedding = tree.in_the_embedding(tree.centres).astype(np.float32)[leaves]
    return Labelled([], covariates, embedding, tree.leaf_costs().astype(np.float32)[leaves], fitted.labels, leaves)
