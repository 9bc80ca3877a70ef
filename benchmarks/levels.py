"""Auto with no number of clusters given: `python -m benchmarks.levels DATA --seeds 0 1 2`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import tasks
from benchmarks.catalogue import TASKS
from benchmarks.parts import main
from unconfound import Auto, metrics
from unconfound.model.choice import CLEAR

MANY_CLASSES = 13
_GOOD_ARI = 0.8

_LUMPS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal, 10 columns": lambda rng, n: rng.normal(size=(n, 10)),
    "normal, 80 columns": lambda rng, n: rng.normal(size=(n, 80)),
    "falling scales": lambda rng, n: rng.normal(size=(n, 20)) * 0.7 ** np.arange(20),
    "heavy tails": lambda rng, n: rng.standard_t(4, (n, 15)),
    "skewed": lambda rng, n: rng.lognormal(size=(n, 8)),
    "line": lambda rng, n: rng.random((n, 1)) + rng.normal(0, 0.01, (n, 5)),
    "square": lambda rng, n: rng.random((n, 2)),
}
_ROWS_OF_DRAWS = [40] * 10 + [150] * 7 + [600] * 2 + [2_000]


def best(truth: np.ndarray, labelings: list[np.ndarray]) -> float:
    return max(metrics.ari(truth, labels) for labels in labelings)


def is_within_two(counts: np.ndarray | int, n_classes: int) -> np.ndarray | bool:
    return (counts <= 2 * n_classes) & (n_classes <= 2 * counts)


def with_means(by_task: pd.DataFrame) -> pd.DataFrame:
    many = by_task[by_task["classes"] >= MANY_CLASSES]
    means = {f"mean of {len(by_task)}": by_task.mean(), f"{len(many)} with {MANY_CLASSES}+ classes": many.mean()}
    return pd.concat([by_task, pd.DataFrame(means).T])


def _runs(whole: tasks.Task, seeds: list[int]) -> Iterator[dict[str, float]]:
    """Every seed but the first also shuffles the rows. Its stability is its ARI with the first."""
    first = None
    for seed in seeds:
        order = np.arange(len(whole.y)) if first is None else np.random.default_rng(seed).permutation(len(whole.y))
        task = whole[order]
        model = Auto("auto", random_state=seed).fit(task.X, confounder=task.c)
        yield {
            "seed": seed,
            "classes": task.k,
            "chosen": model.n_clusters_,
            "within two": float(is_within_two(model.n_clusters_, task.k)),
            "ARI": metrics.ari(task.y, model.labels_),
            "best level's ARI": best(task.y, list(model.levels_.to_numpy().T)),
            "cut's accuracy": metrics.accuracy(task.y, model.cut(task.k).labels_),
            "clarity": model.level_summary_.clarity[model.n_clusters_],
            "stability": np.nan if first is None else metrics.ari(first[order], model.labels_),
        }
        first = model.labels_ if first is None else first


def real_tasks(data: Path, seeds: list[int], names: Sequence[str] = (*tasks.REAL, *tasks.MORE)) -> pd.DataFrame:
    """Each task's means over the seeds. A correlation is across the tasks, and the mean of each seed's own."""
    runs = pd.DataFrame({"task": name, **run} for name in names for run in _runs(TASKS[name](data), seeds))
    print(with_means(runs.drop(columns="seed").groupby("task", sort=False).mean()).round(3).to_string())
    figures = {
        f"{method.title()}'s correlation with ARI": np.mean(
            [own["clarity"].corr(own["ARI"], method) for _, own in runs.groupby("seed")]
        )
        for method in ("pearson", "spearman")
    }
    good = runs["clarity"][runs["ARI"] >= _GOOD_ARI]
    figures[f"share called clear, of {len(good)} results with an ARI of {_GOOD_ARI}"] = (good >= CLEAR).mean()
    return pd.DataFrame({"clarity": figures})


def noise(data: Path, seeds: list[int]) -> pd.DataFrame:
    """The highest clarity of any level, by shape and rows, in twenty draws of one lump in three shifted batches."""
    runs = []
    for shape, lump in _LUMPS.items():
        for seed in seeds:
            rng = np.random.default_rng(seed)
            for n_rows in _ROWS_OF_DRAWS:
                X, batch = lump(rng, n_rows), np.arange(n_rows) % 3
                X += rng.normal(0, X.std(), (3, X.shape[1]))[batch]
                model = Auto("auto", random_state=seed).fit(X, confounder=batch)
                runs.append({"shape": shape, "rows": n_rows, "clarity": model.level_summary_.clarity.max()})
    return pd.DataFrame(runs).pivot_table("clarity", "shape", "rows", "max", margins=True, margins_name="highest")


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
    main("levels", __doc__, real_tasks, noise, clinc150, junk)
