"""What a model file must not give away: a mean of so few rows that one of them could be told from it."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN, pooled_means
from unconfound.errors import OutputWarning, listing
from unconfound.findings import warn
from unconfound.model.fitted import Fitted
from unconfound.model.heads import Classifier, Landmarks, Logits
from unconfound.model.reference import Reference
from unconfound.model.region import TrainingRegion
from unconfound.model.revision import Revision
from unconfound.model.tree import Tree


def fit_to_store(fitted: Fitted) -> Fitted:
    """Pool the model's small means. Where the labels rest on a tiny cluster's own centre, it stays, with a warning."""
    trees = [*(edit.tree for edit in fitted.edits), fitted.tree]
    is_classified = [
        isinstance(getattr(fitted.solution.predictor, "head", None), Classifier | Logits),
        *(isinstance(edit, Revision) for edit in fitted.edits),
    ]
    solution = fitted.solution
    for position, tree in enumerate(trees):
        sizes = np.bincount(tree.owners, tree.sizes)
        is_tiny = (sizes > 0) & (sizes < FEWEST_IN_A_MEAN)
        if not is_tiny.any():
            continue
        if not is_classified[position] or sizes.mean() < FEWEST_IN_A_MEAN:
            warn(
                f"The model file holds the means of under {FEWEST_IN_A_MEAN} rows, for the clusters "
                f"{listing(np.unique(tree.clusters()[is_tiny[tree.owners]]))}. Share it only with those who may see "
                "these rows, or ask for fewer clusters.",
                OutputWarning,
            )
            continue
        trees[position] = replace(tree, centres=pooled_means(tree.centres, tree.sizes, tree.owners, across=True))
        if position == 0:
            solution = replace(
                solution, centres=pooled_means(solution.centres, sizes, np.arange(len(sizes)), across=True)
            )
    edits = [replace(edit, tree=tree) for edit, tree in zip(fitted.edits, trees, strict=False)]
    return _pooled(replace(fitted, tree=trees[-1], edits=edits, solution=solution))


def _pooled(record: Any) -> Any:
    """Pool the small means in a record and all its parts. Only a model of format 1 or 2 has any."""
    match record:
        case Tree():
            return replace(record, centres=pooled_means(record.centres, record.sizes, record.owners, across=False))
        case Reference():
            return replace(
                record, prototypes=pooled_means(record.prototypes, record.sizes, record.classes, across=True)
            )
        case Landmarks():
            return replace(record, places=pooled_means(record.places, record.sizes, record.labels, across=False))
        case TrainingRegion():  # it does not say how many rows each centre had
            middle = record.landmarks.mean(0, keepdims=True)
            return TrainingRegion(
                middle, record.radius + float(np.linalg.norm(record.landmarks - middle, axis=1).max())
            )
        case list():
            return [_pooled(each) for each in record]
    if not is_dataclass(record) or isinstance(record, type):
        return record
    return replace(record, **{each.name: _pooled(getattr(record, each.name)) for each in fields(record)})
