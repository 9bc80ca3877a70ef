"""From a fitted record and some rows to their labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from unconfound.algorithms.balance.bounds import Bound, attributes_to_bound
from unconfound.algorithms.balance.price import Price, rebalanced
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, pieces
from unconfound.model.fitted import Fitted
from unconfound.model.predictors import placed


@dataclass(frozen=True)
class Labelled:
    """All that was worked out about some rows. The model does not keep it; the command writes and measures it."""

    views: list[Matrix]
    confounder: Confounder
    embedding: np.ndarray
    costs: np.ndarray
    labels: np.ndarray
    price: Price | None = None

    def columns(self) -> dict[str, np.ndarray]:
        """The outputs for each row, as every result holds them."""
        return row_outputs(self.labels, confidence(self.costs, self.labels), self.price)


def row_outputs(labels: np.ndarray, confidence: np.ndarray, price: Price | None) -> dict[str, np.ndarray]:
    moved = {} if price is None else {"moved": price.moved}
    return {"cluster": labels, "confidence": confidence, **moved}


def confidence(costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return softmax(-costs, axis=1)[np.arange(len(labels)), labels]


def encoded(fitted: Fitted, dataset: Dataset) -> list[Matrix]:
    """New rows under the encoding of the fit."""
    views = fitted.encoding.transform(dataset, fitted.method.title)
    fitted.region.warn_of_far_rows(views)
    return views


def label(fitted: Fitted, views: list[Matrix], confounder: Confounder | None = None) -> Labelled:
    """Each row by itself, before any bound."""
    confounder = confounder or Confounder.read(None, views[0].shape)
    uses_groups = fitted.method.labels_use_groups and confounder.variables
    groups = confounder.recoded(fitted.variables) if uses_groups else None
    embedding, costs = placed(fitted.solution.predictor, views, groups)
    return Labelled(views, confounder, embedding, costs, costs.argmin(1))


def balanced(fitted: Fitted, rows: Labelled, bound: Bound | None) -> Labelled:
    if bound is None:
        return rows
    attributes = attributes_to_bound(rows.confounder, bound, fitted.settings["intersections"])
    labels, price = rebalanced(rows.costs, attributes, bound, rows.embedding, fitted.solution.centres)
    return replace(rows, labels=labels, price=price)


def decoded(fitted: Fitted, codes: np.ndarray, clusters: np.ndarray, to: Any, index: pd.Index | None = None) -> Any:
    """Codes of these clusters as the decoder draws them in the group `to`, in the original columns and units."""
    decoder = fitted.solution.decoder
    if decoder is None:
        raise ValueError("the model has no decoder")
    design = Confounder.constant(fitted.variables if decoder.takes_groups else [], to, 1).design().toarray()
    centroids = fitted.solution.centres[clusters]
    runs = pieces(len(codes), max(fitted.encoding.width, design.shape[1]))
    features = np.concatenate([decoder(codes[run], centroids[run], design) for run in runs])
    return fitted.encoding.invert(features, index)
