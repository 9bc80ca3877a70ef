"""The figures of a comparison."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from unconfound import metrics
from unconfound.algorithms.balance.bounds import Attribute, achieved
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix, is_blank, some_rows
from unconfound.encoding.joint_pca import JointPCA
from unconfound.evaluation.measurements import TRUTH_SCORES
from unconfound.evaluation.structure import NeighbourPairs
from unconfound.io.runs import Run
from unconfound.system.library_warnings import ignoring

_ROWS_FOR_STRUCTURE = 4_000  # as many as an audit samples


class MethodScorer:
    """Scores each method's runs on the same pairs of neighbours. Of several confounders, the worst counts."""

    def __init__(
        self, views: list[Matrix], confounder: Confounder, count: int, truth: Any, rng: np.random.Generator
    ) -> None:
        self.groups = Covariates(confounder).groups()
        self.truth = truth
        self.n_clusters = count

        # Rows that lack a view would be each other's neighbours for what they lack.
        whole = np.flatnonzero(~np.any([is_blank(view) for view in views], 0))
        self.rows = whole[some_rows(len(whole), _ROWS_FOR_STRUCTURE, rng)]
        sample = [view[self.rows] for view in views]
        self.pairs = None
        if len(self.rows) > 1 and not np.isnan(confounder.codes[self.rows]).all(0).any():
            with ignoring(category=ConvergenceWarning):
                self.pairs = NeighbourPairs(
                    JointPCA.fit(sample, rng)(sample), Covariates(confounder[self.rows]), count, rng
                )

        scores = [] if truth is None else [score.__name__ for score in TRUTH_SCORES]
        self.columns = [*scores, "leakage", "structure_kept", "max_gap", "balance_share", "stability", "seconds"]

    def row(self, runs: list[Run]) -> dict[str, Any]:
        """One method's line of the table: the means over its runs, and how well the runs agree."""
        figures = [self._figures(run.labels) | {"seconds": run.seconds} for run in runs]
        means = pd.DataFrame(figures, dtype=float).mean()
        agreements = [metrics.ari(first.labels, second.labels) for first, second in combinations(runs, 2)]
        return {**means, "stability": np.mean(agreements) if agreements else np.nan, "error": None}

    def _figures(self, labels: np.ndarray) -> dict[str, float | None]:
        figures: dict[str, float | None] = {}
        if self.truth is not None:
            figures |= {score.__name__: score(self.truth, labels) for score in TRUTH_SCORES}
        if self.pairs is not None:
            figures["structure_kept"] = self.pairs.structure(labels[self.rows]).worst
        if groups := list(self.groups.values()):
            figures["leakage"] = max(metrics.leakage(labels, each) for each in groups)
            figures["max_gap"], _ = achieved(labels, Attribute.all_of(self.groups, intersections=False))
            figures["balance_share"] = min(
                metrics.balance_share(labels, each, n_clusters=self.n_clusters) for each in groups
            )
        return figures
