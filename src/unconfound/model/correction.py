"""Corrected features for a method that has no decoder: each row moved by the effects of its groups."""

from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.effects import WithinClasses
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import cluster_means, dense, has_gaps, side_by_side
from unconfound.encoding.gaps import Filler
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Labelled
from unconfound.system.memory import require_memory

_PRIOR_ROWS = 10  # with which a cluster's own effects are drawn to those that all clusters share
_COPIES = 5  # of the dense features, in float64


def moved_to_group(fitted: Fitted, rows: Labelled, to: Any) -> Any:
    """In the original columns and units. The effects are fitted within the clusters and the kept factors' strata."""
    joined = side_by_side(rows.views)
    require_memory(
        8 * _COPIES * joined.shape[0] * joined.shape[1], "Correcting the features", "Leave out --correct-to."
    )
    rng = np.random.default_rng(0)
    features = dense(Filler.fit(joined, rng)(joined) if has_gaps(joined) else joined).astype(np.float64)
    covariates = rows.covariates.imputed(rows.embedding, rng)
    confounder = covariates.confounder
    design = confounder.design()
    target = Confounder.constant(confounder.variables, to, 1).design()
    clusters = rows.costs.argmin(1)
    kept_strata = np.zeros_like(clusters) if covariates.kept is None else covariates.kept.strata()
    classes, _ = pd.factorize(kept_strata * fitted.n_clusters + clusters)

    shared = WithinClasses(design, classes).effects(features)
    features += target @ shared - design @ shared
    residuals = features - cluster_means(features, classes, classes.max() + 1)[classes]
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        own_design = design[members]
        gram = (own_design.T @ own_design).toarray() + _PRIOR_ROWS * np.eye(design.shape[1])
        own = np.linalg.solve(gram, own_design.T @ residuals[members])
        features[members] += target @ own - own_design @ own
    return fitted.encoding.invert(features)
