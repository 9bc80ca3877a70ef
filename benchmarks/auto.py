"""Auto on new tasks, on new rows, and without each of its corrections: `python -m benchmarks.auto DATA`."""

from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks import contenders
from benchmarks.catalogue import TASKS
from benchmarks.generated import HELD_OUT
from benchmarks.parts import main
from benchmarks.tasks import CONFOUNDED, MORE, REAL
from unconfound import Auto, metrics
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.spaces import CORRECTIONS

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


def corrections(data: Path, seeds: list[int], names: Sequence[str] = (*REAL, *MORE, *CONFOUNDED)) -> pd.DataFrame:
    """Accuracy with each of the default's corrections left out in turn, and with each of the others added."""
    usual = set(list(CORRECTIONS)[: AutoRecipe().corrections])
    variants = {"default": usual}
    variants |= {f"{'without' if each in usual else 'with'} {each}": usual ^ {each} for each in CORRECTIONS}
    runs = []
    for name in names:
        task = TASKS[name](data)
        contenders.run("auto", task, 0, warm_up=True)
        for variant, kept in variants.items():
            with patch.dict(CORRECTIONS, {each: CORRECTIONS[each] for each in CORRECTIONS if each in kept}, clear=True):
                outcomes = [contenders.run(f"auto:corrections={len(kept)}", task, seed) for seed in seeds]
            runs += [(name, variant, metrics.accuracy(task.y, each.labels), each.seconds) for each in outcomes]
    table = pd.DataFrame(runs, columns=["task", "variant", "accuracy", "seconds"])
    accuracy, seconds = (table.pivot_table(each, "task", "variant", sort=False) for each in ("accuracy", "seconds"))
    return pd.concat([accuracy, pd.DataFrame({"mean": accuracy.mean(), "seconds in all": seconds.sum()}).T])


if __name__ == "__main__":
    main("auto", __doc__, new_tasks, new_rows, corrections)
