"""Confidence, novelty and mapping on real tasks: `python -m benchmarks.new_rows DATA`."""

from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import tasks
from benchmarks.parts import main
from unconfound import Auto

TEN = (
    "pancreas_mice",
    "pbmc_chemistries",
    "starmap_cortex",
    "flow_labs",
    "stool_storage",
    "bearings_position",
    "gas_drift",
    "sports_subject",
    "vowels",
    "office31",
)
_PAIRS = 6  # of classes, to cut the new groups to


def auroc(ordinary: np.ndarray, unusual: np.ndarray) -> float:
    if not len(ordinary) or not len(unusual):
        return np.nan
    return roc_auc_score(np.repeat([0, 1], [len(ordinary), len(unusual)]), np.concatenate([ordinary, unusual]))


def in_new_groups(task: tasks.Task) -> np.ndarray:
    """The last quarter of the groups."""
    n_groups = task.c.max() + 1
    return task.c >= n_groups - max(1, round(n_groups / 4))


def confidence(data: Path, seed: int) -> Iterator[dict]:
    """A row is right if its cluster is matched to its class, one to one."""
    for name, build in tasks.REAL.items():
        task = build(data)
        model = Auto(task.k, random_state=seed).fit(task.X, confounder=task.c)
        clusters, classes = linear_sum_assignment(pd.crosstab(model.labels_, task.y), maximize=True)
        class_of = dict(zip(np.unique(model.labels_)[clusters], classes, strict=True))
        is_right = np.array([class_of[cluster] for cluster in model.labels_]) == task.y
        sureness = model.predict_proba(task.X).max(1)
        yield {
            "task": name,
            "accuracy": is_right.mean(),
            "confidence": sureness.mean(),
            "difference": abs(sureness.mean() - is_right.mean()),
            "AUROC": auroc(sureness[~is_right], sureness[is_right]),
        }


def novelty(data: Path, seed: int) -> Iterator[dict]:
    """The class of middle size is left out. New rows are a random quarter, and then the new groups, through `map`."""
    for name in TEN:
        task = tasks.REAL[name](data)
        rng = np.random.default_rng(seed)
        is_left_out = task.y == np.argsort(np.bincount(task.y), kind="stable")[task.k // 2]
        is_new = rng.random(len(task.y)) < 0.25
        old = ~is_new & ~is_left_out
        model = Auto(task.k - 1, effort="quick", random_state=seed).fit(task.X[old], confounder=task.c[old])
        ordinary = model.novelty(task.X[is_new & ~is_left_out])
        figures = {
            "left-out class": auroc(ordinary, model.novelty(task.X[is_new & is_left_out])),
            "scrambled": auroc(ordinary, model.novelty(rng.permuted(task.X[is_new & ~is_left_out], axis=0))),
            "columns reordered": auroc(ordinary, model.novelty(rng.permutation(task.X[is_new & ~is_left_out], axis=1))),
            "false alarms": np.mean(ordinary > 0.99),
        }
        is_new = in_new_groups(task)
        old = ~is_new & ~is_left_out
        model = Auto(task.k - 1, effort="quick", random_state=seed).fit(task.X[old], confounder=task.c[old])
        scores = model.map(task.X[is_new], confounder=task.c[is_new])["novelty"].to_numpy()
        ordinary = scores[~is_left_out[is_new]]
        figures["class in new groups"] = auroc(ordinary, scores[is_left_out[is_new]])
        yield {"task": name, **figures, "alarms in new groups": np.mean(ordinary > 0.99)}


def out_of_scope(data: Path, seed: int) -> Iterator[dict]:
    task = tasks.real("clinc150", data, "y_coarse")
    is_new = np.random.default_rng(seed).random(len(task.y)) < 0.25
    model = Auto(task.k, random_state=seed).fit(task.X[~is_new])
    ordinary = model.novelty(task.X[is_new])
    unusual = model.novelty(np.load(data / "real" / "clinc150.npz")["X_novel"])
    alarms = {"over 0.99": np.mean(unusual > 0.99), "false alarms": np.mean(ordinary > 0.99)}
    yield {"task": "clinc150", "AUROC": auroc(ordinary, unusual), **alarms}


def centred(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return rows - pd.DataFrame(rows).groupby(groups).transform("mean").to_numpy()


def mapping(data: Path, seed: int) -> Iterator[dict]:
    """Accuracy on the new groups. A loss is on the rows of two classes, once the groups hold no others.

    "map" scores the likeliest labels, and "assigned" counts each unassigned row as wrong.
    """
    for name in TEN:
        task = tasks.REAL[name](data)
        is_new = in_new_groups(task)
        (X, y, c), (X_new, y_new, c_new) = (
            [each[rows] for each in (task.X, task.y, task.c)] for rows in (~is_new, is_new)
        )
        model = Auto(task.k, random_state=seed).fit(X, confounder=c, known=y)
        pca = PCA(min(50, X.shape[1]), random_state=0).fit(centred(X, c))
        peer = LogisticRegression(max_iter=500).fit(pca.transform(centred(X, c)), y)

        rng = np.random.default_rng(seed)
        pairs = [np.isin(y_new, rng.choice(np.unique(y_new), 2, replace=False)) for _ in range(_PAIRS)]
        is_right: dict[str, list[np.ndarray]] = {"map": [], "assigned": [], "peer": []}
        for rows in [np.ones(len(y_new), bool), *pairs]:
            mapped = model.map(X_new[rows], confounder=c_new[rows])
            is_right["map"].append(mapped["likeliest"].to_numpy() == y_new[rows].astype(str))
            is_right["assigned"].append(mapped["label"].to_numpy() == y_new[rows].astype(str))
            is_right["peer"].append(peer.predict(pca.transform(centred(X_new[rows], c_new[rows]))) == y_new[rows])
        figures = {}
        for tool, (whole, *cut) in is_right.items():
            losses = [whole[rows].mean() - own.mean() for rows, own in zip(pairs, cut, strict=True)]
            figures |= {tool: whole.mean(), f"{tool}'s loss": np.mean(losses)}
        yield {"task": name, **figures}


def by_task(part: Callable[[Path, int], Iterator[dict]]) -> Callable[[Path, list[int]], pd.DataFrame]:
    """Each task's mean over the seeds, and the mean of those."""

    @wraps(part)
    def table(data: Path, seeds: list[int]) -> pd.DataFrame:
        runs = pd.DataFrame(run for seed in seeds for run in part(data, seed))
        means = runs.groupby("task", sort=False).mean()
        means.loc["mean"] = means.mean()
        return means

    return table


if __name__ == "__main__":
    main("new_rows", __doc__, *map(by_task, (confidence, novelty, out_of_scope, mapping)))
