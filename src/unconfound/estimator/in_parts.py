"""Data that is read a part at a time: one pass for a sample, training on it, and one pass to label."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from unconfound.algorithms.balance.bounds import Bound, attributes_to_bound
from unconfound.algorithms.balance.price import Price, rebalanced
from unconfound.data.confounder import Confounder, kinds_as_fitted
from unconfound.errors import InputError, counted, notice
from unconfound.estimator import fitting
from unconfound.estimator.intake import random_source
from unconfound.io.assembly import Assembled
from unconfound.streaming.runner import Part, Runner, relayed
from unconfound.streaming.sampling import Drawn, sampled
from unconfound.system.memory import require_memory

if TYPE_CHECKING:
    from unconfound.estimator.base import Clusterer
    from unconfound.model.labelling import Labelled

_SMALLEST_SAMPLE, _LARGEST_SAMPLE = 10_000, 200_000
_COPIES_IN_THE_SOLVER = 6


@dataclass(frozen=True)
class Piece:
    """One piece's result."""

    ids: pd.Series
    is_numbered: bool
    truth: pd.Series | None
    groups: Confounder
    embedding: np.ndarray
    costs: np.ndarray


@dataclass(frozen=True)
class Totals:
    """What is kept of every row: a few bytes, or under a bound its costs and embedding too."""

    labels: np.ndarray
    confidence: np.ndarray
    confounder: Confounder
    truth: pd.Series | None
    price: Price | None


def fit(
    model: "Clusterer", parts: Sequence[Part], runner: Runner, each_piece: Callable[[Piece], None] | None = None
) -> tuple[Drawn, "Labelled", Totals]:
    """The sample, the blind result on it, and the result on all rows."""
    bound, size = Bound.checked(model.max_gap, model.min_ratio, model.intersections), model._resolved_recipe().max_rows
    model._checked_settings()
    _require_room(parts, bound, model.n_clusters if isinstance(model.n_clusters, int) else 20)
    size = int(np.clip(size or _LARGEST_SAMPLE, _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
    drawn = sampled(parts, runner, size, random_source(model.random_state))
    data = drawn.data
    notice(f"Read {counted(drawn.n_rows, 'row')} in parts. Until all are labelled, counts are of {len(data.ids):,}.")
    result = fitting.fit(model, data.dataset, None, data.confounder, data.keep, solve_bound=False)
    del model.labels_  # until every row has one
    totals = _labelled(model, parts, runner, bound, each_piece, is_new=False)
    model.labels_, model.balance_ = totals.labels, totals.price
    return drawn, result, totals


def predict(
    model: "Clusterer",
    parts: Sequence[Part],
    runner: Runner,
    bound: Bound | None,
    each_piece: Callable[[Piece], None] | None = None,
) -> Totals:
    _require_room(parts, bound, model.n_clusters_)
    return _labelled(model, parts, runner, bound, each_piece, is_new=True)


def _require_room(parts: Sequence[Part], bound: Bound | None, n_clusters: int) -> None:
    n_rows = sum(part.n_rows for part in parts)
    if bound is not None:
        remedy = "Fit on a part, and solve the bound on each part with predict."
        require_memory(n_rows * (4 * n_clusters * _COPIES_IN_THE_SOLVER + 400), f"A bound on {n_rows:,} rows", remedy)
    require_memory(
        100 * n_rows, f"Keeping the labels of {n_rows:,} rows", "Fit on some files, and run predict on the rest."
    )


def _labelled(
    model: "Clusterer",
    parts: Sequence[Part],
    runner: Runner,
    bound: Bound | None,
    each_piece: Callable[[Piece], None] | None,
    *,
    is_new: bool,
) -> Totals:
    traveller = copy.copy(model)
    traveller.progress, traveller.labels_, traveller.balance_ = None, np.empty(0, int), None
    labels, confidence, groups, truth, whole = [], [], [], [], []
    outcomes = runner.each(partial(_label, traveller), parts)
    for outcome in relayed(outcomes) if is_new else outcomes:  # at a fit, the sample has said it all
        piece = outcome.result
        if each_piece is not None:
            each_piece(piece)
        labels.append(piece.costs.argmin(1).astype(np.int16))
        confidence.append(softmax(-piece.costs, axis=1).max(1).astype(np.float32))
        groups.append(piece.groups)
        truth += [] if piece.truth is None else [piece.truth]
        whole += [] if bound is None else [(piece.costs, piece.embedding)]
    if not labels:
        raise InputError("The data holds no rows.")
    totals = Totals(
        np.concatenate(labels).astype(np.intp),
        np.concatenate(confidence),
        Confounder.joined(groups),
        pd.concat(truth, ignore_index=True) if truth else None,
        None,
    )
    if bound is None:
        return totals
    costs, embedding = map(np.concatenate, zip(*whole, strict=True))
    attributes = attributes_to_bound(totals.confounder, bound, model.intersections)
    balanced, price = rebalanced(costs, attributes, bound, embedding, model.cluster_centers_)
    certainty = softmax(-costs, axis=1)[np.arange(len(costs)), balanced].astype(np.float32)
    return replace(totals, labels=balanced, confidence=certainty, price=price)


def _label(model: "Clusterer", data: Assembled, place: tuple[int, int]) -> Piece:
    views = model._new_views(data.dataset)
    kinds = kinds_as_fitted(model._variables, data.confounder)
    groups = Confounder.read(data.confounder, data.dataset.shape, *kinds, as_fitted=True)
    embedding, costs = model._placed(views, groups if model._labels_use_groups and groups.variables else None)
    return Piece(data.ids, data.is_numbered, data.truth, groups, embedding.astype(np.float32), costs)
