"""Runs that several claims share, each made once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from benchmarks import contenders
from benchmarks.measure import scores
from benchmarks.tasks import TASKS, Task


class Bench:
    def __init__(self, data: Path, out: Path, seeds: list[int]) -> None:
        self.data, self.out, self.seeds, self.tasks = data, out, seeds, {}
        (out / "runs").mkdir(parents=True, exist_ok=True)

    def task(self, name: str) -> Task:
        """NAME, or NAME@SHARE for one whose confounder is known in that share of the rows."""
        base, _, share = name.partition("@")
        if base not in self.tasks:
            self.tasks[base] = TASKS[base](self.data)
        task = self.tasks[base]
        return (
            replace(task, known=np.random.default_rng(1).permutation(len(task.y)) < float(share) * len(task.y))
            if share
            else task
        )

    def labels(self, name: str, contender: str, seed: int) -> np.ndarray:
        file = self.out / "runs" / f"{quote(f'{name} {contender} {seed}')}.npy"
        if not file.exists():
            np.save(file, contenders.run(contender, self.task(name), seed).labels)
        return np.load(file)

    def table(self, tasks: Iterable[str], methods: Mapping[str, str], figures: list[str]) -> pd.DataFrame:
        """Means over the seeds, with a row for each task and figure, and a column for each method."""
        runs = {
            (name, title, seed): scores(self.task(name), self.labels(name, contender, seed))
            for name in tasks
            for title, contender in methods.items()
            for seed in self.seeds
        }
        means = pd.DataFrame(runs).T[figures].groupby(level=[0, 1], sort=False).mean()
        return means.stack(future_stack=True).unstack(1)[list(methods)]
