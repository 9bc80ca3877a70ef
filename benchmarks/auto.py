"""Auto on new tasks, on new rows, and without each of its parts: `python -m benchmarks.auto DATA`."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import contenders
from benchmarks.catalogue import TASKS
from benchmarks.generated import HELD_OUT
from benchmarks.parts import main
from benchmarks.tasks import CONFOUNDED, MORE, REAL
from unconfound import Auto, metrics
from unconfound.methods.auto.fit import _shares_of_rows
from unconfound.methods.auto.hierarchy import Hierarchy
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search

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


def left_out(data: Path, seeds: list[int], names: Sequence[str] = (*REAL, *MORE, *CONFOUNDED)) -> pd.DataFrame:
    """What the vote's accuracy gains without each correction, and without each kind of candidate."""
    runs = []
    for name, seed in product(names, seeds):
        task = TASKS[name](data)[: AutoRecipe().max_rows]
        with (
            patch("unconfound.fitting.solving.wild_rows_of", return_value=[]),  # so that the search has every row
            patch.object(Hierarchy, "of", wraps=Hierarchy.of) as grown,
        ):
            contenders.run("auto", task, seed)
        runs.append({each: metrics.accuracy(task.y, labels) for each, labels in _votes(grown.call_args[0][0], task.k)})
    table = pd.DataFrame(runs)
    gains = table.sub(table["nothing"], axis=0).fillna(0)
    return pd.DataFrame({"accuracy": table["nothing"].mean() + gains.mean(), "least": gains.min(), "most": gains.max()})


def _votes(search: Search, n_clusters: int) -> Iterator[tuple[str, np.ndarray]]:
    """The rows' labels, by what was left out."""

    def labels_of(search: Search) -> np.ndarray:
        return _shares_of_rows(search, search.vote(n_clusters), None).argmax(1)

    yield "nothing", labels_of(search)
    for space in search.spaces:
        with patch("unconfound.methods.auto.search.spaces", return_value=[s for s in search.spaces if s is not space]):
            yield space.name, labels_of(Search.of(search.source, n_clusters))
    candidates = search.candidates(n_clusters, is_final=True)
    kinds = [reduce(str.removeprefix, (f"{s.name} with " for s in search.spaces), each.name) for each in candidates]
    for kind in dict.fromkeys(kinds):
        kept = [each for each, own in zip(candidates, kinds, strict=True) if own != kind]
        with patch.object(Search, "candidates", return_value=kept):
            yield kind, labels_of(search)


if __name__ == "__main__":
    main("auto", __doc__, new_tasks, new_rows, left_out)
