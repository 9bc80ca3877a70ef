"""From views with gaps to the encoders' inputs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, is_blank, typical_size
from unconfound.deep.guide import COMPONENTS, Guide
from unconfound.encoding.gaps import Filler
from unconfound.encoding.projection import Projection
from unconfound.methods.fair_mvc.anchors import Anchors
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.predictors import ViewInput

# Trust, by the mean squared distance to a neighbour over that to any row. At the low end neighbours are near copies,
# and their graph falls into islands that say nothing of how the clusters lie. At the high end they are mostly noise.
_REMOTENESS, _TRUST = (0.15, 0.21, 0.3, 0.4), (0, 1, 1, 0)


@dataclass(frozen=True)
class TrainingRows:
    inputs: list[Matrix]
    shifts: list[np.ndarray | None]
    present: np.ndarray  # views × rows
    guide: Guide
    trust: float  # from 0, where the codes should keep the rows' distances, to 1, where they keep their neighbours
    anchors: Anchors | None


def prepare(
    views: list[Matrix], confounder: Confounder, n_clusters: int, recipe: FairMVCRecipe, rng: np.random.Generator
) -> tuple[list[ViewInput], TrainingRows]:
    present = np.array([~is_blank(view) for view in views])
    fillers, projections, filled, scores = [], [], [], []
    for view, has in zip(views, present, strict=True):
        seen = np.flatnonzero(has) if has.any() and not has.all() else slice(None)
        fillers.append(Filler.by_means(view[seen]) if recipe.imputation == "means" else Filler.fit(view[seen], rng))
        filled.append(fillers[-1](view))
        principal = Projection.principal(filled[-1][seen], recipe.components or COMPONENTS, rng)
        found = principal(filled[-1])
        unit = typical_size(found[seen]) * np.sqrt(found.shape[1])  # every view gets the same total variance
        projections.append(Projection(principal.centre, principal.axes / unit))
        scores.append(np.where(has[:, None], found / unit, np.nan))

    joint = np.hstack(scores)
    guide = Guide.of(
        joint if present.all() else Filler.fit(joint, rng)(joint),
        confounder,
        n_clusters,
        rng,
        with_effects=recipe.additive_effects,
        n_neighbours=recipe.neighbours if recipe.neighbour_weight else 0,
    )
    trust = _trust_in_neighbours(guide)
    anchors = Anchors.of(guide.residuals, n_clusters, recipe, rng) if recipe.anchor_weight and trust < 1 else None
    if recipe.components is None:
        raw = TrainingRows(filled, [None] * len(views), present, guide, trust, anchors)
        return [ViewInput(filler, None) for filler in fillers], raw
    edges = np.cumsum([0, *(each.shape[1] for each in scores)])
    maps, inputs, shifts = zip(*(guide.for_encoder(slice(*ends)) for ends in pairwise(edges)), strict=True)
    view_inputs = [
        ViewInput(filler, Projection(projection.centre, projection.axes @ to_inputs))
        for filler, projection, to_inputs in zip(fillers, projections, maps, strict=True)
    ]
    return view_inputs, TrainingRows(list(inputs), list(shifts), present, guide, trust, anchors)


def _trust_in_neighbours(guide: Guide) -> float:
    if guide.neighbours is None:
        return 0.0
    remoteness = np.mean((guide.residuals - guide.residuals[guide.neighbours[:, -1]]) ** 2) / 2
    return float(np.interp(remoteness, _REMOTENESS, _TRUST))
