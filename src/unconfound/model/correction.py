"""Corrected features for a method that has no decoder: each row moved by the effects of its groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.effects import WithinClasses
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import cluster_means, dense, has_gaps, side_by_side
from unconfound.encoding.gaps import Filler
from unconfound.errors import DataWarning, counted
from unconfound.findings import warn
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Labelled
from unconfound.model.mapping import known_effects
from unconfound.system.memory import require_memory

_PRIOR_ROWS = 10  # with which a cluster's own effects are drawn to those that all clusters share
_ROWS_TO_GUESS_FROM = 5_000  # enough for a forest, and light enough to send to a worker
_COPIES = 5  # of the dense features, in float64


@dataclass(frozen=True)
class Correction:
    """The groups' effects on the features, fitted within the clusters and the kept factors' strata."""

    filler: Filler | None
    shared: np.ndarray
    own: dict[int, np.ndarray]  # what each cluster adds to those
    confounder: Confounder  # of some of the rows, from which a later chunk's unknown groups are guessed
    embedding: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, rows: Labelled) -> "Correction":
        return _fitted_on(fitted, rows)[0]

    def __call__(self, fitted: Fitted, rows: Labelled, to: Any) -> Any:
        """Move other rows to the group `to`."""
        rng = np.random.default_rng(0)
        joined = side_by_side(rows.views)
        if has_gaps(joined):
            joined = (self.filler or Filler.fit(joined, rng))(joined)
        confounder = rows.confounder.recoded(self.confounder.variables)
        if np.isnan(confounder.codes).any():
            both = replace(confounder, codes=np.vstack([self.confounder.codes, confounder.codes]))
            confounder = both.imputed(np.vstack([self.embedding, rows.embedding]), rng)[len(self.embedding) :]
        return self.moved(fitted, dense(joined).astype(np.float64), confounder, rows.costs.argmin(1), to)

    def moved(self, fitted: Fitted, features: np.ndarray, confounder: Confounder, clusters: np.ndarray, to: Any) -> Any:
        """Move these features in place, and return them in the original columns and units."""
        design = confounder.design()
        target = Confounder.constant(confounder.variables, to, 1).design()
        features += target @ self.shared - design @ self.shared
        for cluster, own in self.own.items():
            members = np.flatnonzero(clusters == cluster)
            features[members] += target @ own - design[members] @ own
        return fitted.encoding.invert(features)


def moved_to_group(fitted: Fitted, rows: Labelled, to: Any) -> Any:
    """Move rows to the group `to`, by the effects that they themselves show."""
    correction, features, confounder = _fitted_on(fitted, rows)
    return correction.moved(fitted, features, confounder, rows.costs.argmin(1), to)


def moved_as_fitted(fitted: Fitted, rows: Labelled, to: Any) -> Any:
    """Move new rows to the group `to`, by the effects that the model keeps. None of them need be in that group."""
    space, reference = fitted.novelty.space, fitted.reference
    if unknown := int(np.isnan(rows.confounder.recoded(fitted.variables).codes).any(1).sum()):
        warn(
            f"The group of {counted(unknown, 'row')} is unknown or new to the model, so its own effect stays in the "
            "corrected features. To take it out, cluster these rows together with the others.",
            DataWarning,
        )
    target = Confounder.constant(fitted.variables, to, 1)
    shifts = known_effects(fitted, reference, target) - known_effects(fitted, reference, rows.confounder)
    joined = side_by_side(rows.views)
    if has_gaps(joined):
        joined = Filler.fit(joined, np.random.default_rng(0))(joined)
    return fitted.encoding.invert(dense(joined) + shifts @ space.axes.T / space.weights)


def _fitted_on(fitted: Fitted, rows: Labelled) -> tuple[Correction, np.ndarray, Confounder]:
    """Fit the effects. Also gives the features and the groups, with their gaps filled."""
    joined = side_by_side(rows.views)
    require_memory(
        8 * _COPIES * joined.shape[0] * joined.shape[1], "Correcting the features", "Leave out --correct-to."
    )
    rng = np.random.default_rng(0)
    filler = Filler.fit(joined, rng) if has_gaps(joined) else None
    features = dense(joined if filler is None else filler(joined)).astype(np.float64)
    covariates = rows.covariates.imputed(rows.embedding, rng)
    confounder = covariates.confounder
    design = confounder.design()
    clusters = rows.costs.argmin(1)
    kept_strata = np.zeros_like(clusters) if covariates.kept is None else covariates.kept.strata()
    classes, _ = pd.factorize(kept_strata * fitted.n_clusters + clusters)

    shared = WithinClasses(design, classes).effects(features)
    residuals = features - design @ shared
    residuals -= cluster_means(residuals, classes, classes.max() + 1)[classes]
    own = {}
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        own_design = design[members]
        gram = (own_design.T @ own_design).toarray() + _PRIOR_ROWS * np.eye(design.shape[1])
        own[int(cluster)] = np.linalg.solve(gram, own_design.T @ residuals[members])
    few = confounder.sample(_ROWS_TO_GUESS_FROM, rng)
    return Correction(filler, shared, own, confounder[few], rows.embedding[few]), features, confounder
