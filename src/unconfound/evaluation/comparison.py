"""The figures of a comparison, and the method that they pick."""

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
from unconfound.errors import listing
from unconfound.evaluation.measurements import TRUTH_SCORES
from unconfound.evaluation.structure import NeighbourPairs
from unconfound.io.runs import Run
from unconfound.system.library_warnings import ignoring

_ROWS_FOR_STRUCTURE = 4_000  # as many as an audit samples
_NEGLIGIBLE = 0.01  # a difference in score, which counts as none even where the seeds agree

MEANINGS = {
    "score": "structure_kept less leakage; leakage that is only the groups' unlike mix of clusters is not charged",
    "spread": "the standard deviation of the score between the seeds",
    "structure_kept": "how far similar rows share a cluster, within and across groups: 0 is chance, and 1 is always",
    "leakage": "how much the clusters tell about the confounder: 0 is nothing, and 1 is all that they could",
    "max_gap": "the most by which a group's share of a cluster differs from its share of all rows",
    "balance_share": "the least share that a group has of a cluster",
    "stability": "how well the seeds' labels agree, as an adjusted Rand index",
    "seconds": "the time of one fit",
    "accuracy": "the share of rows whose cluster is matched with their known class; it plays no part in the pick",
    "nmi": "the normalised mutual information with the known classes",
    "ari": "the adjusted Rand index with the known classes",
}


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

    def table(self, rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
        """Set the methods' lines one under another, and mark the one with the highest score."""
        columns = [*self.columns, "error", "score", "spread"]
        table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="method"), columns)
        return table.assign(pick=table["score"].rank(method="first", ascending=False) == 1)

    def row(self, runs: list[Run]) -> dict[str, Any]:
        """One method's line of the table: the means over its runs, and how well the runs agree."""
        figures = pd.DataFrame([self._figures(run.labels) | {"seconds": run.seconds} for run in runs], dtype=float)
        agreements = [metrics.ari(first.labels, second.labels) for first, second in combinations(runs, 2)]
        stability = np.mean(agreements) if agreements else np.nan
        return {**figures.mean(), "spread": figures["score"].std(), "stability": stability, "error": None}

    def _figures(self, labels: np.ndarray) -> dict[str, float | None]:
        figures: dict[str, float | None] = {}
        if self.truth is not None:
            figures |= {score.__name__: score(self.truth, labels) for score in TRUTH_SCORES}
        structure = None if self.pairs is None else self.pairs.structure(labels[self.rows])
        leakages = {name: metrics.leakage(labels, each) for name, each in self.groups.items()}
        figures["score"] = figures["structure_kept"] = None if structure is None else structure.worst
        if structure and structure.worst is not None:
            charged = (leakage for name, leakage in leakages.items() if not structure.is_only_a_mix(name))
            figures["score"] = structure.worst - max(charged, default=0.0)
        if leakages:
            figures["leakage"] = max(leakages.values())
            figures["max_gap"], _ = achieved(labels, Attribute.all_of(self.groups, intersections=False))
            figures["balance_share"] = min(
                metrics.balance_share(labels, each, n_clusters=self.n_clusters) for each in self.groups.values()
            )
        return figures


def pick_in_words(table: pd.DataFrame) -> str:
    """Say which method to use, and which others come within the spread between seeds."""
    if not table["pick"].any():
        return "There is no pick, since no method gave clusters that could be scored."
    name = table["pick"].idxmax()
    score, spread = table.loc[name, ["score", "spread"]]
    told = f"Pick {name}: it has the highest score, {score:.2f}"
    if np.isnan(spread):
        return f"{told}. One seed cannot show if its lead is chance, so run more (--seeds 3)."
    others = table.drop(name)
    margins = np.hypot(others["spread"], spread).clip(lower=_NEGLIGIBLE)
    close = listing(others.index[score - others["score"] <= margins])
    rivals = f"As good within that spread: {close}." if close else "No other comes within that spread."
    return f"{told} ± {spread:.2f} between seeds. {rivals}"


def figures_of(table: pd.DataFrame) -> pd.DataFrame:
    """Take the columns that were measured, in the order of their meanings."""
    return table[[name for name in MEANINGS if name in table]].dropna(axis=1, how="all")
