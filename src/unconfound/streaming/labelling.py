"""The pass that labels every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Bound, attributes_to_bound
from unconfound.algorithms.balance.price import Price, rebalanced
from unconfound.data.confounder import Confounder, kinds_as_fitted
from unconfound.errors import InputError
from unconfound.io.assembly import Assembled
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import confidence, encoded, label
from unconfound.streaming.runner import Part, Runner, relayed
from unconfound.system.memory import require_memory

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


def require_room(parts: Sequence[Part], bound: Bound | None, n_clusters: int) -> None:
    n_rows = sum(part.n_rows for part in parts)
    if bound is not None:
        remedy = "Fit on a part, and solve the bound on each part with predict."
        require_memory(n_rows * (4 * n_clusters * _COPIES_IN_THE_SOLVER + 400), f"A bound on {n_rows:,} rows", remedy)
    require_memory(
        100 * n_rows, f"Keeping the labels of {n_rows:,} rows", "Fit on some files, and run predict on the rest."
    )


def label_parts(
    fitted: Fitted,
    parts: Sequence[Part],
    runner: Runner,
    bound: Bound | None,
    each_piece: Callable[[Piece], None] | None = None,
    *,
    is_new: bool = True,
) -> Totals:
    if is_new:
        require_room(parts, bound, fitted.n_clusters)
    labels, confidences, groups, truth, whole = [], [], [], [], []
    outcomes = runner.each(partial(_label, fitted.without_rows()), parts)
    for outcome in relayed(outcomes) if is_new else outcomes:  # at a fit, the sample has said it all
        piece = outcome.result
        if each_piece is not None:
            each_piece(piece)
        labels.append(piece.costs.argmin(1).astype(np.int16))
        confidences.append(confidence(piece.costs, labels[-1]).astype(np.float32))
        groups.append(piece.groups)
        truth += [] if piece.truth is None else [piece.truth]
        whole += [] if bound is None else [(piece.costs, piece.embedding)]
    if not labels:
        raise InputError("The data holds no rows.")
    totals = Totals(
        np.concatenate(labels).astype(np.intp),
        np.concatenate(confidences),
        Confounder.joined(groups),
        pd.concat(truth, ignore_index=True) if truth else None,
        None,
    )
    if bound is None:
        return totals
    costs, embedding = map(np.concatenate, zip(*whole, strict=True))
    attributes = attributes_to_bound(totals.confounder, bound, fitted.settings["intersections"])
    balanced, price = rebalanced(costs, attributes, bound, embedding, fitted.solution.centres)
    certainty = confidence(costs, balanced).astype(np.float32)
    return replace(totals, labels=balanced, confidence=certainty, price=price)


def _label(fitted: Fitted, data: Assembled, place: tuple[int, int]) -> Piece:
    kinds = kinds_as_fitted(fitted.variables, data.confounder)
    views = encoded(fitted, data.dataset)
    groups = Confounder.read(data.confounder, data.dataset.shape, *kinds, as_fitted=True)
    rows = label(fitted, views, groups)
    return Piece(data.ids, data.is_numbered, data.truth, groups, rows.embedding.astype(np.float32), rows.costs)
