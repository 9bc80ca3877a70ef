"""Some rows as the user gave them: their features, and every column that has another role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import Dataset, stacked_tables
from unconfound.data.matrices import dense


@dataclass(frozen=True)
class Rows:
    """All the rows of a small input, or one part of a large one. `Covariates` holds their roles once checked.

    From a file or from Dask each role is a pandas object, which slicing and joining need. From Python it is as given.
    """

    dataset: Dataset
    ids: pd.Series
    confounder: Any = None
    keep: Any = None
    known: Any = None
    weights: Any = None
    truth: pd.Series | None = None
    labels: pd.Series | None = None  # clusters to audit
    embedding: Any = None  # the space that those were found in
    is_numbered: bool = False  # the ids are only the rows' numbers
    outcomes: pd.DataFrame | None = None
    samples: Any = None

    @classmethod
    def of(cls, dataset: Dataset, **roles: Any) -> "Rows":
        """Rows in memory, under their index or their numbers."""
        index = dataset.index
        ids = pd.RangeIndex(dataset.shape[0]) if index is None else index
        return cls(dataset, ids.to_series(), is_numbered=index is None, **roles)

    @classmethod
    def joined(cls, chunks: Sequence["Rows"]) -> "Rows":
        """Their rows, one after the other."""
        first = chunks[0]
        dataset = Dataset.joined([chunk.dataset for chunk in chunks])
        tables = {name: stacked_tables([getattr(chunk, name) for chunk in chunks]) for name in _tables(first)}
        if _is_a_matrix(first.embedding):
            tables["embedding"] = np.concatenate([dense(chunk.embedding) for chunk in chunks])
        return replace(first, dataset=dataset, **tables)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        tables = {name: table.iloc[rows] for name, table in _tables(self).items()}
        if _is_a_matrix(self.embedding):
            tables["embedding"] = self.embedding[rows]
        return replace(self, dataset=self.dataset[rows], **tables)

    @property
    def layout(self) -> list[str]:
        """What all parts of a file must share: the kind of id, and the features' names or else their shape."""
        layout = [f"{self.ids.name} as {pd.api.types.infer_dtype(self.ids)}"]
        for view in self.dataset.views.values():
            if isinstance(view, pd.DataFrame):
                layout += [str(name) for name in view]
            else:
                layout.append(str(view.shape[1:]))
        return layout


def _is_a_matrix(embedding: Any) -> bool:
    return embedding is not None and not isinstance(embedding, pd.DataFrame)


def _tables(rows: Rows) -> dict[str, Any]:
    """The fields that are pandas objects, with an entry for each row."""
    return {name: table for name, table in vars(rows).items() if isinstance(table, pd.Series | pd.DataFrame)}
