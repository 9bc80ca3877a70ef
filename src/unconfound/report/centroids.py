"""A model's centroids as its decoder draws them in each group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.data.variables import Variable
from unconfound.encoding.images import as_picture
from unconfound.io.results import features_table
from unconfound.model import labelling
from unconfound.model.fitted import Fitted
from unconfound.report.pictures import picture_addresses

_MOST_CLUSTERS, _MOST_GROUPS, _MOST_FEATURES = 20, 6, 6


@dataclass(frozen=True)
class Centroids:
    """Either pictures or values, by cluster and then by group."""

    confounder: str
    groups: list[str]
    features: list[str]
    cells: list[list[str]] | list[list[list[float]]]

    @classmethod
    def of(cls, model: Fitted | None) -> "Centroids | None":
        """Under the first confounder, with any others held at their first group or their mean."""
        if model is None or not model.variables or not (model.solution.decoder and model.solution.decoder.takes_groups):
            return None
        first, *others = model.variables
        held = {each.name: each.mean if each.groups is None else each.groups[0] for each in others}
        values = _values(first)
        decoded = [labelling.decoded(model, model.centres, held | {first.name: value}) for value in values]
        groups = [value if isinstance(value, str) else f"{value:.4g}" for value in values]
        clusters = range(min(model.n_clusters, _MOST_CLUSTERS))
        if shape := model.encoding.image_shape:
            images = [np.asarray(each).reshape(-1, *shape) for each in decoded]
            return cls(first.name, groups, [], [picture_addresses(as_picture(i[k]) for i in images) for k in clusters])
        tables = [features_table(each).select_dtypes("number") for each in decoded]
        if tables[0].empty or {"text", "image"} & set(model.encoding.treatments().values()):
            return None  # an encoder's features mean nothing to a reader
        if "counts" in model.encoding.treatments().values():
            telling = tables[0].map(np.log1p).std()
        else:
            telling = tables[0].std() / pd.concat(tables).std()
        columns = np.sort(np.argsort(-telling.fillna(0).to_numpy(), kind="stable")[:_MOST_FEATURES])
        cells = [[table.iloc[k, columns].tolist() for table in tables] for k in clusters]
        return cls(first.name, groups, [str(name) for name in tables[0].columns[columns]], cells)


def _values(variable: Variable) -> list[str] | list[float]:
    if variable.groups is None:
        return [variable.mean + steps * variable.spread for steps in (-1, 0, 1)]
    return variable.groups[:_MOST_GROUPS]
