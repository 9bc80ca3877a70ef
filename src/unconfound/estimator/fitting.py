"""A fit on rows in memory: the checks, the encoding, training on a sample, and a label for every row."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from unconfound.algorithms.balance.bounds import Bound, attributes_to_bound
from unconfound.algorithms.balance.feasibility import require_feasible
from unconfound.algorithms.cluster_count import counted_clusters, counts_allowed
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, fingerprint
from unconfound.deep.checkpoints import Checkpoint, kept_in
from unconfound.deep.device import device_named
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, captured_messages, counted, listing, notice, warn
from unconfound.estimator.diagnostics import TrainingRegion, warn_of_copies
from unconfound.estimator.intake import as_dataset, read_confounder
from unconfound.estimator.saving import plain_settings
from unconfound.model.labelling import Labelled
from unconfound.model.recipe import BaseRecipe
from unconfound.system import gpu

if TYPE_CHECKING:
    from unconfound.estimator.base import Clusterer

_REFITTED_SHARE = 0.8


def fit(model: "Clusterer", X: Any, y: Any, confounder: Any, keep: Any = None, *, solve_bound: bool = True) -> Labelled:
    allowed, rng, recipe = counts_allowed(model.n_clusters), model._checked_settings(), model._resolved_recipe()
    bound = Bound.checked(model.max_gap, model.min_ratio, model.intersections)
    dataset, name = as_dataset(X), type(model).__name__
    choices, continuous, categorical = model._choices(dataset, confounder)
    if keep is not None and not model._takes_keep:
        raise InputError(f"Only Auto can keep a factor, and {name} cannot. Leave out the method, or keep.")
    coded = read_confounder(dataset, confounder, continuous, categorical, keep=keep)
    n_rows = dataset.shape[0]
    fewest = allowed if isinstance(allowed, int) else allowed[0]
    if n_rows < fewest:
        raise InputError(f"n_samples={n_rows} is fewer than n_clusters={fewest}. Ask for fewer.")
    coded.announce()
    attributes = [] if bound is None else attributes_to_bound(coded, bound, model.intersections)
    if bound is not None and solve_bound:
        require_feasible(attributes, bound, fewest)
    _require_to_apply(model, recipe, None, coded)
    if coded.variables and not model._removes and bound is None:
        warn(f"{name} ignores the confounder: its clusters are what they would be without one.")
    if not coded.variables and model._removes:
        ignored = "" if y is None else "The second argument, y, is ignored. "
        remedy = "" if dataset.source.from_file else f" {ignored}Call fit(X, confounder=batch)."
        warn(f"No confounder was given, so nothing is removed.{remedy}")
    encoding, views = Encoding.fit(dataset, coded, choices)
    _require_to_apply(model, recipe, encoding, coded)
    warn_of_copies(views, encoding, coded, rng)

    model.__dict__.pop("labels_", None)  # a refit that fails must not pass for fitted
    with warnings.catch_warnings(), gpu.using(model.device):
        warnings.simplefilter("ignore", ConvergenceWarning)  # from inner k-means; empty clusters are told below
        model._count = None if isinstance(allowed, int) else counted_clusters(views, coded, allowed, rng)
        model.recipe_, model.n_clusters_ = recipe, fewest if model._count is None else model._count.chosen
        if bound is not None and solve_bound and model.n_clusters_ > fewest:
            require_feasible(attributes, bound, model.n_clusters_)
        model._encoding = encoding
        with kept_in(_checkpoint_for(model, views, coded)):
            model._fit_on_a_sample(views, coded, n_rows, rng)
        if model.checkpoint is not None:
            Path(model.checkpoint).unlink(missing_ok=True)
        model._remember(encoding, coded.variables, TrainingRegion.of(views, rng))
    result = model._labelling(views, coded, attributes, bound if solve_bound else None)
    model.labels_, model.balance_ = result.labels, result.price
    if (found := len(np.unique(model.labels_))) < model.n_clusters_:
        warn(f"Only {counted(found, 'cluster')} of {model.n_clusters_} got any rows. Ask for fewer.")
    return result


def _checkpoint_for(model: "Clusterer", views: list[Matrix], confounder: Confounder) -> Checkpoint | None:
    if model.checkpoint is None:
        return None
    if not isinstance(model.random_state, Integral):
        raise InputError("A fit can go on from a checkpoint only if it repeats. Give random_state a whole number.")
    settings = {"method": model._method, **plain_settings(model), **asdict(model.recipe_), "recipe": None}
    settings |= (settings.pop("inputs") or {}) | {"device": str(device_named(model.device)).partition(":")[0]}
    data_checksum = fingerprint([*views, confounder.codes, (confounder.kept or confounder).codes])
    return Checkpoint(Path(model.checkpoint), data_checksum, settings)


def _require_to_apply(
    model: "Clusterer", recipe: BaseRecipe, encoding: Encoding | None, confounder: Confounder
) -> None:
    if objection := model._objection(recipe, encoding, confounder):
        from unconfound.estimator.registry import methods_for  # late, as the registry imports every method

        fitting = listing(methods_for(encoding, confounder), 20)
        raise InputError(f"{type(model).__name__} {objection}. These methods fit this data: {fitting}.")


def refits(model: "Clusterer", result: Labelled, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blind labels for all these rows, from fits on other draws of them."""
    for number in range(count):
        notice(f"Refit {number + 1} of {count}.")
        twin = copy.copy(model)
        with captured_messages(), warnings.catch_warnings(action="ignore"), gpu.using(model.device):
            twin._variables = result.confounder.variables
            twin._fit_on_a_sample(result.views, result.confounder, int(_REFITTED_SHARE * len(result.labels)), rng)
            labels = twin._labelling(result.views, result.confounder, [], None).labels
        yield labels
