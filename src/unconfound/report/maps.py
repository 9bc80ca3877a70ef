"""Rows on a plane."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from unconfound.algorithms.tsne import tsne
from unconfound.data.matrices import chunks, squared_distances
from unconfound.evaluation.clustering import Sample
from unconfound.system.threads import both_at_once, single_threaded_libraries

_MOST_POINTS = 1_200
_FEWEST_FOR_TSNE = 10
_DECIMALS = 4  # of a map's coordinates: finer than a pixel, and short in the page
_NEIGHBOURS = 5
_SHARPNESS = 3  # a neighbour twice as far, in squared distance, pulls an eighth as much


@dataclass(frozen=True)
class Maps:
    """An audit's sample on planes. Each is worked out once, when it is first needed."""

    sample: Sample

    @cached_property
    def rows(self) -> np.ndarray:
        """Positions in the sample."""
        return rows_to_draw(self.sample.labels)

    @cached_property
    def features(self) -> np.ndarray | None:
        return None if self.sample.features is None else flattened(self.sample.features[self.rows])

    @cached_property
    def embedding(self) -> np.ndarray | None:
        return None if self.sample.embedding is None else flattened(self.sample.embedding[self.rows])

    def work_out_both(self) -> None:
        """Side by side, for a page that shows both."""
        both_at_once(lambda: self.features, lambda: self.embedding)

    @property
    def main(self) -> np.ndarray:
        return cast(np.ndarray, self.features if self.embedding is None else self.embedding)


def every_row(embedding: np.ndarray, labels: np.ndarray, drawn: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """The rows that were not `drawn` on the plane lie between the nearest drawn ones of their own cluster."""
    places = np.empty((len(labels), 2), np.float32)
    for cluster in np.unique(labels):
        members = np.flatnonzero(labels == cluster)
        own = labels[drawn] == cluster
        own = own if own.any() else ~own
        for run in chunks(len(members), int(own.sum())):
            distances = squared_distances(embedding[members[run]], embedding[drawn[own]])
            nearest = np.argpartition(distances, min(_NEIGHBOURS, distances.shape[1]) - 1)[:, :_NEIGHBOURS]
            distances = np.take_along_axis(distances, nearest, 1) + 1e-30
            weights = (distances.min(1, keepdims=True) / distances) ** _SHARPNESS
            places[members[run]] = (weights[..., None] * plane[own][nearest]).sum(1) / weights.sum(1, keepdims=True)
    places[drawn] = plane
    return places


def rows_to_draw(labels: np.ndarray) -> np.ndarray:
    """Positions at random, but for a few of each cluster, which come first so that none is left out."""
    order = np.random.default_rng(0).permutation(len(labels))
    is_late = pd.Series(order).groupby(labels[order]).cumcount() >= min(
        10, _MOST_POINTS // (2 * max(labels.max(), 0) + 2)
    )
    return np.random.default_rng(0).permutation(order[np.argsort(is_late.to_numpy(), kind="stable")[:_MOST_POINTS]])


def flattened(points: np.ndarray) -> np.ndarray:
    """Two coordinates for each row, by t-SNE if there are more."""
    if points.shape[1] <= 2 or len(np.unique(points, axis=0)) < _FEWEST_FOR_TSNE:
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    with single_threaded_libraries():
        return tsne(points)


def on_the_unit_square(plane: np.ndarray) -> list[list[float]]:
    """Scale a plane to fit a page's map, and centre it."""
    plane = plane - (plane.min(0) + plane.max(0)) / 2
    return cast(list[list[float]], (0.5 + plane / (2 * plane.max() or 1.0)).astype(float).round(_DECIMALS).tolist())
