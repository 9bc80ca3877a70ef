"""A score for scikit-learn's searches, which needs no true labels."""

import numpy as np

from unconfound.algorithms.effects import Regression
from unconfound.data.matrices import some_rows
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.model.fitted import Fitted
from unconfound.model.intake import read_for_model
from unconfound.model.labelling import Encoded, label

_MOST_ROWS = 3_000  # the silhouette costs the square of their number
_WORST = -1.0


def score(fitted: Fitted, given: Rows) -> float:
    """The mean silhouette, in the features without the groups' means and never in the model's own embedding.

    A network can draw any clusters apart in its embedding, while the features are the same for every candidate.
    """
    from sklearn.metrics import silhouette_samples  # slow to import

    dataset = given.dataset
    weights = read_weights(given.weights, dataset)
    weights = np.ones(dataset.shape[0]) if weights is None else weights
    rows = np.flatnonzero(weights)
    rows = rows[some_rows(len(rows), _MOST_ROWS, np.random.default_rng(0))]
    encoded = Encoded.of(fitted, dataset[rows])
    points = fitted.novelty.space(encoded.views)[:, :-1]
    groups = None
    if given.confounder is None:
        points = points @ fitted.reference.squeeze
    else:
        groups = read_for_model(fitted, given, as_fitted=True)[rows]
        points = points - Regression(groups.confounder.design()).explained(points)
    labels = label(fitted, encoded, groups).costs.argmin(1)
    if not 1 < len(np.unique(labels)) < len(labels):
        return _WORST
    return float(np.average(silhouette_samples(points, labels), weights=weights[rows]))
