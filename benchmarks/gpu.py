"""The networks on a GPU, which Auto does not use: `python -m benchmarks.gpu DATA`.

The tests run on it first. Then each network is fitted on the GPU and on the CPU, and the paper's SCAB is timed beside
the yardstick.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from unconfound.system import gpu

_METHODS = ("scab", "fair-mvc", "idec")
_TASKS = ("office31", "har", "rotated_fashion")


def steps(data: Path, device: str) -> list[list[str]]:
    """The arguments to Python of each."""
    methods = [f"{method}:device={each}" for method in _METHODS for each in (device, "cpu")]
    return [
        ["-m", "pytest", "-n", "0", "tests/test_gpu.py", "tests/deep", "tests/methods"],
        ["-m", "benchmarks", str(data), "--methods", *methods, "--tasks", *_TASKS, "--seeds", "0"],
        ["-m", "benchmarks.scale", "--parts", "epoch"],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    if (device := gpu.automatic()) == "cpu":
        parser.error("torch finds no working GPU here. Check the driver, and that torch was built for CUDA.")
    failed = [each for each in steps(data, device) if subprocess.run([sys.executable, *each], check=False).returncode]
    for each in failed:
        print("Failed: python", *each)
    sys.exit(bool(failed))
