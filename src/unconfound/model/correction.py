"""Corrected features: each row moved by the effects of its groups, at the full width of the encoding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.effects import WithinClasses
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, cluster_means, dense, has_gaps, side_by_side
from unconfound.encoding.gaps import Filler
from unconfound.errors import DataWarning, counted
from unconfound.findings import notice, warn
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Encoded, Labelled, Surveyed
from unconfound.model.mapping import adapt, known_effects
from unconfound.system.memory import require_memory

_PRIOR_ROWS = 10  # with which a cluster's own effects are drawn to those that all clusters share
_ROWS_TO_GUESS_FROM = 5_000  # enough for a forest, and light enough to send to a worker
_COPIES = 5  # of the dense features, in float64
_NARROWEST_EMBEDDING = 100  # columns, as of the smallest word vectors in use
_FEWEST_OF_EACH_SIGN = 0.25  # of an embedding's means. Its axes are arbitrary, so about half are negative.


def corrected(
    fitted: Fitted, encoded: Encoded, confounder: Confounder, to: Any, *, adapts: bool, index: pd.Index | None = None
) -> Any:
    """Move any rows to the group `to`, or else to the average group, by the effects that the model keeps.

    If it `adapts`, the effect of a new group is found from that group's rows, as in `map`.
    """
    space, reference = fitted.novelty.space, fitted.reference
    shifts = -known_effects(fitted, reference, confounder)
    if to is not None:
        shifts += known_effects(fitted, reference, Confounder.constant(fitted.variables, to, 1))
    features = _filled(encoded.views) + shifts @ space.axes.T / space.weights

    is_left = np.isnan(confounder.recoded(fitted.variables).codes).any(1)
    if adapts:
        is_new = is_left & ~np.isnan(confounder.codes).any(1)
        strata = confounder.strata()
        for stratum in np.unique(strata[is_new]):
            rows = np.flatnonzero(is_new & (strata == stratum))
            features[rows] -= _effect_of_a_new_group(fitted, encoded[rows], confounder[rows])
        is_left &= ~is_new
    if is_left.any():
        warn(
            f"The group of {counted(int(is_left.sum()), 'row')} is unknown or new to the model, so its effect stays "
            "in the corrected features. To take it out, cluster these rows together with the others.",
            DataWarning,
        )
    if to is None and _is_an_embedding(fitted):
        notice("The corrected embedding is centred, since a mean that all rows share only blurs their cosines.")
        features -= space.means
    return fitted.encoding.invert(features, index)


def _effect_of_a_new_group(fitted: Fitted, encoded: Encoded, confounder: Confounder) -> np.ndarray | float:
    """In the encoded features. A group of empty rows has none."""
    shifts = [each.shift for each in adapt(fitted, encoded, confounder).values()]
    return Surveyed.of(fitted, encoded).as_encoded(np.array(shifts)) if shifts else 0.0


def _is_an_embedding(fitted: Fitted) -> bool:
    """Whether the features are many, were not centred by the encoding, and have no origin that means anything."""
    means = fitted.novelty.space.means
    are_plain = fitted.encoding.scale == "none" and all(
        view.kind in ("numbers", "table") for view in fitted.encoding.views
    )
    rarer_sign = min((means < 0).mean(), (means > 0).mean())
    return are_plain and len(means) >= _NARROWEST_EMBEDDING and rarer_sign >= _FEWEST_OF_EACH_SIGN


@dataclass(frozen=True)
class Correction:
    """The groups' effects within each cluster and each stratum of the kept factors. Only a fit's rows show them."""

    shared: np.ndarray
    own: dict[int, np.ndarray]  # what each cluster adds to those
    confounder: Confounder  # of some of the rows, from which unknown groups are guessed
    embedding: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, rows: Labelled) -> "Correction":
        rng = np.random.default_rng(0)
        features = _filled(rows.views)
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
        return cls(shared, own, confounder[few], rows.embedding[few])

    def __call__(self, fitted: Fitted, rows: Labelled, to: Any) -> Any:
        """Move rows to the group `to`, and return them in the original columns and units."""
        confounder = rows.confounder.recoded(self.confounder.variables)
        if np.isnan(confounder.codes).any():
            both = replace(confounder, codes=np.vstack([self.confounder.codes, confounder.codes]))
            guessed = both.imputed(np.vstack([self.embedding, rows.embedding]), np.random.default_rng(0))
            confounder = guessed[len(self.embedding) :]
        design = confounder.design()
        target = Confounder.constant(confounder.variables, to, 1).design()
        features = _filled(rows.views) + (target @ self.shared - design @ self.shared)
        clusters = rows.costs.argmin(1)
        for cluster, own in self.own.items():
            members = np.flatnonzero(clusters == cluster)
            features[members] += target @ own - design[members] @ own
        return fitted.encoding.invert(features)


def _filled(views: list[Matrix]) -> np.ndarray:
    """Join the views as one dense matrix with no gaps."""
    joined = side_by_side(views)
    require_memory(8 * _COPIES * joined.shape[0] * joined.shape[1], "Correcting the features", "Give fewer rows.")
    if has_gaps(joined):
        joined = Filler.fit(joined, np.random.default_rng(0))(joined)
    return dense(joined).astype(np.float64)
