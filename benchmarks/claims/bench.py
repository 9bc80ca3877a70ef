"""Runs that several claims share, each made once for each version of the code."""

import hashlib
import io
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import torch
from filelock import FileLock

import unconfound
from benchmarks import contenders, peers, tasks
from benchmarks.measure import scores
from benchmarks.tasks import TASKS, Task
from unconfound import SCABRecipe
from unconfound.io import atomic
from unconfound.system import gpu

MOST_ROWS = 30_000  # the defaults train on no more
PICTURED = "rotated_fashion"
ROWS_ON_A_MAP = 1_500

# What two cores can afford. SCAB's 1,000 epochs take hours a fit, and a larger share of so few steps must come before
# the clusters, or k-means would get a random code. At full batch, Fair-MVC's contrastive variant takes an hour a fit.
_SHORTENED = {
    "scab:paper": "scab:paper,epochs=None,steps=1000,warm_up=0.25",
    "fair-mvc:paper": "fair-mvc:paper,batch_size=500,epochs=None,steps=1000",
}
_MOST_THOROUGH_STEPS = 30_000  # of the published SCAB
# These two ignore the confounder, so their convolutions pay only where it does not hide the classes.
_WITHOUT_CONVOLUTIONS = {"idec:images": "idec", "pica:images,images=auto": "pica:images=auto"}
_DOMINATED = ("faces", "rotated_fashion")  # by their confounder


def code_version() -> str:
    """A checksum of all code that a run depends on, so that a change to it makes every run afresh."""
    files = sorted(Path(unconfound.__file__).parent.rglob("*.py"))
    files += [Path(module.__file__) for module in (contenders, peers, tasks)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Bench:
    """Several processes may share one cache, and each may make `jobs` runs at once."""

    def __init__(self, data: Path, cache: Path, seeds: list[int], jobs: int = 1, *, is_thorough: bool = False) -> None:
        self.is_thorough = is_thorough
        self.data, self.seeds, self.jobs, self.tasks = data, seeds, jobs, {}
        self.cache = cache / code_version()
        self.cache.mkdir(parents=True, exist_ok=True)

    def task(self, name: str) -> Task:
        """NAME, or NAME@SHARE for one whose confounder is known in that share of the rows."""
        base, _, share = name.partition("@")
        if base not in self.tasks:
            self.tasks[base] = TASKS[base](self.data)[:MOST_ROWS]  # a random sample, since every task is shuffled
        task = self.tasks[base]
        if not share:
            return task
        return replace(task, known=np.random.default_rng(1).permutation(len(task.y)) < float(share) * len(task.y))

    def affordable(self, name: str, contender: str) -> str:
        if self.is_thorough:
            epochs = _MOST_THOROUGH_STEPS // math.ceil(len(self.task(name).y) / SCABRecipe.paper().batch_size)
            return contender.replace("scab:paper", f"scab:paper,epochs={min(epochs, SCABRecipe.paper().epochs)}")
        if name in _DOMINATED and contender in _WITHOUT_CONVOLUTIONS:
            return _WITHOUT_CONVOLUTIONS[contender]
        published, *changes = contender.split(",")
        return ",".join([_SHORTENED.get(published, published), *changes])

    def run(self, name: str, contender: str, seed: int) -> dict[str, np.ndarray]:
        """Its `labels`. On the pictured task, also the `code` of the first rows, and SCAB's decoded `centroids`."""
        is_pictured = name == PICTURED and contender in ("scab:paper", "scab", "idec:images")
        contender = self.affordable(name, contender)
        return self.kept(f"{name} {contender} {seed}", lambda: self._made(name, contender, seed, is_pictured))

    def kept(self, key: str, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """The arrays under that key, which are made only if the cache lacks them."""
        file = self.cache / f"{quote(key)}.npz"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                content = io.BytesIO()
                np.savez_compressed(content, **make())
                atomic.write(file, content.getvalue())
        with np.load(file) as arrays:
            return dict(arrays)

    def runs(self, names: Iterable[str], methods: Mapping[str, str]) -> pd.DataFrame:
        """A row for each task, method and seed, and a column for each figure."""
        known = {name: self.task(name) for name in names}
        keys = [(name, title, seed) for name in known for title in methods for seed in self.seeds]

        def figures(key: tuple[str, str, int]) -> dict[str, float]:
            name, title, seed = key
            return scores(known[name], self.run(name, methods[title], seed)["labels"])

        with ThreadPoolExecutor(self.jobs, initializer=own_stream) as pool:
            return by_run(dict(zip(keys, pool.map(figures, keys), strict=True)))

    def _made(self, name: str, contender: str, seed: int, is_pictured: bool) -> dict[str, np.ndarray]:
        task = self.task(name)
        if contender in peers.PEERS:
            return {"labels": contenders.run(contender, task, seed).labels}
        model = contenders.fitted(contender, task, seed)
        arrays = {"labels": model.labels_}
        if is_pictured:
            rows = task.X[:ROWS_ON_A_MAP]
            arrays["code"] = model.transform(rows.reshape(-1, *task.shape) if "images" in contender else rows)
            if contender.startswith("scab"):
                arrays["centroids"] = np.array([model.centroid_features(to=group) for group in np.unique(task.c)])
        return arrays


def own_stream() -> None:
    """One small network leaves most of a GPU idle, so each thread gets a queue of its own there."""
    if gpu.automatic() == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())


def by_run(figures: Mapping[tuple[str, str, int], Mapping[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(figures).T.rename_axis(["task", "method", "seed"])
