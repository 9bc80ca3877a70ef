"""What the review's page shows of the rows: their map, a row among its neighbours, and a class."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.matrices import dense, squared_distances
from unconfound.data.rows import Rows
from unconfound.encoding.readable import Features, Readable
from unconfound.errors import InputError
from unconfound.evaluation import profiles
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.evaluation.description import best_traits
from unconfound.model.labelling import Fit
from unconfound.report.explorer import portrait
from unconfound.report.maps import Maps, on_the_unit_square
from unconfound.report.pictures import picture_addresses
from unconfound.report.wording import measure

_NEIGHBOURS = 60  # with half as many, chance genes push out the markers of blood cells
_PICTURES = 8  # of them
_MOST_TESTS = 6_000  # of features, so that a question comes at once
_MOST_CELLS, _RAISED, _LONGEST_TEXT = 40, 12, 5_000  # of the row in question
_PICTURE_SIZE = 256  # of that row, since a thumbnail is too coarse to judge


class Scene:
    """The rows as the first result saw them. All but the row in question come from a sample."""

    def __init__(self, fit: Fit, rows: Rows) -> None:
        self._fit, self._rows = fit, rows
        clustering = Clustering.of(fit.rows.labels, fit.rows.covariates)
        encoded = rows.dataset, fit.fitted.encoding, fit.rows.views
        self._sample = cast(
            Sample, Sample.of(clustering, encoded, fit.rows.embedding, rows.ids, np.random.default_rng(0))
        )
        self._confounder = clustering.confounder[self._sample.rows]
        self._means = {tuple(each.columns): _means(each) for each in _of_matrices(self._sample.readable)}
        self._maps = Maps(self._sample)
        self.places = on_the_unit_square(self._maps.main)
        self.drawn = self._sample.rows[self._maps.rows]

    def id_of(self, row: int) -> str:
        return str(self._rows.ids.iloc[row])

    def of_row(self, row: int) -> dict[str, Any]:
        """Describe a row: its own cells or picture, its neighbours, and the nearest point of the map."""
        if row >= len(self._rows.ids):
            raise InputError(f"There is no row {row}.")
        own = Readable.of(self._rows.dataset, self._fit.fitted.encoding, np.array([row]), _PICTURE_SIZE)
        texts = {name: own.cells[name].iloc[0] for name in own.texts}
        cells = [(name, profiles.shown(cell.iloc[0])) for name, cell in own.cells.items() if name not in texts]
        embedding = self._fit.rows.embedding
        distances = squared_distances(embedding[[row]], embedding[self._sample.rows])[0]
        # Among few rows, so many would reach into other classes.
        nearest = np.argsort(distances, kind="stable")[
            : min(_NEIGHBOURS, len(distances) // self._fit.fitted.n_clusters)
        ]
        others = nearest[self._sample.rows[nearest] != row]
        around = self._portrait(np.isin(np.arange(len(distances)), nearest), others[:_PICTURES])
        return {
            "row": row,
            "id": self.id_of(row),
            "texts": [str(text)[:_LONGEST_TEXT] for text in texts.values() if not pd.isna(text)],
            "cells": [*self._raised(own), *cells][:_MOST_CELLS],
            "pictures": picture_addresses([own.picture(0)] if own.picture else [], _PICTURE_SIZE),
            "around": around,
            "point": int(distances[self._maps.rows].argmin()),
        }

    def of_class(self, is_member: np.ndarray) -> dict[str, Any]:
        """Describe the rows that are marked, among all rows."""
        in_the_sample = is_member[self._sample.rows]
        return self._portrait(in_the_sample, self._sample.central(in_the_sample))

    def _raised(self, own: Readable) -> list[tuple[str, str]]:
        """List one row's values in a matrix: all of a few, or else those that are furthest above their means."""
        found = []
        for each in _of_matrices(own):
            if (means := self._means.get(tuple(each.columns))) is None:
                continue
            values = pd.Series(dense(each.values)[0], each.names)
            if len(values) > _MOST_CELLS:
                values = values.iloc[np.argsort(means - values.to_numpy(), kind="stable")[:_RAISED]]
                values = values[values != 0]
            found += [(name, measure(value, each.kind)) for name, value in values.items()]
        return found

    def _portrait(self, is_member: np.ndarray, shown: np.ndarray) -> dict[str, Any]:
        sample = self._sample
        labels = (~is_member).astype(int)
        table = best_traits(sample.readable.features, labels, 2, self._confounder, most_tests=_MOST_TESTS)
        return portrait(sample.readable, sample.ids, shown, profiles.traits(table, 2)[0])


def _of_matrices(readable: Readable) -> list[Features]:
    """The features that no table's cell shows."""
    return [each for each in readable.features if each.columns[0] not in readable.cells]


def _means(features: Features) -> np.ndarray:
    values = features.values
    return np.asarray(values.mean(0) if sparse.issparse(values) else pd.DataFrame(values).mean())
