"""The command line of a benchmark that has several parts, each of which gives a table."""

import argparse
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.catalogue import SETS, TASKS


def main(module: str, description: str | None, *functions: Callable[..., pd.DataFrame]) -> None:
    """Each part is given the data's folder and the seeds. `--tasks` replaces the `names` of a part that has them."""
    parts = {part.__name__: part for part in functions}
    with_names = [name for name, part in parts.items() if "names" in inspect.signature(part).parameters]
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    if with_names:
        hint = f"tasks or sets of them, for {' and '.join(with_names)}"
        parser.add_argument("--tasks", nargs="+", choices=[*SETS, *TASKS], metavar="TASK", help=hint)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        given = {}
        if part in with_names and options.tasks:
            given["names"] = [task for name in options.tasks for task in SETS.get(name, [name])]
        print(parts[part](options.data, options.seeds, **given).round(3).to_string(), flush=True)
