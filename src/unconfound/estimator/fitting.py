"""A fit on rows in memory: the checks, the encoding, training on a sample, and a label for every row."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from unconfound.algorithms.balance.bounds import attributes_to_bound
from unconfound.algorithms.balance.feasibility import require_feasible
from unconfound.algorithms.cluster_count import clarity_by_count
from unconfound.algorithms.wild_rows import wild_rows
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, fingerprint, most_wild
from unconfound.deep.checkpoints import Checkpoint, kept_in
from unconfound.deep.device import device_named
from unconfound.encoding.overview import Overview
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, captured_messages, counted, listing, notice, warn
from unconfound.estimator.copies import warn_of_copies
from unconfound.estimator.intake import random_source, read_confounder
from unconfound.estimator.plan import Plan
from unconfound.estimator.registry import methods_for
from unconfound.estimator.settings import plain_settings
from unconfound.model.choice import CountChoice
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Labelled, balanced, label
from unconfound.model.method import Problem
from unconfound.model.region import TrainingRegion
from unconfound.system import gpu

_ROWS_TO_COUNT_ON = 6_000
_REFITTED_SHARE = 0.8


@dataclass(frozen=True)
class Fit:
    """A model, and what was worked out about its training rows."""

    fitted: Fitted
    rows: Labelled

    def with_bound_met(self) -> "Fit":
        rows = balanced(self.fitted, self.rows, self.fitted.bound)
        return Fit(replace(self.fitted, labels=rows.labels, price=rows.price), rows)


def train(
    plan: Plan, dataset: Dataset, confounder: Any, keep: Any = None, *, has_y: bool = False, is_sample: bool = False
) -> Fit:
    """The labels are blind until `with_bound_met`. A bound's feasibility is not judged on what `is_sample` of more."""
    rng = random_source(plan.settings["random_state"])
    choices, continuous, categorical = plan.choices(dataset, confounder)
    if keep is not None and not plan.method.takes_keep:
        raise InputError(f"Only Auto can keep a factor, and {plan.method.title} cannot. Leave out the method, or keep.")
    coded = read_confounder(dataset, confounder, continuous, categorical, keep=keep)
    if (n_rows := dataset.shape[0]) < plan.fewest_clusters:
        raise InputError(f"n_samples={n_rows} is fewer than n_clusters={plan.fewest_clusters}. Ask for fewer.")
    coded.announce()
    attributes = [] if plan.bound is None else attributes_to_bound(coded, plan.bound, plan.settings["intersections"])
    if plan.bound is not None and not is_sample:
        require_feasible(attributes, plan.bound, plan.fewest_clusters)
    _require_to_apply(plan, None, coded)
    _warn_if_nothing_is_removed(plan, dataset, coded, has_y)

    encoding, views = Encoding.fit(dataset, coded, choices)
    _require_to_apply(plan, encoding, coded)
    warn_of_copies(views, encoding, coded, rng)

    problem = Problem(views, coded, plan.fewest_clusters, encoding.image_shape, rng, plan.settings)
    problem = _without_wild_rows(problem, dataset.index)

    with _computing(plan.settings["device"]):
        count = None
        if isinstance(plan.counts, range):
            count = counted_clusters(problem.views, problem.confounder, plan.counts, rng)
            problem = replace(problem, n_clusters=count.chosen)
        n_clusters = problem.n_clusters
        if plan.bound is not None and not is_sample and n_clusters > plan.fewest_clusters:
            require_feasible(attributes, plan.bound, n_clusters)
        with kept_in(_checkpoint_for(plan, views, coded)):
            solution = plan.method.fit(problem, plan.recipe)
        region = TrainingRegion.of(problem.views, rng)

    no_labels = np.empty(0, np.intp)
    fitted = Fitted(
        plan.method, plan.settings, plan.recipe, encoding, coded.variables, solution, region, count, no_labels, None
    )
    rows = label(fitted, views, coded)
    if (found := len(np.unique(rows.labels))) < n_clusters:
        warn(f"Only {counted(found, 'cluster')} of {n_clusters} got any rows. Ask for fewer.")
    return Fit(replace(fitted, labels=rows.labels), rows)


