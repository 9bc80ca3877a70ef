"""Auto with no number of clusters given: `python -m benchmarks.levels DATA`. Every figure is an ARI, or seconds."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import tasks
from benchmarks.parts import main
from unconfound import Auto, metrics


def best(truth: np.ndarray, labelings: list[np.ndarray]) -> float:
    return max(metrics.ari(truth, labels) for labels in labelings)


def real_tasks(data: Path, seeds: list[int]) -> pd.DataFrame:
    runs = []
    for name, build in tasks.REAL.items():
        task = build(data)
        has_coarse = "y_coarse" in np.load(data / "real" / f"{name}.npz")
        for seed in seeds:
            start = time.perf_counter()
            model = Auto("auto", random_state=seed).fit(task.X, confounder=task.c)
            fitted = time.perf_counter()
            cut = model.cut(task.k)
            seconds = {"fit seconds": fitted - start, "cut seconds": time.perf_counter() - fitted}
            levels = list(model.levels_.to_numpy().T)
            figures = {
                "classes": task.k,
                "chosen": model.n_clusters_,
                "default": metrics.ari(task.y, model.labels_),
                "best level": best(task.y, levels),
                "cut": metrics.ari(task.y, cut.labels_),
                "coarse": best(tasks.real(name, data, "y_coarse").y, levels) if has_coarse else np.nan,
            }
            runs += [{"task": each, **figures, **seconds} for each in (name, "mean")]
    return pd.DataFrame(runs).groupby("task").mean().loc[[*tasks.REAL, "mean"]]


def clinc150(data: Path, seeds: list[int]) -> pd.DataFrame:
    """Each tool's best level for each truth. A peer's noise counts as one more cluster."""
    from evoc import EVoC
    from sklearn.cluster import HDBSCAN

    task, coarse = tasks.real("clinc150", data), tasks.real("clinc150", data, "y_coarse")
    runs = []
    for seed in seeds:
        levels = Auto("auto", random_state=seed).fit(task.X).levels_
        found = {
            "Auto": list(levels.to_numpy().T),
            "EVoC": EVoC(random_state=seed).fit(task.X).cluster_layers_,
            "HDBSCAN": [HDBSCAN(size, copy=True).fit_predict(task.X) for size in (5, 10, 25, 100)],
        }
        print("Auto's levels:", *levels.columns)
        runs += [
            {"tool": tool, "150 intents": best(task.y, own), "10 domains": best(coarse.y, own)}
            for tool, own in found.items()
        ]
    return pd.DataFrame(runs).groupby("tool").mean()


def junk(data: Path, seeds: list[int]) -> pd.DataFrame:
    """Five planted clusters in three batches, and 3% of rows drawn evenly from the box around them."""
    runs = []
    for width in (5, 10, 20, 50):
        for seed in seeds:
            rng = np.random.default_rng(seed)
            truth, batch = rng.integers(5, size=3_000), rng.integers(3, size=3_000)
            X = 6 * np.eye(5, width)[truth] + rng.normal(size=(3, width))[batch] + rng.normal(size=(3_000, width))
            X[:90] = rng.uniform(X.min(0), X.max(0), (90, width))
            labels = Auto(5, outliers=True, random_state=seed).fit(X, confounder=batch).labels_
            figures = {"junk found": np.mean(labels[:90] == -1), "the rest": metrics.ari(truth[90:], labels[90:])}
            runs.append({"columns": width, **figures})
    return pd.DataFrame(runs).groupby("columns").mean()


if __name__ == "__main__":
    main("levels", __doc__, real_tasks, clinc150, junk)
