"""The work of one child process. Each contender gets its own on each task, so that its peak memory is its own."""

import resource
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import contenders
from benchmarks.catalogue import TASKS
from benchmarks.tasks import Task
from unconfound.data.covariates import Covariates

_warm: set[str] = set()


def build(name: str, data: Path, cache: Path) -> None:
    task = TASKS[name](data)
    optional = {key: value for key in ("c", "known", "shape") if (value := getattr(task, key)) is not None}
    np.savez(cache, *task.views, y=task.y, **optional)


def measure(contender: str, cache: Path, seeds: list[int]) -> list[dict[str, Any]]:
    with np.load(cache) as file:
        views = [file[key] for key in file if key.startswith("arr_")]
        task = Task(views, file["y"], file.get("c"), file.get("known"), file.get("shape"))
    if contender not in _warm:
        contenders.run(contender, task, 0, warm_up=True)
        _warm.add(contender)
    outcomes = [contenders.run(contender, task, seed) for seed in seeds]
    peak = peak_mib()
    return [
        {"seed": seed, **scores(task, outcome.labels), "seconds": outcome.seconds, "peak_mib": peak}
        for seed, outcome in zip(seeds, outcomes, strict=True)
    ]


def peak_mib(usage: resource.struct_rusage | None = None) -> float:
    """Of this process, unless another's usage is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def scores(task: Task, labels: np.ndarray | None) -> dict[str, float]:
    from unconfound import metrics
    from unconfound.data.confounder import Confounder

    if labels is None:
        return {}
    scores = {score.__name__: score(task.y, labels) for score in (metrics.accuracy, metrics.nmi, metrics.ari)}
    if task.c is not None:
        (groups,) = (
            Covariates(Confounder.read(task.c, task.c.shape, categorical=[] if task.c.dtype.kind == "f" else [0]))
            .groups()
            .values()
        )
        scores["leakage"] = metrics.leakage(labels, groups)
        for balance in (metrics.balance_ratio, metrics.balance_share):
            scores[balance.__name__] = balance(labels, groups, n_clusters=task.k)
    return scores
