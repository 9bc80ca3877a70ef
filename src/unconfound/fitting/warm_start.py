"""A fit that starts from an earlier model, and keeps its numbers and names."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import squared_distances
from unconfound.data.sample_weights import effective_size
from unconfound.errors import FitWarning, InputError, NoveltyWarning
from unconfound.findings import warn, withheld
from unconfound.model.changes import VANISHED, ClusterChanges
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.judging import checked_for_novelty
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.model.method import Solution
from unconfound.model.novelty import NOVEL

_MOSTLY_NOVEL = 0.5  # of a cluster's rows


@dataclass(frozen=True)
class Earlier:
    """What the earlier model says of the new rows."""

    fitted: Fitted
    probabilities: np.ndarray
    is_novel: np.ndarray
    weights: np.ndarray  # of the rows; 0 for one that the fit does not train on

    @classmethod
    def of(cls, fitted: Fitted, dataset: Dataset, covariates: Covariates) -> "Earlier":
        _warn_of_lost_roles(fitted, covariates)
        try:
            with withheld():  # the changes are reported after the fit
                encoded = Encoded.of(fitted, dataset)
        except InputError as error:
            raise InputError(f"The earlier model (like) cannot label these rows. {error}") from error
        probabilities = softmax(-label(replace(fitted, rule=None), encoded).costs, axis=1)
        weights = np.ones(len(probabilities)) if covariates.weights is None else covariates.weights
        with withheld():
            novelty = checked_for_novelty(fitted, encoded).get("novelty", np.zeros(len(weights)))
        return cls(fitted, probabilities, novelty > NOVEL, weights)

    def among(self, ordinary: np.ndarray) -> "Earlier":
        """Judged by the rows that the fit trains on. Outliers are novel too, but no cluster is to be made for them."""
        weights = np.zeros(len(self.weights))
        weights[ordinary] = self.weights[ordinary]
        is_novel = self.is_novel & (weights > 0)
        n_novel = int(is_novel.sum())
        is_beyond_chance = n_novel > 0 and self.fitted.novelty.scorer.are_many(n_novel, int(np.count_nonzero(weights)))
        return replace(self, is_novel=is_novel & is_beyond_chance, weights=weights)

    @property
    def novel_share(self) -> float:
        return float(self.weights[self.is_novel].sum() / (self.weights.sum() or 1))

    def warn_if_mostly_novel(self) -> None:
        if self.novel_share >= _MOSTLY_NOVEL:
            warn(
                f"{self.novel_share:.0%} of the rows lie far from everything the earlier model (like) was fitted on, "
                "so the numbers, names and changes that follow from it may mean little. Check the columns' units, or "
                "fit without it.",
                NoveltyWarning,
            )

    @property
    def shares(self) -> np.ndarray:
        """Of its own training rows, as the method labelled them."""
        fitted = self.fitted
        if fitted.weighting is not None:
            sizes = np.bincount(fitted.tree.clusters(), fitted.weighting.of_leaves)
        elif fitted.price is not None:
            sizes = fitted.price.sizes_before
        else:
            sizes = fitted.sizes[1:]
        return sizes / (sizes.sum() or 1)

    @property
    def has_a_new_kind(self) -> bool:
        """Where most rows are novel, all have drifted."""
        return 0 < self.novel_share < _MOSTLY_NOVEL

    def n_clusters(self, allowed: range) -> int:
        """As many as still have rows, and one more for rows unlike any that it saw."""
        return int(np.clip(self._is_present().sum() + self.has_a_new_kind, allowed[0], allowed[-1]))

    def start(self, n_clusters: int) -> np.ndarray:
        """Probabilities of at most that many clusters. Those of a row of a new kind are all 0."""
        n_kept = max(1, n_clusters - self.has_a_new_kind)
        present = np.flatnonzero(self._is_present())
        probabilities = self.probabilities[:, present] + 1e-12
        centres = self.fitted.centres[present]
        while len(centres) > n_kept:  # by Ward's criterion
            sizes = self.weights @ probabilities
            costs = squared_distances(centres, centres) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
            stays, joins = sorted(divmod(int((costs + np.diag(np.full(len(sizes), np.inf))).argmin()), len(sizes)))
            centres[stays] = np.average(centres[[stays, joins]], axis=0, weights=sizes[[stays, joins]])
            probabilities[:, stays] += probabilities[:, joins]
            centres, probabilities = np.delete(centres, joins, 0), np.delete(probabilities, joins, 1)
        is_familiar = ~(self.is_novel & self.has_a_new_kind & (n_clusters > len(centres)))
        return probabilities / probabilities.sum(1, keepdims=True) * is_familiar[:, None]

    def _is_present(self) -> np.ndarray:
        familiar = self.weights * ~(self.is_novel & self.has_a_new_kind)
        now = np.bincount(self.probabilities.argmax(1), familiar, self.fitted.n_clusters) / (familiar.sum() or 1)
        return (now > VANISHED * self.shares) | (now == now.max())

    def overlap(self, labels: np.ndarray, n_clusters: int) -> np.ndarray:
        """Earlier clusters, and last the new kind × these clusters."""
        inside = labels != OUTLIER
        n_earlier = self.fitted.n_clusters
        earlier = np.where(self.is_novel & self.has_a_new_kind, n_earlier, self.probabilities.argmax(1))
        cells = earlier[inside] * n_clusters + labels[inside]
        table = np.bincount(cells, self.weights[inside], (n_earlier + 1) * n_clusters)
        return table.reshape(-1, n_clusters) / table.sum()

    def renumbered(self, solution: Solution, labels: np.ndarray) -> Solution:
        """Each cluster takes the number of the earlier one that it shares most rows with, if there are that many."""
        n_clusters = len(solution.centres)
        overlap = np.zeros((max(n_clusters, self.fitted.n_clusters), n_clusters))
        overlap[: self.fitted.n_clusters] = self.overlap(labels, n_clusters)[:-1]
        _, order = linear_sum_assignment(overlap[:n_clusters], maximize=True)
        return replace(solution, centres=solution.centres[order], order=order)

    def succeeded_by(self, fit: Fit) -> Fit:
        """With the record of the changes, and the earlier names."""
        fitted, rows = fit.fitted, fit.rows
        overlap = self.overlap(rows.labels, fitted.n_clusters)
        n_rows = 1 / (1 / effective_size(self.weights) + 1 / self._effective_rows())
        changes = ClusterChanges(self.fitted.names, self.shares, overlap, n_rows)
        names = {cluster: changes.names[source] for cluster, source in changes.heirs().items()}
        named = fitted.with_names({cluster: name for cluster, name in names.items() if not name.isdecimal()})
        return replace(fit, fitted=replace(named, changes=changes))

    def _effective_rows(self) -> float:
        """The number of equal rows that would give its `shares` as precisely."""
        n_rows = max(int(self.fitted.sizes[1:].sum()), 1)
        weighting = self.fitted.weighting
        if weighting is None:
            return n_rows
        # A file that does not say is taken to have had weights as uneven as these.
        return weighting.effective_rows or n_rows * effective_size(self.weights) / int(np.count_nonzero(self.weights))


def _warn_of_lost_roles(earlier: Fitted, covariates: Covariates) -> None:
    """Warn of columns that the earlier fit had beside its features, and that this one lacks."""
    for role, remedy, is_lost in (
        ("weights", "sample_weight (--weights)", earlier.weighting is not None and covariates.weights is None),
        ("a confounder", "confounder (--confounder)", earlier.variables and not covariates.confounder.variables),
    ):
        if is_lost:
            warn(
                f"The earlier model (like) was fitted with {role} and this one is not, so its clusters may differ for "
                f"that alone. Pass {remedy}.",
                FitWarning,
            )
