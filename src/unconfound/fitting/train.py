"""A fit, from first to last: check, encode, run the method on a sample, label every row, and summarise."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix, fingerprint, gap_shares
from unconfound.data.rows import Rows
from unconfound.deep.checkpoints import Checkpoint, discard, kept_in
from unconfound.encoding.views import Encoding
from unconfound.errors import FitWarning, InputError, counted
from unconfound.findings import Finding, notice, report, withheld
from unconfound.fitting.blind_rule import with_its_rule
from unconfound.fitting.checks import check_encoded, check_rows, require_guarantee
from unconfound.fitting.inheritance import with_inherited_columns
from unconfound.fitting.plan import Plan
from unconfound.fitting.solving import (
    by_weight,
    computing,
    counts_open,
    only,
    ordinary_rows,
    solve,
    training_rows,
    with_a_count,
)
from unconfound.fitting.summary import summarise, weighting_of
from unconfound.fitting.warm_start import Earlier
from unconfound.model.choice import CountChoice
from unconfound.model.fitted import OUTLIER, Fitted, Labeller
from unconfound.model.intake import random_source, read_rows
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.model.method import Problem
from unconfound.model.settings import plain_settings
from unconfound.model.tree import Tree
from unconfound.system import gpu
from unconfound.system.threads import suited_to

_REFITTED_SHARE = 0.8


def train(plan: Plan, given: Rows, **options: Any) -> Fit:
    """Run `_train`, and again on the CPU if a GPU that was chosen for the user fails."""
    work = partial(_train, plan, given, **options)
    return gpu.or_on_the_cpu(plan.settings["device"], work, partial(discard_checkpoint, plan))


def _train(
    plan: Plan, given: Rows, *, like: Fitted | None = None, has_y: bool = False, n_in_all: int | None = None
) -> Fit:
    """Fit a model. No row is moved to meet a bound or a least size until `with_constraints_met`.

    With `n_in_all`, the rows are a sample of that many, which cannot tell whether either can be met.
    """
    all_columns = given.dataset
    given = with_inherited_columns(given, like, plan.settings)
    dataset = given.dataset
    rng = random_source(plan.settings["random_state"])
    choices, covariates = read_rows(given, plan.settings, allow_missing=plan.method.takes_gaps)
    if n_in_all is None:
        plan = plan.for_rows(dataset.shape[0], covariates.weights)
    check_rows(plan, dataset, covariates, has_y=has_y)
    if n_in_all is None:
        require_guarantee(plan, covariates, plan.fewest_clusters)
    earlier = None if like is None else Earlier.of(like, all_columns, covariates)

    encoding, with_gaps = Encoding.fit_with_gaps(dataset, covariates.confounder, choices)
    encoded = Encoded.filled(encoding, dataset, with_gaps)
    problem = Problem.of(encoding, encoded.views, covariates, plan.fewest_clusters, rng, plan.settings)
    check_encoded(plan, encoding, problem)
    has_network = plan.trains_a_network(encoding)

    with computing(with_torch=has_network), suited_to(problem.n_rows * encoding.width):
        ordinary, outliers = training_rows(
            problem, encoded.is_empty, dataset.index, finds_outliers=plan.settings["outliers"]
        )
        if earlier is None:
            problem = with_a_count(only(problem, ordinary), plan)
        else:
            earlier = earlier.among(ordinary)
            problem = only(_following(earlier, problem, plan), ordinary)
        with kept_in(_checkpoint_for(plan, encoded.views, covariates, problem.start) if has_network else None):
            solution = solve(problem, plan)
        n_clusters = len(solution.centres)
        if n_in_all is None and n_clusters > plan.fewest_clusters:
            require_guarantee(plan, covariates, n_clusters)

        variables = covariates.confounder.variables
        labeller = Labeller(method=plan.method, variables=variables, solution=solution, outliers=outliers)
        rows = label(labeller, encoded, covariates)
        if earlier is not None:
            solution = earlier.renumbered(solution, rows.labels)
            rows = label(replace(labeller, solution=solution), encoded, covariates)
        summary = summarise(
            dataset, encoding, encoded, rows, problem, ordinary, solution.outline, is_drawn_apart=plan.method.is_deep
        )
        count = _count_of(counts_open(problem, plan), summary.tree) if earlier is None else None
        rows = replace(rows, leaves=summary.leaves)

        fitted = Fitted(
            method=plan.method,
            settings=plan.settings,
            recipe=plan.recipe,
            encoding=encoding,
            variables=variables,
            kept=[] if covariates.kept is None else [variable.name for variable in covariates.kept.variables],
            count=count,
            solution=replace(solution, outline=None),
            outliers=outliers,
            labels=rows.labels,
            weighting=weighting_of(summary.tree, rows, _name_of(given.weights), n_in_all),
            **vars(summary),
        )
        fit = Fit(fitted, rows)
        fit = with_its_rule(fit if earlier is None else earlier.succeeded_by(fit), rng, n_in_all)
    if (found := len(np.setdiff1d(fit.rows.labels, OUTLIER))) < n_clusters:
        told = f"Only {counted(found, 'cluster')} of {n_clusters} got any rows."
        report(Finding(f"{told} Ask for fewer.", FitWarning) if count is None else Finding(told))
    return fit


def refits(fit: Fit, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blind labels for all these rows, from fits on other draws of them."""
    fitted = fit.fitted
    plan = Plan.of(fitted.method, fitted.settings)
    views = fit.rows.views
    covariates = replace(fit.rows.covariates, known=None)
    problem = Problem.of(fitted.encoding, views, covariates, fitted.n_clusters, rng, fitted.settings)
    with withheld():  # the fit has named them, by their ids
        inside = np.flatnonzero(fit.rows.labels != OUTLIER)
        problem = only(problem, inside)
        problem = only(problem, ordinary_rows(problem, fitted.outliers, inside))
    size = max(1, int(_REFITTED_SHARE * problem.n_rows))
    recipe = replace(fitted.recipe, max_rows=min(size, fitted.recipe.max_rows or size))
    for number in range(count):
        notice(f"Refit {number + 1} of {count}.")
        with withheld(), computing(with_torch=plan.trains_a_network(fitted.encoding)):
            solution = fitted.method.fit(by_weight(problem, fitted.recipe), recipe)
        labeller = Labeller(method=fitted.method, variables=covariates.confounder.variables, solution=solution)
        yield label(labeller, Encoded(views, gap_shares(views)), covariates).labels


