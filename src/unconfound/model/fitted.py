"""The one record that a fit yields. It is all that labelling needs, and all that a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unconfound.algorithms import dendrograms
from unconfound.algorithms.balance.bounds import Attribute, Bound, attributes_of
from unconfound.algorithms.balance.price import Price
from unconfound.data.covariates import Covariates
from unconfound.data.variables import Variable
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError
from unconfound.model.baseline import Baseline
from unconfound.model.blind_rule import BlindRule
from unconfound.model.changes import ClusterChanges
from unconfound.model.choice import CountChoice
from unconfound.model.counts import least_size, require_room
from unconfound.model.coverage import Coverage
from unconfound.model.method import Method, Solution
from unconfound.model.names import Names, joined, told_apart
from unconfound.model.novelty import Novelty
from unconfound.model.patches import Outliers
from unconfound.model.predictors import Predictor
from unconfound.model.recipe import BaseRecipe
from unconfound.model.reference import Reference
from unconfound.model.region import TrainingRegion
from unconfound.model.revision import Revision
from unconfound.model.tree import Tree

OUTLIER = -1  # the label of a row that fits no cluster
_UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class Split:
    """One cluster, divided by a fit of its own."""

    tree: Tree  # at the level whose cluster was split
    cluster: int
    encoding: Encoding
    predictor: Predictor


@dataclass(frozen=True)
class Weighting:
    """The sampling weights of a fit."""

    column: str | None  # if they had a name
    total: float
    of_leaves: np.ndarray  # the weight of the training rows in each
    effective_rows: float | None = None  # the number of equal rows that would be as precise as those


@dataclass(frozen=True, kw_only=True)
class Labeller:
    """All that takes encoded rows to their labels. Within a fit, there is one before there is a tree."""

    method: Method
    variables: list[Variable]  # the confounders
    solution: Solution
    outliers: Outliers | None = None
    tree: Tree | None = None
    edits: list[Split | Revision] = field(default_factory=list)  # in the order in which they were made
    rule: BlindRule | None = None

    @property
    def n_clusters(self) -> int:
        return len(self.solution.centres) if self.tree is None else self.tree.n_clusters

    @property
    def splits(self) -> list[Split]:
        return [edit for edit in self.edits if isinstance(edit, Split)]

    @property
    def revisions(self) -> list[Revision]:
        return [edit for edit in self.edits if isinstance(edit, Revision)]


@dataclass(frozen=True, kw_only=True)
class Fitted(Labeller):
    """A labeller, with how it was made and what it knows of its training rows."""

    tree: Tree
    settings: Mapping[str, Any]  # the estimator's arguments
    recipe: BaseRecipe
    encoding: Encoding
    kept: list[str]  # the factors whose effect was to survive
    count: CountChoice | None  # how the number of clusters was chosen, if it was not given
    coverage: Coverage | TrainingRegion
    naming: Names | None  # None until it has any
    known_counts: np.ndarray | None  # leaves × the known labels
    weighting: Weighting | None
    labels: np.ndarray  # of the training rows
    leaves: np.ndarray | None  # of the training rows, before any bound
    price: Price | None = None  # of the bound on those
    changes: ClusterChanges | None = None
    tallied_sizes: np.ndarray | None = None  # `sizes`, where `labels` does not hold the training rows
    baseline: Baseline | None = None  # None in a model of format 1 or 2
    weighted_baseline: Baseline | None = None  # the same by weight, if the fit had weights

    def require_coverage(self) -> Coverage:
        """The one place where a model of format version 1 is refused what it cannot do."""
        if not isinstance(self.coverage, Coverage):
            raise InputError(
                "This model is from a release that kept only its clusters, so it needs a new fit to cut, split, map, "
                "score or measure novelty. Fit it again, or use predict."
            )
        return self.coverage

    @property
    def novelty(self) -> Novelty:
        return self.require_coverage().novelty

    @property
    def reference(self) -> Reference:
        return self.require_coverage().reference

    @property
    def sizes(self) -> np.ndarray:
        """The training rows that are outliers, and then those of each cluster."""
        if self.tallied_sizes is not None:
            return self.tallied_sizes
        return np.bincount(self.labels - OUTLIER, minlength=self.n_clusters + 1)

    @property
    def n_rows(self) -> int:
        return len(self.labels) if self.tallied_sizes is None else int(self.tallied_sizes.sum())

    @property
    def centres(self) -> np.ndarray:
        if self.tree.is_cut or self.edits:
            return self.tree.cluster_centres()
        return self.solution.centres

    @property
    def is_as_reviewed(self) -> bool:
        """Whether the clusters are the classes of a review, with no cut or split since."""
        return bool(self.edits) and isinstance(self.edits[-1], Revision) and not self.tree.is_cut

    @property
    def names(self) -> list[str]:
        return self.names_at(self.n_clusters)

    def names_at(self, level: int) -> list[str]:
        """The user's; or else each cluster's commonest known label; or else its traits."""
        nodes = self._nodes(level)
        naming = self._naming()
        own = told_apart(self._known_names(level) or [naming.from_traits[node] for node in nodes])
        return [naming.given[node] or name for node, name in zip(nodes, own, strict=True)]

    def given_names(self) -> dict[int, str]:
        """Those that the user has set, by cluster."""
        given = self._naming().given
        return {cluster: given[node] for cluster, node in enumerate(self._nodes(self.n_clusters)) if given[node]}

    def class_names(self) -> dict[int, str]:
        """Those that come from the user, by cluster: a given name, or else a known label. Clusters may share one."""
        known = [] if self.revisions else self._known_names(self.n_clusters)
        return {cluster: name for cluster, name in enumerate(known) if name != _UNLABELLED} | self.given_names()

    @property
    def known_labels(self) -> list[str]:
        """Those of the fit. After a review they are its classes, as the user now calls them."""
        if self.known_counts is None or not (self.edits and isinstance(self.edits[-1], Revision)):
            return self.reference.labels
        nodes, given = self._nodes(self.tree.owners[-1] + 1), self._naming().given
        owners = self.tree.owners[self.known_counts.argmax(0)]
        return [given[nodes[owner]] or label for owner, label in zip(owners, self.reference.labels, strict=True)]

    def with_names(self, names: Mapping[int, str], level: int | None = None) -> "Fitted":
        """An empty name brings back the model's own."""
        nodes = self._nodes(level or self.n_clusters)
        naming = self._naming()
        by_node = {nodes[cluster]: name for cluster, name in names.items()}
        given = [by_node.get(node, name) for node, name in enumerate(naming.given)]
        return replace(self, naming=replace(naming, given=given))

    def _nodes(self, level: int) -> list[int]:
        return dendrograms.nodes(self.tree.merges, level).tolist()

    def _naming(self) -> Names:
        none = [""] * (2 * self.tree.n_leaves - 1)
        return self.naming or Names(none, none)

    def _known_names(self, level: int) -> list[str]:
        if self.known_counts is None:
            return []
        counts = np.eye(level)[self.tree.at(level).clusters()].T @ self.known_counts
        labels = self.known_labels
        ranked = ([labels[each] for each in np.argsort(-own, kind="stable") if own[each]] for own in counts)
        # A review gave every row its class, so one of them would be a wrong name for the others' rows.
        return [joined(own if self.revisions else own[:1]) or _UNLABELLED for own in ranked]

    @property
    def least_size(self) -> int:
        """Of a cluster of the training rows; under weights, in rows of the mean weight."""
        return self.least_size_among(self.n_rows)

    def least_size_among(self, n_rows: int) -> int:
        total_weight = None if self.weighting is None else self.weighting.total
        return least_size(self.settings["min_size"], n_rows, total_weight)

    def require_room(self) -> None:
        require_room(self.n_clusters, self.least_size, int(self.sizes[1:].sum()))

    @property
    def bound(self) -> Bound | None:
        """The one that is met by moving rows. A blind model only aims at its own."""
        return None if self.settings["blind"] else bound_of(self.settings)

    @property
    def aim(self) -> Bound | None:
        return bound_of(self.settings) if self.settings["blind"] else None

    @property
    def groups(self) -> dict[str, list[str] | None]:
        return {variable.name: variable.groups for variable in self.variables}

    def attributes(self, covariates: Covariates, is_inside: np.ndarray) -> list[Attribute]:
        """These rows' groups as this model counts them. A row that is not inside a cluster is of unknown group."""
        covariates = replace(covariates, weights=covariates.relative_weights())
        return attributes_of(covariates, self.settings["intersections"], self.settings["pool_under"], is_inside)

    def with_settings(self, **changes: Any) -> "Fitted":
        return replace(self, settings={**self.settings, **changes})

    def without_rows(self) -> "Fitted":
        """The model without its training rows' labels, which is light enough to send to a worker."""
        return replace(self, labels=np.empty(0, np.intp), leaves=None, price=None).with_settings(progress=None)


def bound_of(settings: Mapping[str, Any]) -> Bound | None:
    return Bound.checked(settings["max_gap"], settings["min_ratio"], settings["intersections"])
