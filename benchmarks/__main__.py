"""Run any methods and peers on any tasks: `python -m benchmarks DATA --methods scab kmeans --tasks faces`."""

import argparse
import operator
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.catalogue import SETS, TASKS
from benchmarks.measure import build, measure

FIGURES = ["accuracy", "nmi", "ari", "leakage", "balance_ratio", "balance_share", "seconds", "peak_mib"]


def in_a_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data files")
    parser.add_argument(
        "--methods", nargs="+", default=["scab", "kmeans"], help="ours, as in scab:paper,epochs=100, or a peer"
    )
    parser.add_argument("--tasks", nargs="+", default=["confounded"], choices=[*SETS, *TASKS], metavar="TASK")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/runs.csv"))
    parser.add_argument("--one-process", action="store_true", help="quicker, but peak memory then means nothing")
    options = parser.parse_args()
    call = operator.call if options.one_process else in_a_new_process
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; benchmarks/README.md says what it must hold")
    options.out.parent.mkdir(parents=True, exist_ok=True)

    rows = []
    for task in [task for name in options.tasks for task in SETS.get(name, [name])]:
        with tempfile.TemporaryDirectory() as folder:
            cache = Path(folder, "task.npz")
            try:
                call(build, task, options.data, cache)
            except FileNotFoundError as error:
                parser.error(f"{task} needs {error.filename}; benchmarks/README.md says where to get it")
            for method in options.methods:
                try:
                    runs = call(measure, method, cache, options.seeds)
                except Exception as error:  # one contender's failure is a row, not the end of the run
                    runs = [{"error": f"{type(error).__name__}: {error}"}]
                print(task, method, runs[0].get("error", "done"), file=sys.stderr)
                rows += [{"task": task, "method": method, **run} for run in runs]
                table = pd.DataFrame(rows, columns=["task", "method", "seed", *FIGURES, "error"])
                table.to_csv(options.out, index=False)

    for figure in FIGURES:
        means = table.pivot_table(figure, "task", "method", sort=False)
        if not means.empty:
            means.loc["mean"] = means.mean(skipna=False)
            print(f"\n{figure}\n{means.round(3).to_string()}")
    return int(table["error"].notna().any())


if __name__ == "__main__":
    sys.exit(main())
