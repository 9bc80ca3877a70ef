"""A score for scikit-learn's searches, which needs no true labels."""

from typing import Any

import numpy as np

from unconfound.algorithms.effects import Regression
from unconfound.data.confounder import kinds_as_fitted
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import some_rows
from unconfound.errors import InputError
from unconfound.estimator.intake import read_confounder
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Encoded, label

_MOST_ROWS = 3_000  # the silhouette costs the square of their number
_WORST = -1.0


def score(fitted: Fitted, dataset: Dataset, confounder: Any) -> float:
    """The mean silhouette, in the features without the groups' means and never in the model's own embedding.

    A network can draw any clusters apart in its embedding, while the features are the same for every candidate.
    """
    from sklearn.metrics import silhouette_score  # slow to import

    if fitted.novelty is None or fitted.atlas is None:
        raise InputError("This model is from a release that kept nothing to score with. Fit it again.")
    rows = some_rows(dataset.shape[0], _MOST_ROWS, np.random.default_rng(0))
    encoded = Encoded.of(fitted, dataset[rows])
    points = fitted.novelty.space(encoded.views)[:, :-1]
    groups = None
    if confounder is None:
        points = points @ fitted.atlas.blinding
    else:
        kinds = kinds_as_fitted(fitted.variables, confounder, fitted.settings)
        groups = read_confounder(dataset, confounder, *kinds, as_fitted=True)[rows]
        regression = Regression(groups.design())
        points = points - regression.fitted(regression.coefficients(points))
    labels = label(fitted, encoded, groups).costs.argmin(1)
    return float(silhouette_score(points, labels)) if 1 < len(np.unique(labels)) < len(labels) else _WORST
