"""From encoded views to an embedding and each cluster's cost. Every method ends in one of these three."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy.special import log_softmax, logsumexp

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, chunks, dense, is_blank, squared_distances, unit_rows
from unconfound.encoding.gaps import Filler, without_gaps
from unconfound.encoding.projection import Projection
from unconfound.model.heads import Centroids, Head, Placed
from unconfound.model.network import Network
from unconfound.model.preprocessor import Preprocessor

_NARROWEST = 1_000  # so that a chunk of rows stays in the cache on its way through a network


@dataclass(frozen=True)
class JoinedViews:
    """The views side by side, through one encoder and a head."""

    preprocessor: Preprocessor
    encoder: Network
    head: Head
    fillers: list[Filler] = field(default_factory=list)  # for each view or for all, if gaps can reach it

    def __call__(self, views: list[Matrix]) -> Placed:
        return self.head(self.encoder(self._inputs(views)))

    def in_float32(self, views: list[Matrix]) -> Placed:
        """Twice as fast. The last digits then depend on the rows beside each, and a wild row may come out as NaN."""
        with np.errstate(all="ignore"):
            return self.head(self.encoder(self._inputs(views).astype(np.float32)).astype(np.float64))

    def _inputs(self, views: list[Matrix]) -> np.ndarray:
        if self.fillers:
            views = without_gaps(self.fillers, views)
        return self.preprocessor(views)


@dataclass(frozen=True)
class ViewInput:
    """One view's way to its own encoder."""

    filler: Filler
    projection: Projection | None

    def __call__(self, view: Matrix) -> np.ndarray:
        filled = self.filler(view)
        return dense(filled).astype(np.float64) if self.projection is None else self.projection(filled)


@dataclass(frozen=True)
class VotingViews:
    """Each view that a row has gives a code of unit length, and votes by its distance to the centroids."""

    inputs: list[ViewInput]
    encoders: list[Network]
    centres: np.ndarray  # the views' side by side
    sharpness: float

    def __call__(self, views: list[Matrix]) -> Placed:
        centres = np.split(self.centres, len(views), axis=1)
        present = [~is_blank(view)[:, None] for view in views]
        codes = []
        log_votes = np.full((views[0].shape[0], len(self.centres)), -np.inf)
        for view, to_input, encoder, own, has in zip(views, self.inputs, self.encoders, centres, present, strict=True):
            code = encoder(to_input(view))
            codes.append(unit_rows(code))
            vote = log_softmax(-self.sharpness * squared_distances(codes[-1], own), axis=1)
            log_votes = np.logaddexp(log_votes, np.where(has, vote, -np.inf))
        log_assignment = log_votes - logsumexp(log_votes, axis=1, keepdims=True)
        # The expected centroid stands in for a view that a row lacks.
        assignment = np.exp(log_assignment)
        filled = [np.where(has, code, assignment @ own) for has, code, own in zip(present, codes, centres, strict=True)]
        return np.hstack(filled), -log_assignment


@dataclass(frozen=True)
class Effects:
    """`row ≈ offset + design @ coefficients`. `span` holds the directions of the effects."""

    coefficients: np.ndarray
    offset: np.ndarray
    mean: np.ndarray
    span: np.ndarray

    def projected_out(self, centred: np.ndarray) -> np.ndarray:
        return centred - centred @ self.span @ self.span.T


@dataclass(frozen=True)
class Residuals:
    """A known group's effect is subtracted. For any other row, the directions of all effects are projected out."""

    preprocessor: Preprocessor
    encoder: Network
    effects: Effects
    head: Centroids

    def __call__(self, views: list[Matrix]) -> Placed:
        rows = self.effects.projected_out(self.encoder(self.preprocessor(views)) - self.effects.mean)
        return replace(self.head, centres=self.effects.projected_out(self.head.centres))(rows)

    def in_groups(self, views: list[Matrix], groups: Confounder) -> Placed:
        rows = (
            self.encoder(self.preprocessor(views)) - self.effects.offset - groups.design() @ self.effects.coefficients
        )
        rows, costs = self.head(rows)
        if len(unknown := np.flatnonzero(np.isnan(groups.codes).any(1))):
            rows[unknown], costs[unknown] = self([view[unknown] for view in views])
        return rows, costs


Predictor: TypeAlias = JoinedViews | VotingViews | Residuals


def runs_of_rows(views: list[Matrix], narrowest: int = _NARROWEST) -> list[slice]:
    """The chunks in which rows go through a predictor."""
    width = sum(view.shape[1] for view in views)
    return list(chunks(views[0].shape[0], width, narrowest))


def placed(
    predictor: Predictor, views: list[Matrix], groups: Confounder | None = None, *, roughly: bool = False
) -> Placed:
    """For any number of rows. `groups` is in the codes of the fit, and only `Residuals` looks at it."""
    found = []
    for run in runs_of_rows(views):
        chunk = [view[run] for view in views]
        if groups is not None and isinstance(predictor, Residuals):
            found.append(predictor.in_groups(chunk, groups[run]))
        elif roughly and isinstance(predictor, JoinedViews):
            found.append(predictor.in_float32(chunk))
        else:
            found.append(predictor(chunk))
    embedding, costs = zip(*found, strict=True)
    return np.concatenate(embedding), np.concatenate(costs)