def counted_clusters(
    views: list[Matrix], confounder: Confounder, allowed: range, rng: np.random.Generator
) -> CountChoice:
    rows = confounder.sample(_ROWS_TO_COUNT_ON, rng)
    sample = [view[rows] for view in views]
    points = Overview.fit(sample, rng, even=True)(sample)
    choice = CountChoice(*clarity_by_count(points, confounder[rows], allowed, rng))
    (notice if choice.is_clear else warn)(str(choice))
    return choice


def refits(fit: Fit, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blind labels for all these rows, from fits on other draws of them."""
    fitted = replace(fit.fitted, variables=fit.rows.confounder.variables)
    views = fit.rows.views
    problem = Problem(views, fit.rows.confounder, fitted.n_clusters, fitted.encoding.image_shape, rng, fitted.settings)
    with captured_messages():  # the fit has named them
        problem = _without_wild_rows(problem, None)
    size = max(1, int(_REFITTED_SHARE * problem.n_rows))
    recipe = replace(fitted.recipe, max_rows=min(size, fitted.recipe.max_rows or size))
    for number in range(count):
        notice(f"Refit {number + 1} of {count}.")
        with captured_messages(), _computing(fitted.settings["device"]):
            solution = fitted.method.fit(problem, recipe)
        yield label(replace(fitted, solution=solution), views, fit.rows.confounder).labels


def discard_checkpoint(plan: Plan) -> None:
    """Once nothing that follows the training can fail any more."""
    if plan.settings["checkpoint"] is not None:
        Path(plan.settings["checkpoint"]).unlink(missing_ok=True)


def _without_wild_rows(problem: Problem, index: pd.Index | None) -> Problem:
    """They are labelled like any other, but would move the components, the corrections and the network."""
    wild = np.unique(np.concatenate([wild_rows(view) for view in problem.views]))
    if len(wild):  # the rows of a tiny group may lie anywhere: that is its effect
        strata = problem.confounder.strata()
        wild = wild[np.bincount(strata)[strata[wild]] > most_wild(problem.n_rows)]
    if not 0 < len(wild) <= problem.n_rows - problem.n_clusters:
        return problem
    names = listing(wild) + " (counting from 0)" if index is None else listing(index[wild])
    warn(
        f"Training leaves out {counted(len(wild), 'row')} far from all the others: {names}. Such rows get the nearest "
        "cluster, which may mean little. Check them for typing errors, other units, or codes for missing values."
    )
    return problem[np.delete(np.arange(problem.n_rows), wild)]


@contextmanager
def _computing(device: str) -> Iterator[None]:
    # An inner k-means may warn of repeated rows. Empty clusters are told at the end.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), gpu.using(device):
        yield


def _checkpoint_for(plan: Plan, views: list[Matrix], confounder: Confounder) -> Checkpoint | None:
    if plan.settings["checkpoint"] is None:
        return None
    if not isinstance(plan.settings["random_state"], Integral):
        raise InputError("A fit can go on from a checkpoint only if it repeats. Give random_state a whole number.")
    settings: dict[str, Any] = {"method": plan.method.name} | plain_settings(plan.method, plan.settings)
    settings |= asdict(plan.recipe) | {"recipe": None}
    settings |= settings.pop("inputs") or {}
    settings["device"] = str(device_named(plan.settings["device"])).partition(":")[0]
    data_checksum = fingerprint([*views, confounder.codes, (confounder.kept or confounder).codes])
    return Checkpoint(Path(plan.settings["checkpoint"]), data_checksum, settings)


def _require_to_apply(plan: Plan, encoding: Encoding | None, confounder: Confounder) -> None:
    if objection := plan.method.objection(plan.recipe, encoding, confounder):
        others = listing(methods_for(encoding, confounder), 20)
        raise InputError(f"{plan.method.title} {objection}. These methods fit this data: {others}.")


def _warn_if_nothing_is_removed(plan: Plan, dataset: Dataset, confounder: Confounder, has_y: bool) -> None:
    if confounder.variables and not plan.method.removes and plan.bound is None:
        warn(f"{plan.method.title} ignores the confounder: its clusters are what they would be without one.")
    if not confounder.variables and plan.method.removes:
        ignored = "The second argument, y, is ignored. " if has_y else ""
        remedy = "" if dataset.source.from_file else f" {ignored}Call fit(X, confounder=batch)."
        warn(f"No confounder was given, so nothing is removed.{remedy}")
