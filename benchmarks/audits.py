"""What the audit finds, costs and chooses: `python -m benchmarks.audits DATA`."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.peers import PEERS
from benchmarks.tasks import TASKS
from unconfound import SCAB, UnconfoundWarning, audit

CASES = [("languages", "kmeans"), ("cell_lines", "regress_out"), ("cell_lines", "harmony")]


def calibration(data: Path) -> None:
    p_values = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        p_values.append(audit(rng.integers(5, size=500), rng.integers(3, size=500), random_state=seed).p_value)
    print(f"Independent labels and groups: p < 0.05 in {np.mean(np.array(p_values) < 0.05):.2%} of 400 draws")


def flags(data: Path) -> None:
    for name, peer in CASES:
        task = TASKS[name](data)
        found = audit(PEERS[peer](task, 0), task.c, X=task.X).to_dict()["flags"]
        print(f"{peer} on {name}: {', '.join(flag['kind'] for flag in found)}")


def cost(data: Path) -> None:
    task, rng = TASKS["rotated_fashion"](data), np.random.default_rng(0)
    kind, group = rng.integers(10, size=1_000_000), rng.integers(2_000, size=1_000_000)
    million = rng.normal(size=(10, 20))[kind] + rng.normal(size=(1_000_000, 20))
    images = task.X.reshape(-1, 28, 28)
    start = time.perf_counter()
    model = SCAB(task.k, random_state=0).fit(images, confounder=task.c)
    print(f"SCAB on rotated_fashion: {time.perf_counter() - start:.1f} s")
    for name, labels, groups, X in [
        ("that fit", model, task.c, images),
        ("a million rows in 2,000 groups", kind, group, million),
    ]:
        start = time.perf_counter()
        page = audit(labels, groups, X=X).to_html()
        print(f"Audit and report of {name}: {time.perf_counter() - start:.1f} s, {len(page.encode()) / 1e6:.1f} MB")


PARTS = {part.__name__: part for part in (calibration, flags, cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audits", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnconfoundWarning)
    for part in options.parts:
        PARTS[part](options.data)
