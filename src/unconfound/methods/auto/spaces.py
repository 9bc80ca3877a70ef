"""The corrections that Auto tries. Each gives a space in which to look for clusters."""

from collections.abc import Callable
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
from unconfound.data.matrices import Matrix, dense, leading_components, on_sphere
from unconfound.encoding.joint_pca import JointPCA
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.model.method import Problem
from unconfound.system.threads import at_once

_MOST_PATCHES = 120
_FEWEST_PATCHES = 4
_ROWS_A_PATCH = 20
# The effects are fitted along with at most this many clusters. More would only cut classes up.
_CLUSTERS_FOR_EFFECTS = 10
_ROWS_A_CLUSTER_FOR_EFFECTS = 10
_NEIGHBOURS_FOR_NOISE = 5
_NEIGHBOURS_IN_THE_GRAPH = 15
_ROWS_A_NEIGHBOUR = 12  # in a small table, so that a row's neighbours can all be of its class
_MOST_SPARE_COMPONENTS = 50
_WIDEST_TABLE = 300  # encoded columns; among more, no single one makes a gap
_ROWS_FOR_GRAIN = 1_000
# A column is discrete if this share of its sorted values equal the one that is a twentieth of the rows further on.
_FEW_VALUES, _TIED = 20, 0.6


@dataclass
class Source:
    """Features to correct, and what the corrections share. The effect of a kept factor stays in every result."""

    components: np.ndarray  # with some to spare, since the groups' effects use up the first ones
    covariates: Covariates  # with no unknown value
    share: float  # how much of each correction to apply, from 0 to 1
    recipe: AutoRecipe
    grain: np.ndarray | None = None  # the covariance that columns of few values add to the components

    @property
    def confounder(self) -> Confounder:
        return self.covariates.confounder

    @cached_property
    def groupings(self) -> Groupings:
        return Groupings.of(self.covariates)

    @property
    def n_clusters(self) -> int:
        return int(np.clip(len(self.components) // _ROWS_A_CLUSTER_FOR_EFFECTS, 1, _CLUSTERS_FOR_EFFECTS))

    @cached_property
    def kinds(self) -> np.ndarray:
        """A number for each row, which only its copies share."""
        return np.unique(self.components.sum(1).round(9), return_inverse=True)[1]

    @cached_property
    def gains(self) -> np.ndarray:
        """The scale of each row's group."""
        strata = self.confounder.strata()
        return corrections.gains(self.components, strata)[strata] ** self.share

    @cached_property
    def rows(self) -> np.ndarray:
        """The components, with every group on one scale."""
        return self.components / self.gains[:, None]

    @cached_property
    def shifts(self) -> np.ndarray:
        """What the confounder adds to each row. Whatever a kept factor could explain as well is left to that factor."""
        design = self.groupings.design()
        kept = self.covariates.kept
        if not design.shape[1]:
            return np.zeros_like(self.rows)
        both = design if kept is None else sparse.hstack([design, kept.design()], format="csr")
        sample = self.confounder.sample(rows_for_effects(both.shape[1], self.n_clusters), np.random.default_rng(0))
        effects = additive_fit(self.rows[sample], both[sample], self.n_clusters, None)[0]
        if kept is not None:
            of_kept = Regression(kept.design()[sample])
            own = _residuals(design[sample].toarray(), of_kept)
            effects = linalg.pinv(own, atol=1e-3) @ _residuals(both[sample] @ effects, of_kept)
        shifts = design @ effects
        return shifts - shifts.mean(0)

    @cached_property
    def shifted(self) -> np.ndarray:
        shifted = (self.rows - self.share * self.shifts)[:, : self.recipe.components]
        return shifted - shifted.mean(0)

    @cached_property
    def centred(self) -> np.ndarray:
        """A second opinion on the shifts: the rows less plain group means, which need no guess at the clusters."""
        rows = self.within_kept_strata(lambda rows, members: _residuals(rows, Regression(members)), self.rows)
        return leading_components(rows - rows.mean(0), self.recipe.components)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each row's nearest in its own group, or in any if some of the effect is to stay."""
        confounder = self.confounder if self.share == 1 else Confounder.read(None, self.rows.shape)
        return nearest_peers(
            self.shifted, Peers.of(confounder, PEERS_A_CLUSTER * self.n_clusters), _NEIGHBOURS_FOR_NOISE
        )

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
            n_patches = min(_MOST_PATCHES, max(_FEWEST_PATCHES, len(rows) // _ROWS_A_PATCH), len(rows))
            return corrections.locally_shifted(rows, memberships, n_patches, self.recipe.rounds)

        return self.within_kept_strata(correct, rows)


@dataclass(frozen=True)
class Space:
    """Corrected rows, with the neighbours that their clusterings share."""

    name: str
    rows: np.ndarray
    points: np.ndarray  # the rows on a sphere, where neighbours are found
    neighbours: np.ndarray
    graph: sparse.csr_array

    @classmethod
    def of(cls, name: str, rows: np.ndarray) -> "Space":
        rows = rows - rows.mean(0)
        points = on_sphere(rows)
        neighbours = nearest(points, min(_NEIGHBOURS_IN_THE_GRAPH, 1 + len(rows) // _ROWS_A_NEIGHBOUR))
        return cls(name, rows, points, neighbours, graphs.neighbour_graph(neighbours))


def _residuals(targets: np.ndarray, regression: Regression) -> np.ndarray:
    return targets - targets.mean(0) - regression.explained(targets)


def _at_whitened_noise(source: Source) -> np.ndarray:
    width = source.shifted.shape[1]
    grain = np.zeros((width, width)) if source.grain is None else source.grain[:width, :width]
    return source.locally_shifted(corrections.whitened_noise(source.shifted, source.neighbours, grain))


def _at_evened_scales(source: Source) -> np.ndarray:
    return source.locally_shifted(corrections.evened_scales(source.shifted))


def _stretched(source: Source) -> np.ndarray:
    return source.within_kept_strata(corrections.matched_moments, source.shifted)


def _after_group_means(source: Source) -> np.ndarray:
    return source.locally_shifted(source.centred)


@dataclass(frozen=True)
class Correction:
    function: Callable[[Source], np.ndarray]
    name_alone: str | None  # what it is called when there is nothing to remove; None if it then repeats another


# The most useful first, since a quick search takes only the first few.
CORRECTIONS = {
    "local shifts at whitened noise": Correction(_at_whitened_noise, "whitened noise"),
    "local shifts at evened scales": Correction(_at_evened_scales, "evened scales"),
    "local shifts after group means": Correction(_after_group_means, "the rows as they are"),
    "shift and stretch": Correction(_stretched, None),
}


def components_of(problem: Problem, recipe: AutoRecipe) -> tuple[JointPCA, np.ndarray]:
    """Fit the components and their grain, with one to spare for each direction that the groups' means may take."""
    count = recipe.components + min(max(problem.confounder.width - 1, 0), _MOST_SPARE_COMPONENTS)
    joint_pca = JointPCA.fit(problem.views, problem.rng, even=True, factors=problem.view_factors, components=count)
    axes = joint_pca.projection.axes
    variances = np.concatenate([_variances_of_discrete_columns(view) for view in problem.views])
    return joint_pca, axes.T * variances @ axes


def _variances_of_discrete_columns(view: Matrix) -> np.ndarray:
    """0 for the others. Gaps that were filled in add a few values to a column, which is still discrete."""
    if view.shape[1] > _WIDEST_TABLE:
        return np.zeros(view.shape[1])
    sample = np.sort(dense(view[:: view.shape[0] // _ROWS_FOR_GRAIN + 1]), axis=0)
    lag = max(1, len(sample) // _FEW_VALUES)
    is_discrete = (sample[lag:] == sample[:-lag]).sum(0) > len(sample) * _TIED
    return np.nan_to_num(sample.var(0)) * is_discrete


def spaces(source: Source) -> list[Space]:
    removes = bool(source.confounder.variables and source.share)
    _ = source.shifted, source.centred  # worked out once, before the threads share them
    return at_once(
        partial(_space, title, correction, source)
        for name, correction in list(CORRECTIONS.items())[: source.recipe.corrections]
        if (title := name if removes else correction.name_alone)
    )


def _space(title: str, correction: Correction, source: Source) -> Space:
    return Space.of(title, correction.function(source))
