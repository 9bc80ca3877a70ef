"""The corrections that Auto tries. Each gives a space in which to look for clusters."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg, sparse

from unconfound.algorithms import corrections, graphs
from unconfound.algorithms.effects import Regression, additive_fit, rows_for_effects
from unconfound.algorithms.groupings import Groupings
from unconfound.algorithms.neighbours import PEERS_A_CLUSTER, Peers, nearest, nearest_peers
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import leading_components, on_sphere
from unconfound.deep.device import seeded_generator
from unconfound.deep.neighbour_embedding import neighbour_embedding
from unconfound.methods.auto.recipe import AutoRecipe, steps_for
from unconfound.system.threads import at_once, own_generator

_MOST_PATCHES = 120
_ROWS_A_PATCH = 20
_NEIGHBOURS_FOR_NOISE = 5
_NEIGHBOURS_TO_EMBED = 3
_NEIGHBOURS_IN_THE_GRAPH = 15
_MOST_SPARE_VECTORS = 50
_MOST_SPARE_COMPONENTS = 50


@dataclass
class Source:
    """Features to correct, and what the corrections share. The effect of a kept factor stays in every result."""

    rows: np.ndarray  # principal components, with some to spare, since the groups' effects use up the first ones
    covariates: Covariates  # with no unknown value
    n_clusters: int  # or a guess at it
    share: float  # how much of each correction to apply, from 0 to 1
    recipe: AutoRecipe
    device: str
    rng: np.random.Generator

    @property
    def confounder(self) -> Confounder:
        return self.covariates.confounder

    @cached_property
    def groupings(self) -> Groupings:
        return Groupings.of(self.covariates)

    @cached_property
    def shifts(self) -> np.ndarray:
        """What the confounder adds to each row. Whatever a kept factor could explain as well is left to that factor."""
        design = self.groupings.design()
        kept = self.covariates.kept
        if not design.shape[1]:
            return np.zeros_like(self.rows)
        both = design if kept is None else sparse.hstack([design, kept.design()], format="csr")
        sample = self.confounder.sample(rows_for_effects(both.shape[1], self.n_clusters), self.rng)
        effects = additive_fit(self.rows[sample], both[sample], self.n_clusters, self.rng)[0]
        if kept is not None:
            of_kept = Regression(kept.design()[sample])
            own = _residuals(design[sample].toarray(), of_kept)
            effects = linalg.pinv(own, atol=1e-3) @ _residuals(both[sample] @ effects, of_kept)
        shifts = design @ effects
        return shifts - shifts.mean(0)

    @cached_property
    def shifted(self) -> np.ndarray:
        return (self.rows - self.share * self.shifts)[:, : self.recipe.components]

    @cached_property
    def peers(self) -> Peers:
        """Which rows may be compared: those of one group, unless some of its effect is to stay."""
        confounder = self.confounder if self.share == 1 else Confounder.read(None, self.rows.shape)
        return Peers.of(confounder, PEERS_A_CLUSTER * self.n_clusters)

    @cached_property
    def neighbours(self) -> np.ndarray:
        return nearest_peers(self.shifted, self.peers, _NEIGHBOURS_FOR_NOISE)

    def for_one_job(self) -> "Source":
        """With a generator of its own, and all that the corrections share worked out."""
        _ = self.groupings, self.neighbours
        own = copy(self)
        own.rng = own_generator(self.rng)
        return own

    def within_kept_strata(self, correct: Callable[..., np.ndarray], rows: np.ndarray) -> np.ndarray:
        """The kept effect is set aside meanwhile, and only rows that share a kept stratum are brought together."""
        of_kept = Regression((self.covariates.kept or Confounder.read(None, rows.shape)).design())
        kept = of_kept.explained(rows)
        corrected = rows - kept
        for memberships in self.groupings.memberships if self.share else []:
            for stratum in np.unique(self.groupings.kept_strata):
                members = np.flatnonzero(self.groupings.kept_strata == stratum)
                present = np.flatnonzero(memberships[members].sum(0))
                if len(present) > 1:
                    centre = corrected[members].mean(0)
                    corrected[members] = centre + correct(corrected[members] - centre, memberships[members][:, present])
        return rows + self.share * (corrected + kept - rows)

    def locally_shifted(self, rows: np.ndarray) -> np.ndarray:
        def correct(rows: np.ndarray, memberships: sparse.csr_array) -> np.ndarray:
            n_patches = min(_MOST_PATCHES, max(self.n_clusters, len(rows) // _ROWS_A_PATCH), len(rows))
            return corrections.locally_shifted(rows, memberships, n_patches, self.recipe.rounds, self.rng)

        return self.within_kept_strata(correct, rows)


@dataclass(frozen=True)
class Space:
    """Corrected rows, with the neighbours and the spectrum that their clusterings share."""

    name: str
    rows: np.ndarray
    points: np.ndarray  # in which neighbours are found: the rows on a sphere, unless they are a neighbour embedding
    neighbours: np.ndarray
    graph: sparse.csr_array
    is_embedding: bool

    @classmethod
    def of(cls, name: str, rows: np.ndarray, n_clusters: int, *, is_embedding: bool = False) -> "Space":
        rows = rows - rows.mean(0)
        points = rows if is_embedding else on_sphere(rows)
        count = min(_NEIGHBOURS_IN_THE_GRAPH, 1 + len(rows) // (3 * n_clusters))  # under a third of a cluster
        neighbours = nearest(points, count)
        return cls(name, rows, points, neighbours, graphs.neighbour_graph(neighbours), is_embedding)

    def spectrum(self, n_clusters: int) -> np.ndarray:
        count = n_clusters + min(n_clusters + 4, _MOST_SPARE_VECTORS)
        return graphs.spectrum(self.graph, count, np.random.default_rng(0))[1]


def _residuals(targets: np.ndarray, regression: Regression) -> np.ndarray:
    return targets - targets.mean(0) - regression.explained(targets)


def _at_whitened_noise(source: Source) -> np.ndarray:
    return source.locally_shifted(corrections.whitened_noise(source.shifted, source.neighbours))


def _at_evened_scales(source: Source) -> np.ndarray:
    return source.locally_shifted(corrections.evened_scales(source.shifted))


def _stretched(source: Source) -> np.ndarray:
    return source.within_kept_strata(corrections.matched_moments, source.shifted)


def _centred_before_components(source: Source) -> np.ndarray:
    """A second opinion on the shifts: plain group means, which need no guess at the clusters."""

    def centred(rows: np.ndarray, memberships: sparse.csr_array) -> np.ndarray:
        return _residuals(rows, Regression(memberships))

    rows = source.within_kept_strata(centred, source.rows)
    return source.locally_shifted(leading_components(rows, source.recipe.components))


def _shifted(source: Source) -> np.ndarray:
    return source.shifted


def _embedded(source: Source) -> np.ndarray:
    neighbours = source.neighbours[:, :_NEIGHBOURS_TO_EMBED]
    generator = seeded_generator(source.device, source.rng)
    steps = steps_for(source.recipe.embedding_steps, len(source.rows))
    return neighbour_embedding(source.shifted, neighbours, source.peers, steps, generator)


@dataclass(frozen=True)
class Correction:
    function: Callable[[Source], np.ndarray]
    name_alone: str | None  # what it is called when there is nothing to remove; None if it then repeats another
    is_embedding: bool = False


# The most useful first, since a quick search takes only the first few.
CORRECTIONS = {
    "local shifts at whitened noise": Correction(_at_whitened_noise, "whitened noise"),
    "local shifts at evened scales": Correction(_at_evened_scales, "evened scales"),
    "shift and stretch": Correction(_stretched, None),
    "local shifts after group means": Correction(_centred_before_components, None),
    "one shift a group": Correction(_shifted, "the rows as they are"),
    "a neighbour embedding": Correction(_embedded, "a neighbour embedding", is_embedding=True),
}


def components_for(confounder: Confounder, recipe: AutoRecipe) -> int:
    """With one to spare for each direction that the groups' means may take up."""
    return recipe.components + min(max(confounder.width - 1, 0), _MOST_SPARE_COMPONENTS)


def spaces(source: Source) -> list[Space]:
    return made(space_jobs(source))


def space_jobs(source: Source) -> list[Callable[[], Space]]:
    removes = bool(source.confounder.variables and source.share)
    return [
        partial(_space, title, correction, source.for_one_job())
        for name, correction in list(CORRECTIONS.items())[: source.recipe.corrections]
        if (title := name if removes else correction.name_alone)
    ]


def made(jobs: list[Callable[[], Space]]) -> list[Space]:
    return at_once(reversed(jobs))[::-1]  # the last takes longest


def _space(title: str, correction: Correction, source: Source) -> Space:
    return Space.of(title, correction.function(source), source.n_clusters, is_embedding=correction.is_embedding)
