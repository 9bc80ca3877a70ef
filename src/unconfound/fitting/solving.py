"""Running a method: on which rows, for how many clusters, and on what device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from unconfound.algorithms.wild_rows import wild_rows
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, most_wild
from unconfound.data.sample_weights import drawn_by_weight
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn
from unconfound.fitting.patches import outliers_of
from unconfound.fitting.plan import Plan
from unconfound.methods.auto import count as counting
from unconfound.model.fitted import OUTLIER
from unconfound.model.labelling import Labelled
from unconfound.model.method import Problem, Solution
from unconfound.model.patches import Outliers
from unconfound.model.recipe import BaseRecipe
from unconfound.system.library_warnings import ignoring


def solve(problem: Problem, plan: Plan) -> Solution:
    return plan.method.fit(by_weight(problem, plan.recipe), plan.recipe)


def counts_open(problem: Problem, plan: Plan) -> int | range:
    """The number of clusters, or those to choose from. Each known label needs one; if all rows have one, no more."""
    known = problem.covariates.known
    if isinstance(plan.counts, int) or known is None:
        return plan.counts
    fewest = int(np.clip(len(known.names), plan.counts[0], plan.counts[-1]))
    return range(fewest, fewest + 1 if known.codes.min() >= 0 else plan.counts.stop)


def with_a_count(problem: Problem, plan: Plan) -> Problem:
    """Settle the number of clusters, or leave the choice to a method that makes its own."""
    if isinstance(allowed := counts_open(problem, plan), int):
        return problem
    if allowed != plan.counts:
        number = str(allowed[0]) if len(allowed) == 1 else f"at least {allowed[0]}"
        notice(f"The known labels set the number of clusters to {number}. Give n_clusters (-k) for another.")
    problem = replace(problem, n_clusters=allowed[0])
    if plan.method.chooses_count:
        return replace(problem, counts=allowed)
    return replace(problem, n_clusters=counting.choose(by_weight(problem, plan.recipe), allowed))


def by_weight(problem: Problem, recipe: BaseRecipe) -> Problem:
    """Draw the rows by their weights, of which no method knows."""
    weights = problem.covariates.weights
    if weights is None:
        return problem
    drawn = drawn_by_weight(weights, recipe.max_rows)
    if len(np.unique(drawn)) < problem.n_clusters:
        raise InputError(
            f"Nearly all the weight lies on {counted(len(np.unique(drawn)), 'row')}, which is too few for "
            f"{problem.n_clusters} clusters. Check the weights, or ask for fewer."
        )
    return problem[drawn]


def training_rows(
    problem: Problem, is_empty: np.ndarray, index: pd.Index | None, *, finds_outliers: bool
) -> tuple[np.ndarray, Outliers | None]:
    """Choose the ordinary rows among those that are not empty. Also gives the rule for outliers, if one is wanted."""
    rows = np.flatnonzero(~is_empty)
    if len(rows) < problem.n_clusters:
        raise InputError(f"Only {len(rows):,} of the rows have any value. Ask for fewer clusters.")
    problem = only(problem, rows)
    outliers = outliers_of(problem) if finds_outliers else None
    return rows[ordinary_rows(problem, outliers, rows if index is None else index[rows])], outliers


def ordinary_rows(problem: Problem, outliers: Outliers | None, index: pd.Index | np.ndarray) -> np.ndarray:
    """The rows to train on. Wild rows and outliers are labelled later, but would move the whole fit."""
    if outliers is not None:
        inside = np.flatnonzero(~outliers(problem.views))
        notice(f"Rows that fit no cluster, and get -1: {problem.n_rows - len(inside):,} of {problem.n_rows:,}.")
        if len(inside) < problem.n_clusters:
            raise InputError(f"Only {len(inside):,} rows are no outliers. Ask for fewer clusters, or for no outliers.")
        return inside
    wild = _wild_rows_of(problem.views, problem.confounder)
    if not 0 < len(wild) <= problem.n_rows - problem.n_clusters:
        return np.arange(problem.n_rows)
    names = listing(index[wild]) + ("" if isinstance(index, pd.Index) else " (counting from 0)")
    warn(
        f"Training leaves out {counted(len(wild), 'row')} far from all the others: {names}. Such rows get the nearest "
        "cluster, which may mean little. Check them for typing errors, other units, or codes for missing values.",
        DataWarning,
    )
    return np.delete(np.arange(problem.n_rows), wild)


def _wild_rows_of(views: list[Matrix], confounder: Confounder) -> np.ndarray:
    """The rows far from all others. Those of a tiny group may lie anywhere: that is its effect."""
    wild = np.unique(np.concatenate([wild_rows(view) for view in views]))
    if not len(wild):
        return wild
    strata = confounder.strata()
    return wild[np.bincount(strata)[strata[wild]] > most_wild(len(strata))]


def ordinary_among(rows: Labelled) -> np.ndarray:
    """The labelled rows that are neither outliers nor wild."""
    return np.setdiff1d(np.flatnonzero(rows.labels != OUTLIER), _wild_rows_of(rows.views, rows.confounder))


def only(problem: Problem, rows: np.ndarray) -> Problem:
    """The problem of these rows, with no copy if they are all."""
    return problem if len(rows) == problem.n_rows else problem[rows]


@contextmanager
def computing(*, with_torch: bool) -> Iterator[None]:
    """Set the libraries as a fit needs them, whatever the calling program has set."""
    torch_state = import_module("unconfound.deep.device").usual_torch_state if with_torch else nullcontext
    # An inner k-means may warn of repeated rows. Empty clusters are told at the end.
    with ignoring(category=ConvergenceWarning), torch_state():
        yield
