"""A program's time and peak memory, from a cold start."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.__main__ import in_a_new_process
from benchmarks.measure import peak_mib

COMMAND = [sys.executable, "-m", "unconfound"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float  # of the largest single process

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_mib:,.0f} MiB"


def cost_of(command: list[str], folder: Path, *, is_quiet: bool = True) -> Cost:
    """It is started from a small process, since a child's peak memory starts from its parent's."""
    return in_a_new_process(_cost_of, command, folder, is_quiet)


def _cost_of(command: list[str], folder: Path, is_quiet: bool) -> Cost:
    log = folder / "log.txt"
    with log.open("wb") as opened:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=opened, stderr=opened)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{' '.join(command)} failed:\n{log.read_text()}")
    if not is_quiet:
        print(log.read_text(), flush=True)
    return Cost(seconds, peak_mib(usage))
