"""Runs that several claims share, each made once for each version of the code."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

import unconfound
from benchmarks import contenders, peers, tasks
from benchmarks.measure import scores
from benchmarks.tasks import TASKS, Task

MOST_ROWS = 30_000  # the defaults train on no more
_DOMINATED = ("faces", "rotated_fashion")  # by their confounder
_WITHOUT_CONVOLUTIONS = {"idec:images": "idec", "pica:images,images=auto": "pica:images=auto"}


def code_version() -> str:
    """A checksum of all code that a run depends on, so that a change to it makes every run afresh."""
    files = sorted(Path(unconfound.__file__).parent.rglob("*.py"))
    files += [Path(module.__file__) for module in (contenders, peers, tasks)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Bench:
    def __init__(self, data: Path, cache: Path, seeds: list[int], *, is_thorough: bool = False) -> None:
        self.is_thorough = is_thorough
        self.data, self.seeds, self.tasks = data, seeds, {}
        self.cache = cache / code_version()
        self.cache.mkdir(parents=True, exist_ok=True)

    def task(self, name: str) -> Task:
        """NAME, or NAME@SHARE for one whose confounder is known in that share of the rows."""
        base, _, share = name.partition("@")
        if base not in self.tasks:
            self.tasks[base] = _first_rows(TASKS[base](self.data))
        task = self.tasks[base]
        if not share:
            return task
        return replace(task, known=np.random.default_rng(1).permutation(len(task.y)) < float(share) * len(task.y))

    def affordable(self, name: str, contender: str) -> str:
        """IDEC and PICA ignore the confounder, so their convolutions pay only where it does not hide the classes."""
        is_spared = name in _DOMINATED and contender in _WITHOUT_CONVOLUTIONS and not self.is_thorough
        return _WITHOUT_CONVOLUTIONS[contender] if is_spared else contender

    def seeds_for(self, name: str, contender: str, *, spare: bool = False) -> list[int]:
        """A convolutional baseline takes minutes a fit, so it gets only the first seed."""
        has_convolutions = _takes_images(self.affordable(name, contender)) and self.task(name).shape is not None
        is_slow = has_convolutions or (spare and contender.startswith("scab:paper"))
        return self.seeds[:1] if is_slow and not self.is_thorough else self.seeds

    def model(self, name: str, contender: str, seed: int) -> Any:
        contender = self.affordable(name, contender)
        file = self._file(name, contender, seed, "safetensors")
        if not file.exists():
            contenders.fitted(contender, self.task(name), seed).save(file)
        return unconfound.load(file)

    def labels(self, name: str, contender: str, seed: int) -> np.ndarray:
        if contender not in peers.PEERS:
            return self.model(name, contender, seed).labels_
        file = self._file(name, contender, seed, "npy")
        if not file.exists():
            np.save(file, contenders.run(contender, self.task(name), seed).labels)
        return np.load(file)

    def runs(self, names: Iterable[str], methods: Mapping[str, str], *, spare: bool = False) -> pd.DataFrame:
        """A row for each task, method and seed, and a column for each figure. `spare` runs the paper's SCAB once."""
        runs = {
            (name, title, seed): scores(self.task(name), self.labels(name, contender, seed))
            for name in names
            for title, contender in methods.items()
            for seed in self.seeds_for(name, contender, spare=spare)
        }
        return by_run(runs)

    def _file(self, name: str, contender: str, seed: int, suffix: str) -> Path:
        return self.cache / f"{quote(f'{name} {contender} {seed}')}.{suffix}"


def _takes_images(contender: str) -> bool:
    return "images" in contender.partition(":")[2].split(",")


def by_run(figures: Mapping[tuple[str, str, int], Mapping[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(figures).T.rename_axis(["task", "method", "seed"])


def _first_rows(task: Task) -> Task:
    """A random sample, since every task is shuffled."""
    rows = slice(MOST_ROWS)
    views = [view[rows] for view in task.views]
    return replace(task, views=views, y=task.y[rows], c=None if task.c is None else task.c[rows])
