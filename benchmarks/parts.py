"""The command line of a benchmark that has several parts, each of which gives a table."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd


def main(module: str, description: str | None, *functions: Callable[[Path, list[int]], pd.DataFrame]) -> None:
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        print(parts[part](options.data, options.seeds).round(3).to_string(), flush=True)
