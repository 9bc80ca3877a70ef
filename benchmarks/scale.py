"""Speed and memory on made-up rows by the million: `python -m benchmarks.scale`."""

import argparse
import json
import tempfile
import time
import timeit
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet
from scipy.special import logsumexp

from benchmarks import contenders
from benchmarks.__main__ import in_a_new_process
from benchmarks.measure import peak_mib
from benchmarks.processes import COMMAND, cost_of
from benchmarks.tasks import Task

WIDTH, CLASSES, BATCHES = 50, 10, 10
RARE = 0.001


def _centres_and_shifts() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return 0.7 * rng.normal(size=(CLASSES + 1, WIDTH)), 0.7 * rng.normal(size=(BATCHES, WIDTH))


def batch_of_rows(batch: int, n_rows: int, *, rare: bool) -> tuple[np.ndarray, np.ndarray]:
    """Ten classes under a batch effect as large as their distances; and on request, a rare one that stands clear."""
    centres, shifts = _centres_and_shifts()
    centres[-1] *= 2
    rng = np.random.default_rng([1, batch])
    kind = np.where(rng.random(n_rows) < RARE * rare, CLASSES, rng.integers(CLASSES, size=n_rows))
    return (centres + shifts[batch]).astype(np.float32)[kind] + rng.standard_normal((n_rows, WIDTH), np.float32), kind


def _dense_weights(*networks: Any) -> list[np.ndarray]:
    return [layer.weights for network in networks for layer in network.layers if hasattr(layer, "weights")]


def _million() -> Task:
    X, y = (
        np.concatenate(each)
        for each in zip(*(batch_of_rows(b, 100_000, rare=False) for b in range(BATCHES)), strict=True)
    )
    return Task([X], y, np.arange(BATCHES).repeat(100_000))


def _in_memory(contender: str) -> str:
    from unconfound import metrics

    task = _million()
    contenders.run(contender, Task([task.X[::2_000]], task.y, task.c[::2_000]), 0, warm_up=True)
    outcome = contenders.run(contender, task, 0)
    peak = peak_mib()
    accuracy = metrics.accuracy(task.y, outcome.labels)
    return f"{contender}: {outcome.seconds:.1f} s, {peak:,.0f} MiB, accuracy {accuracy:.4f}"


def memory() -> None:
    """A million rows in memory, beside Harmony with k-means."""
    for contender in ("auto", "harmony"):
        print(in_a_new_process(_in_memory, contender), flush=True)
    task, (centres, shifts) = _million(), _centres_and_shifts()
    means = (centres[:CLASSES, None] + shifts).reshape(-1, WIDTH)
    blind, told = [], []
    for rows, batch in zip(np.split(task.X, 100), np.split(task.c, 100), strict=True):
        logits = (rows @ means.T - (means**2).sum(1) / 2).reshape(-1, CLASSES, BATCHES)
        blind.append(logsumexp(logits, 2).argmax(1))
        told.append(logits[np.arange(len(rows)), :, batch].argmax(1))
    blind, told = ((np.concatenate(each) == task.y).mean() for each in (blind, told))
    print(f"Bayes' rule with the true means: {blind:.4f} blind, and {told:.4f} when told the batch")


