"""The pass that labels every row, and keeps a few figures of each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.balance.price import Price
from unconfound.data.confounder import Confounder, kinds_as_fitted
from unconfound.data.covariates import Covariates
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.errors import InputError
from unconfound.model import mapping
from unconfound.model.counts import least_size
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import (
    Encoded,
    Labelled,
    balanced,
    checked_for_novelty,
    confidence,
    label,
    with_the_rules_price,
)
from unconfound.streaming.runner import Part, Runner, relayed
from unconfound.streaming.sampling import sampled
from unconfound.system.memory import require_memory

BYTES_A_ROW = 100  # of `Totals`
_COPIES_IN_THE_SOLVER = 6
_OTHER_BYTES_IN_THE_SOLVER = 400  # for each row, whatever the number of clusters
_ROWS_TO_ADAPT_ON = 50_000


@dataclass(frozen=True)
class Chunk:
    """One chunk's result."""

    ids: pd.Series
    place: tuple[int, int]
    truth: pd.Series | None
    rows: Labelled  # without their views


@dataclass(frozen=True)
class Totals:
    """What is kept of every row: a few bytes, or under a bound its costs and embedding too."""

    labels: np.ndarray
    confidence: np.ndarray
    covariates: Covariates
    truth: pd.Series | None
    price: Price | None
    leaves: np.ndarray | None
    outputs: dict[str, np.ndarray]  # further columns, such as novelty


def require_room(parts: Sequence[Part], moves_rows: bool, n_clusters: int, bytes_a_row: int = BYTES_A_ROW) -> None:
    n_rows = sum(part.n_rows for part in parts)
    if moves_rows:
        remedy = "Fit on a part, and solve the bound on each part with predict."
        solver_bytes = 4 * n_clusters * _COPIES_IN_THE_SOLVER + _OTHER_BYTES_IN_THE_SOLVER
        require_memory(n_rows * solver_bytes, f"A bound on {n_rows:,} rows", remedy)
    remedy = "The command keeps none with --partitioned."
    require_memory(bytes_a_row * n_rows, f"Keeping the labels of {n_rows:,} rows", remedy)


def label_parts(
    fitted: Fitted,
    parts: Sequence[Part],
    runner: Runner,
    bound: Bound | None,
    each_chunk: Callable[[Chunk], None] | None = None,
    *,
    is_new: bool = True,
    adaptations: mapping.Adaptations | None = None,
) -> Totals:
    """`min_size` holds for the rows of a fit, and not for new ones."""
    min_size = None if is_new else fitted.settings["min_size"]
    has_a_rule = fitted.rule is not None and not is_new
    moves_rows = bound is not None or min_size is not None or has_a_rule
    if is_new:
        require_room(parts, moves_rows, fitted.n_clusters)
    kept: dict[str, list[Any]] = defaultdict(list)
    outputs: dict[str, list[np.ndarray]] = defaultdict(list)
    outcomes = runner.each(partial(label_chunk, fitted.without_rows(), is_new, adaptations), parts)
    for outcome in relayed(outcomes) if is_new else outcomes:  # at a fit, the sample has said it all
        chunk = outcome.result
        if each_chunk is not None:
            each_chunk(chunk)
        rows = chunk.rows
        kept["labels"].append(rows.labels.astype(np.int16))
        kept["confidence"].append(confidence(rows.costs, rows.labels).astype(np.float32))
        kept["covariates"].append(rows.covariates)
        for name, values in rows.outputs.items():
            outputs[name].append(values.astype(np.float32) if values.dtype.kind == "f" else values)
        if chunk.truth is not None:
            kept["truth"].append(chunk.truth)
        if rows.leaves is not None and not is_new:
            kept["leaves"].append(rows.leaves.astype(np.int16))
        if moves_rows:
            kept["costs"].append(rows.costs)
            kept["embedding"].append(rows.embedding)
        if has_a_rule:
            kept["before the rule"].append(rows.before_the_rule)
    if not kept["labels"]:
        raise InputError("The data holds no rows.")
    totals = Totals(
        labels=np.concatenate(kept["labels"]).astype(np.intp),
        confidence=np.concatenate(kept["confidence"]),
        covariates=Covariates.joined(kept["covariates"]),
        truth=pd.concat(kept["truth"], ignore_index=True) if kept["truth"] else None,
        price=None,
        leaves=np.concatenate(kept["leaves"]) if kept["leaves"] else None,
        outputs={name: np.concatenate(each) for name, each in outputs.items()},
    )
    if not moves_rows:
        return totals
    costs = np.concatenate(kept.pop("costs"))
    rows = Labelled([], totals.covariates, np.concatenate(kept.pop("embedding")), costs, totals.labels)
    if has_a_rule:
        rows = with_the_rules_price(fitted, replace(rows, before_the_rule=np.concatenate(kept["before the rule"])))
    else:
        weights = totals.covariates.weights
        rows = balanced(
            fitted, rows, bound, least_size(min_size, len(costs), None if weights is None else weights.sum())
        )
    new_confidence = confidence(costs, rows.labels).astype(np.float32)
    return replace(totals, labels=rows.labels, confidence=new_confidence, price=rows.price)


def adapt_to_parts(fitted: Fitted, parts: Sequence[Part], runner: Runner) -> mapping.Adaptations:
    """One more pass, for a sample that leaves out no group."""
    data = sampled(parts, runner, _ROWS_TO_ADAPT_ON, np.random.default_rng(0)).data
    return mapping.adapt(fitted, Encoded.of(fitted, data.dataset), groups_of(fitted, data).confounder)


def groups_of(fitted: Fitted, data: Rows) -> Covariates:
    kinds = kinds_as_fitted(fitted.variables, data.confounder, fitted.settings)
    groups = Confounder.read(data.confounder, data.dataset.shape, *kinds, as_fitted=True)
    return Covariates(groups, weights=read_weights(data.weights, data.dataset, is_part=True))


def label_chunk(
    fitted: Fitted, is_new: bool, adaptations: mapping.Adaptations | None, data: Rows, place: tuple[int, int]
) -> Chunk:
    encoded = Encoded.of(fitted, data.dataset)
    groups = groups_of(fitted, data)
    if adaptations is not None:
        rows = mapping.mapped(fitted, encoded, groups, adaptations)
    else:
        rows = replace(label(fitted, encoded, groups), outputs=checked_for_novelty(fitted, encoded) if is_new else {})
    return Chunk(data.ids, place, data.truth, replace(rows, views=[], embedding=rows.embedding.astype(np.float32)))
