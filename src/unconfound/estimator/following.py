"""A fit that starts from an earlier model, and keeps its numbers and names."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from unconfound.data.dataset import Dataset
from unconfound.data.matrices import squared_distances
from unconfound.errors import InputError, captured_messages
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.model.method import Solution
from unconfound.model.novelty import NOVEL, are_many
from unconfound.model.succession import Succession

_VANISHED = 0.1  # of a cluster's earlier share
_MOSTLY_NOVEL = 0.5  # of a cluster's rows


@dataclass(frozen=True)
class Earlier:
    """What the earlier model says of the new rows."""

    fitted: Fitted
    probabilities: np.ndarray
    is_novel: np.ndarray  # none are, unless there are more than false alarms account for

    @classmethod
    def of(cls, fitted: Fitted, dataset: Dataset) -> "Earlier":
        try:
            with captured_messages():  # the changes are reported after the fit
                encoded = Encoded.of(fitted, dataset)
        except InputError as error:
            raise InputError(f"The earlier model (like) cannot label these rows. {error}") from error
        probabilities = softmax(-label(replace(fitted, rule=None), encoded).costs, axis=1)
        is_novel = np.zeros(len(probabilities), bool)
        if fitted.novelty is not None:
            novelty = fitted.novelty(encoded.views, encoded.gap_shares)
            is_novel = (novelty > NOVEL) & are_many(novelty, len(fitted.novelty.rarity.ordinary))
        return cls(fitted, probabilities, is_novel)

    @property
    def shares(self) -> np.ndarray:
        """Of its own training rows, as the method labelled them."""
        fitted = self.fitted
        if fitted.weighting is not None and fitted.tree is not None:
            sizes = np.bincount(fitted.tree.clusters(), fitted.weighting.of_leaves)
        elif fitted.price is not None:
            sizes = fitted.price.sizes_before
        else:
            sizes = fitted.sizes[1:]
        return sizes / (sizes.sum() or 1)

    @property
    def has_a_new_kind(self) -> bool:
        """Where most rows are novel, all have drifted."""
        return 0 < self.is_novel.mean() < _MOSTLY_NOVEL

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
            sizes = probabilities.sum(0)
            costs = squared_distances(centres, centres) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
            stays, joins = sorted(divmod(int((costs + np.diag(np.full(len(sizes), np.inf))).argmin()), len(sizes)))
            centres[stays] = np.average(centres[[stays, joins]], axis=0, weights=sizes[[stays, joins]])
            probabilities[:, stays] += probabilities[:, joins]
            centres, probabilities = np.delete(centres, joins, 0), np.delete(probabilities, joins, 1)
        is_familiar = ~(self.is_novel & self.has_a_new_kind & (n_clusters > len(centres)))
        return probabilities / probabilities.sum(1, keepdims=True) * is_familiar[:, None]

    def _is_present(self) -> np.ndarray:
        familiar = self.probabilities[~self.is_novel] if self.has_a_new_kind else self.probabilities
        now = np.bincount(familiar.argmax(1), minlength=familiar.shape[1]) / len(familiar)
        return (now > _VANISHED * self.shares) | (now == now.max())

    def overlap(self, labels: np.ndarray, n_clusters: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Earlier clusters, and last the new kind × these clusters."""
        inside = labels != OUTLIER
        n_earlier = self.fitted.n_clusters
        earlier = np.where(self.is_novel & self.has_a_new_kind, n_earlier, self.probabilities.argmax(1))
        cells = earlier[inside] * n_clusters + labels[inside]
        table = np.bincount(cells, None if weights is None else weights[inside], (n_earlier + 1) * n_clusters)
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
        overlap = self.overlap(rows.costs.argmin(1), fitted.n_clusters, rows.confounder.weights)
        n_rows = 1 / (1 / len(rows.labels) + 1 / max(len(self.fitted.labels), 1))
        succession = Succession(self.fitted.names, self.shares, overlap, n_rows)
        names = {cluster: succession.names[source] for cluster, source in succession.heirs().items()}
        named = fitted.with_names({cluster: name for cluster, name in names.items() if not name.isdecimal()})
        return replace(fit, fitted=replace(named, succession=succession))