def discard_checkpoint(plan: Plan) -> None:
    """Delete the checkpoint, once nothing that follows the training can fail any more."""
    if plan.settings["checkpoint"] is not None:
        discard(Path(plan.settings["checkpoint"]))


def _count_of(allowed: int | range, tree: Tree) -> CountChoice | None:
    """Tell which number of clusters was chosen, if any was, and how clear it is."""
    if isinstance(allowed, int):
        return None
    counts = [count for count in allowed if count <= tree.n_leaves]
    choice = CountChoice(counts, tree.clarity[np.array(counts) - 1].tolist(), tree.n_clusters)
    choice.announce()
    return choice


def _following(earlier: Earlier, problem: Problem, plan: Plan) -> Problem:
    earlier.warn_if_mostly_novel()
    if isinstance(plan.counts, range):
        problem = replace(problem, n_clusters=earlier.n_clusters(plan.counts))
        notice(f"Following the earlier model, with {counted(problem.n_clusters, 'cluster')}.")
    if not plan.method.takes_start:
        notice(f"{plan.method.title} is fitted afresh, and its clusters are then matched with the earlier ones.")
    return replace(problem, start=earlier.start(problem.n_clusters))


def _name_of(column: Any) -> str | None:
    name = column.columns[0] if isinstance(column, pd.DataFrame) else getattr(column, "name", None)
    return name if isinstance(name, str) else None


def _checkpoint_for(
    plan: Plan, views: list[Matrix], covariates: Covariates, start: np.ndarray | None
) -> Checkpoint | None:
    if plan.settings["checkpoint"] is None:
        return None
    if not isinstance(plan.settings["random_state"], Integral):
        raise InputError("A fit can go on from a checkpoint only if it repeats. Give random_state a whole number.")
    settings: dict[str, Any] = {"method": plan.method.name} | plain_settings(plan.method, plan.settings)
    settings |= asdict(plan.recipe) | {"recipe": None}
    settings |= settings.pop("inputs") or {}
    settings["device"] = str(gpu.automatic() if settings["device"] == "auto" else settings["device"]).partition(":")[0]
    further = [each for each in (covariates.weights, start) if each is not None]
    data_checksum = fingerprint(
        [*views, covariates.confounder.codes, (covariates.kept or covariates.confounder).codes, *further]
    )
    return Checkpoint(Path(plan.settings["checkpoint"]), data_checksum, settings)
