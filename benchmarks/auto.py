"""Auto on tasks and rows that it has not seen: `python -m benchmarks.auto DATA`."""

from pathlib import Path

import pandas as pd

from benchmarks import contenders
from benchmarks.generated import HELD_OUT
from benchmarks.parts import main
from benchmarks.tasks import CONFOUNDED
from unconfound import Auto, metrics

CONTENDERS = ["auto", "auto:effort=quick", "scab", "kmeans", "regress_out", "harmony", "harmony_leiden"]


def new_tasks(data: Path, seeds: list[int]) -> pd.DataFrame:
    """Mean accuracy on the generated tasks that no default was chosen on, by each part of their names."""
    runs = []
    for name, build in HELD_OUT.items():
        task = build(data)
        for seed in seeds:
            found = {each: metrics.accuracy(task.y, contenders.run(each, task, seed).labels) for each in CONTENDERS}
            runs += [{"tasks": part, **found} for part in ("all", *name.split("-"))]
    return pd.DataFrame(runs).groupby("tasks").mean()


def new_rows(data: Path, seeds: list[int]) -> pd.DataFrame:
    """Accuracy on four fifths of the rows, and on the last fifth labelled without the confounder."""
    runs = []
    for name, build in CONFOUNDED.items():
        task = build(data)
        cut = len(task.y) * 4 // 5
        for seed in seeds:
            model = Auto(task.k, random_state=seed).fit(task.X[:cut], confounder=task.c[:cut])
            fitted, new = (
                metrics.accuracy(task.y[:cut], model.labels_),
                metrics.accuracy(task.y[cut:], model.predict(task.X[cut:])),
            )
            runs += [{"task": each, "fitted": fitted, "new": new} for each in (name, "mean")]
    return pd.DataFrame(runs).groupby("task").mean()


if __name__ == "__main__":
    main("auto", __doc__, new_tasks, new_rows)