def _write(folder: Path, n_rows: int) -> np.ndarray:
    (folder / "rows").mkdir()
    truth = []
    for batch in range(BATCHES):
        X, kind = batch_of_rows(batch, n_rows // BATCHES, rare=True)
        table = pd.DataFrame(X).add_prefix("x").assign(batch=f"batch {batch}")
        table.to_parquet(folder / "rows" / f"{batch}.parquet", use_dictionary=["batch"], compression=None)
        truth.append(kind.astype(np.int8))
    return np.concatenate(truth)


def _seconds_to_read(folder: Path) -> float:
    start = time.perf_counter()
    for file in sorted(folder.iterdir()):
        pyarrow.parquet.read_table(file)
    return time.perf_counter() - start


def parquet() -> None:
    """The command, with its audit and report, on Parquet that is sorted by batch."""
    command = [*COMMAND, "cluster", "rows", "--confounder", "batch", "--clusters", str(CLASSES + 1)]
    for n_rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            truth = _write(folder, n_rows)
            reading = _seconds_to_read(folder / "rows")
            cost = cost_of([*command, "--out", "out"], folder)
            print(f"{n_rows:,} rows: {cost}. That is {cost.seconds / reading:.1f} plain readings of {reading:.2f} s")
            labels = pd.read_csv(folder / "out" / "labels.csv", usecols=["cluster"])["cluster"].to_numpy()
        found = labels == np.bincount(labels[truth == CLASSES]).argmax()
        overlap = (found & (truth == CLASSES)).sum() / (found | (truth == CLASSES)).sum()
        print(f"The rare class has a Jaccard index of {overlap:.3f}", flush=True)


def _write_narrow(folder: Path, n_rows: int) -> None:
    """A file for each million rows: four classes and four batches, in six columns."""
    folder.mkdir()
    for number in range(n_rows // 1_000_000):
        rng, batch = np.random.default_rng(number), number % 4
        X = 6 * np.eye(4, 6, dtype=np.float32)[rng.integers(4, size=1_000_000)]
        X += rng.standard_normal(X.shape, np.float32)
        X[:, 4 + batch % 2] += 8 * (batch // 2) - 4
        table = pd.DataFrame(X).add_prefix("x").assign(batch=f"batch {batch}")
        table.to_parquet(folder / f"{number:03}.parquet", use_dictionary=["batch"], compression=None)


def dask() -> None:
    """The command with two workers. They are started apart from it, so the memory shown is its own."""
    from dask import config
    from distributed import LocalCluster

    from unconfound.streaming.runner import WORKER_MEMORY

    with config.set(WORKER_MEMORY), LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        command = [*COMMAND, "cluster", "rows", "--confounder", "batch", "--clusters", "4", "--out", "out"]
        command += ["--partitioned", "--scheduler", cluster.scheduler_address]
        for n_rows in (10_000_000, 100_000_000):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                _write_narrow(folder / "rows", n_rows)
                cost = cost_of(command, folder)
                gigabytes = sum(file.stat().st_size for file in (folder / "out").rglob("*")) / 1e9
                audit = json.loads((folder / "out" / "audit.json").read_text())
            with cluster.get_client() as client:
                workers = max(client.run(peak_mib).values())
            print(f"{audit['rows']:,} rows: {cost}, and {workers:,.0f} MiB a worker; {gigabytes:.1f} GB written")
            shares = [round(each["share"], 3) for each in audit["profiles"]]
            print(f"Leakage {audit['leakage']:.3f}; shares {shares}", flush=True)


def predict() -> None:
    """A million rows, on one thread and on all."""
    from threadpoolctl import threadpool_limits

    from unconfound import Auto

    task = _million()
    model = Auto(CLASSES, random_state=0).fit(task.X[::50], confounder=task.c[::50])

    def seconds(rows: np.ndarray, number: int = 1) -> float:
        return min(timeit.repeat(lambda: model.predict(rows), number=number, repeat=3)) / number

    with threadpool_limits(1):
        print(f"A million rows on one thread: {seconds(task.X):.2f} s")
    print(f"On all threads: {seconds(task.X):.2f} s")
    print(f"One row: {1_000 * seconds(task.X[:1], 200):.2f} ms")


def epoch() -> None:
    """An epoch of SCAB's paper recipe beside the yardstick's, and the share of the machine's peak that it reaches."""
    import torch

    from benchmarks.yardstick import seconds_an_epoch
    from unconfound import SCAB, SCABRecipe
    from unconfound.deep.layers import _has_bfloat16

    rng = np.random.default_rng(0)
    kinds, groups, ticks = rng.integers(5, size=256 * 60), rng.integers(6, size=256 * 60), []
    X = (rng.random((5, 784), np.float32)[kinds] + rng.random((len(kinds), 784), np.float32)) / 2
    device = "cuda" if torch.cuda.is_available() else "cpu"
    seconds_an_epoch(X[:1024], groups[:1024], 5, device=device)
    theirs = min(seconds_an_epoch(X, groups, 5, device=device) for _ in range(2))

    def tick(done: int, total: int) -> None:
        if done % 60 == 0:
            torch.cuda.synchronize() if device == "cuda" else None
            ticks.append(time.perf_counter())

    recipe = vars(SCABRecipe.paper()) | {"epochs": 8 if device == "cuda" else 3}
    model = SCAB(5, recipe=recipe, random_state=0, progress=tick).fit(X, confounder=groups)
    ours = np.diff(ticks).min()
    solution = model.__fitted__.solution
    work = 6 * len(X) * sum(each.size for each in _dense_weights(solution.predictor.encoder, solution.decoder.network))
    print(f"An epoch of {len(X):,} rows on the {device}: {ours:.3g} s, and the yardstick {theirs:.3g} s")
    print(f"That is {theirs / ours:.1f} times as fast, at {work / ours / 1e9:,.0f} GFLOP/s")
    has_bfloat16 = device == "cuda" or _has_bfloat16()  # emulating it takes minutes
    side = 8_192 if device == "cuda" else 2_048
    for dtype in [torch.float32, torch.bfloat16] if has_bfloat16 else [torch.float32]:
        square = torch.randn(side, side, dtype=dtype, device=device)
        fastest = min(timeit.repeat(lambda square=square: (square @ square)[0, 0].item(), number=1))
        print(f"The peak in {dtype}: {2 * side**3 / fastest / 1e9:,.0f} GFLOP/s")


PARTS = {part.__name__: part for part in (memory, parquet, dask, predict, epoch)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    warnings.filterwarnings("ignore", "Only 1 cluster")  # so few epochs are for timing only
    for part in parser.parse_args().parts:
        PARTS[part]()
