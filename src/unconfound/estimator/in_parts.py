"""A fit on data that is read a part at a time: one pass for a sample, training on it, and one pass to label."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from unconfound.data.sample_weights import read_weights
from unconfound.errors import counted, notice
from unconfound.estimator import fitting
from unconfound.estimator.intake import random_source
from unconfound.estimator.plan import Plan
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Fit
from unconfound.streaming.labelling import Piece, Totals, label_parts, require_room
from unconfound.streaming.runner import Part, Runner
from unconfound.streaming.sampling import RowSample, sampled

_SMALLEST_SAMPLE = 10_000
_LARGEST_SAMPLE = 200_000


def train(plan: Plan, parts: Sequence[Part], runner: Runner, like: Fitted | None = None) -> tuple[RowSample, Fit]:
    """The sample, and the blind fit on it."""
    require_room(parts, plan.bound is not None or plan.settings["min_size"] is not None, plan.fewest_clusters)
    size = int(np.clip(plan.recipe.max_rows or _LARGEST_SAMPLE, _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
    drawn = sampled(parts, runner, size, random_source(plan.settings["random_state"]))
    data = drawn.data
    notice(f"Read {counted(drawn.n_rows, 'row')} in parts. Until all are labelled, counts are of {len(data.ids):,}.")
    weights = read_weights(data.weights, data.dataset)
    plan = plan.for_rows(drawn.n_rows, None if weights is None else weights * drawn.n_rows / len(weights))
    roles = data.confounder, data.keep, data.known
    return drawn, fitting.train(
        plan, data.dataset, *roles, sample_weight=data.weights, like=like, n_in_all=drawn.n_rows
    )


def label_all(
    fitted: Fitted, parts: Sequence[Part], runner: Runner, each_piece: Callable[[Piece], None] | None = None
) -> tuple[Fitted, Totals]:
    """The model with the labels of all its rows, and the bound met on those."""
    totals = label_parts(fitted, parts, runner, fitted.bound, each_piece, is_new=False)
    if fitted.weighting is not None and totals.confounder.weights is not None:
        fitted = replace(fitted, weighting=replace(fitted.weighting, total=float(totals.confounder.weights.sum())))
    return replace(fitted, labels=totals.labels, leaves=totals.leaves, price=totals.price), totals
