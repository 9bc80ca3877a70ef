"""Speed on small real data, beside the peers: `python -m benchmarks.speed DATA`."""

import argparse
import compileall
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import contenders
from benchmarks.catalogue import SETS, TASKS
from benchmarks.files import write_pbmc
from benchmarks.processes import COMMAND, cost_of
from unconfound import metrics

_COLD_RUNS = 3


def tasks(data: Path) -> None:
    """The 21 real tasks in one warm process, with the contenders taking turns."""
    names = ("auto", "auto:effort=quick", "harmony_leiden")
    for name in names:
        contenders.run(name, TASKS["pancreas_mice"](data), 0)
    runs = []
    for task in (TASKS[each](data) for each in SETS["real"]):
        for name in names:
            outcome = contenders.run(name, task, 0)
            runs.append((name, outcome.seconds, metrics.accuracy(task.y, outcome.labels)))
    table = pd.DataFrame(runs, columns=["contender", "seconds", "accuracy"])
    totals = table.groupby("contender").agg({"seconds": "sum", "accuracy": "mean"})
    totals["times the peer's"] = totals["seconds"] / totals["seconds"]["harmony_leiden"]
    print(totals.round(3), flush=True)


def cold(data: Path) -> None:
    """From counts in a file to clusters and a map. A first run of each fills its caches, and is not counted."""
    programs = {
        "The command": [*COMMAND, "cluster", "pbmc.h5ad", "--confounder", "c", "--out", "out", "--overwrite"],
        "The scanpy script": [sys.executable, str(Path(__file__).with_name("scanpy_script.py")), "pbmc.h5ad"],
    }
    compileall.compile_dir(Path(metrics.__file__).parent, quiet=1)  # as pip has done for the peer
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pbmc(data, folder / "pbmc.h5ad")
        rounds = [[cost_of(command, folder) for command in programs.values()] for _ in range(1 + _COLD_RUNS)]
    for title, costs in zip(programs, np.transpose(rounds[1:]), strict=True):
        seconds = statistics.median(cost.seconds for cost in costs)
        print(f"{title}: {seconds:.1f} s, {max(cost.peak_mib for cost in costs):,.0f} MiB", flush=True)


PARTS = {part.__name__: part for part in (tasks, cold)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.data)
