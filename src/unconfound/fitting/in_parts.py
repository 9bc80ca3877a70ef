"""A fit on data that is read a part at a time: one pass for a sample, training on it, and one pass to label."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unconfound.data.covariates import Covariates
from unconfound.data.sample_weights import read_weights
from unconfound.errors import counted
from unconfound.findings import notice
from unconfound.fitting import train as fitting
from unconfound.fitting.plan import Plan
from unconfound.model.fitted import Fitted
from unconfound.model.intake import random_source
from unconfound.model.labelling import Fit
from unconfound.streaming.labelling import BYTES_A_ROW, Totals, label_parts, require_room
from unconfound.streaming.runner import Part, Runner
from unconfound.streaming.sampling import RowSample, sampled
from unconfound.streaming.writing import Pass, Targets, Written

_SMALLEST_SAMPLE = 10_000
_LARGEST_SAMPLE = 200_000


def train(
    plan: Plan, parts: Sequence[Part], runner: Runner, like: Fitted | None = None, bytes_a_row: int = BYTES_A_ROW
) -> tuple[RowSample, Fit]:
    """The sample, and the fit on it before any bound. `bytes_a_row` is what the caller will then keep."""
    require_room(
        parts, plan.bound is not None or plan.settings["min_size"] is not None, plan.fewest_clusters, bytes_a_row
    )
    size = int(np.clip(plan.recipe.max_rows or _LARGEST_SAMPLE, _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
    drawn = sampled(parts, runner, size, random_source(plan.settings["random_state"]))
    data = drawn.data
    notice(f"Read {counted(drawn.n_rows, 'row')} in parts. Until all are labelled, counts are of {len(data.ids):,}.")
    weights = read_weights(data.weights, data.dataset)
    plan = plan.for_rows(drawn.n_rows, None if weights is None else weights * drawn.n_rows / len(weights))
    return drawn, fitting.train(plan, data, like=like, n_in_all=drawn.n_rows)


def label_all(fitted: Fitted, parts: Sequence[Part], runner: Runner) -> Fitted:
    """The model with the labels of all its rows, and the bound met on those."""
    return _with_totals(fitted, label_parts(fitted, parts, runner, fitted.bound, is_new=False))


def write_all(fit: Fit, parts: Sequence[Part], runner: Runner, targets: Targets) -> tuple[Fitted, Written]:
    """The same, while the rows are written. If they are partitioned and none was moved, the model only counts them."""
    fitted = fit.fitted
    written = Pass(fitted, targets, is_new=False, cuts=fit.rows.confounder.quartiles()).run(parts, runner, fitted.bound)
    if written.totals is not None:
        return _with_totals(fitted, written.totals), written
    fitted = _with_the_weight_of(written.tally.covariates, fitted)
    if written.labels is None:
        return replace(fitted.without_rows(), tallied_sizes=written.sizes(fitted.n_clusters)), written
    return replace(fitted, labels=written.labels, leaves=written.leaves), written


def _with_totals(fitted: Fitted, totals: Totals) -> Fitted:
    fitted = _with_the_weight_of(totals.covariates, fitted)
    return replace(fitted, labels=totals.labels, leaves=totals.leaves, price=totals.price)


def _with_the_weight_of(rows: Covariates, fitted: Fitted) -> Fitted:
    if fitted.weighting is None or rows.weights is None:
        return fitted
    total = rows.weights.sum() if rows.repeats is None else rows.weights @ rows.repeats
    return replace(fitted, weighting=replace(fitted.weighting, total=float(total)))
