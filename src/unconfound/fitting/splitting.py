"""Dividing one cluster of a model by a fit of its own."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from unconfound.algorithms.dendrograms import nearness
from unconfound.data.dataset import Dataset
from unconfound.encoding.cells import Kind
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding
from unconfound.findings import withheld
from unconfound.fitting.checks import require_to_apply
from unconfound.fitting.plan import Plan
from unconfound.fitting.solving import computing, only, ordinary_among, ordinary_rows, solve, with_a_count
from unconfound.fitting.summary import names_of, tree_and_leaves, weighting_of
from unconfound.model.fitted import OUTLIER, Fitted, Split
from unconfound.model.intake import READING, encoding_choices, random_source
from unconfound.model.labelling import Fit, divided
from unconfound.model.method import Outline, Problem
from unconfound.model.predictors import placed
from unconfound.model.tree import Tree


def with_a_split(fit: Fit, cluster: int, n_clusters: Any, dataset: Dataset) -> Fit:
    """Encode and fit the cluster's rows by themselves, so that counts get their own variable genes."""
    fitted = fit.fitted
    changes = {
        "n_clusters": n_clusters,
        "checkpoint": None,
        "min_size": None if fitted.weighting else fitted.least_size,
    }
    members = np.flatnonzero(fit.rows.labels == cluster)
    plan = replace(Plan.of(fitted.method, {**fitted.settings, **changes}), recipe=fitted.recipe).for_rows(len(members))
    rng = random_source(plan.settings["random_state"])
    covariates = fit.rows.covariates[members].without_absent_groups()
    with withheld():  # of a few of the rows, they would repeat the first fit's with other counts
        encoding, views = Encoding.fit(dataset[members], covariates.confounder, _choices(plan, fitted, dataset))
        all_views = encoding.transform(dataset, plan.method.title)
    require_to_apply(plan, encoding, covariates.confounder)

    with computing(with_torch=plan.trains_a_network(encoding)):
        problem = Problem.of(encoding, views, covariates, plan.fewest_clusters, rng, plan.settings)
        problem = with_a_count(only(problem, ordinary_rows(problem, None, pd.Index(members))), plan)
        predictor = solve(problem, plan).predictor
        costs = divided(fit.rows.costs, cluster, placed(predictor, all_views)[1])
        rows = replace(fit.rows, costs=costs, labels=np.where(fit.rows.labels == OUTLIER, OUTLIER, costs.argmin(1)))
        ordinary = ordinary_among(rows)
        tree, leaves = tree_and_leaves(
            rows, ordinary, rng, _outline_of(fitted), is_drawn_apart=plan.method.is_deep or bool(fitted.revisions)
        )
    rows = replace(rows, leaves=leaves)
    split = replace(
        fitted.with_settings(n_clusters=tree.n_clusters),
        edits=[*fitted.edits, Split(fitted.tree, cluster, encoding, predictor)],
        tree=tree,
        labels=rows.labels,
        leaves=leaves,
        naming=names_of(tree, rows, dataset, fitted.encoding, ordinary),
        known_counts=_known_counts(fit, tree, leaves),
        weighting=fitted.weighting and weighting_of(tree, rows, fitted.weighting.column),
        price=None,
        count=None,
        changes=None,
    )
    given = {number: name for number, name in fitted.given_names().items() if number != cluster}
    return Fit(split.with_names(given), rows)


def _choices(plan: Plan, fitted: Fitted, dataset: Dataset) -> Choices:
    """How to encode one cluster. A column or view keeps its kind, though there it may look like another."""
    reading = (plan.settings[name] for name in READING)
    choices = encoding_choices(dataset, None, *reading, allow_missing=plan.method.takes_gaps)[0]
    treatments = fitted.encoding.treatments()
    kinds: dict[str, Any] = {name: kind for name, kind in treatments.items() if kind in get_args(Kind)}
    own: set[Any] = {view.kind for view in fitted.encoding.views} - {"antibodies"}
    inputs = replace(choices.inputs, matrix=own.pop()) if len(own) == 1 else choices.inputs
    return replace(choices, kinds=kinds, inputs=inputs)


def _outline_of(fitted: Fitted) -> Outline | None:
    """The tree that the model has, so that the other clusters keep their finer levels."""
    tree = fitted.tree
    if tree.levels[-1] <= tree.n_clusters:
        return None
    apart = np.sum([(labels := tree.at(level).clusters())[:, None] != labels for level in tree.levels], axis=0)
    apart = apart - nearness(tree.centres, tree.sizes / tree.sizes.sum())
    return Outline(tree.in_the_embedding(tree.centres), apart, dict.fromkeys(tree.levels, 0.0))


def _known_counts(before: Fit, tree: Tree, leaves: np.ndarray) -> np.ndarray | None:
    """Share out each old leaf's known labels among the new leaves that its rows went to."""
    counts = before.fitted.known_counts
    if counts is None:
        return None
    moves = pd.crosstab(leaves, before.rows.leaves, normalize="columns")
    return moves.reindex(range(tree.n_leaves), columns=range(len(counts)), fill_value=0).to_numpy() @ counts
