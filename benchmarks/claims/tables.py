"""Runs as Markdown tables, and who wins in them."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from benchmarks.tasks import TASKS

# A smaller difference is a tie even where the seeds agree exactly, since other rows would move a figure as much.
_LEAST_DIFFERENCE = {"balance_share": 0.005}
_USUAL_LEAST_DIFFERENCE = 0.01
_STANDARD_ERRORS = 2


class Detail(str):
    """A table that the command prints, and of which the page gives only the gist."""


def outcome(runs: pd.Series, task: str, first: str, second: str) -> str:
    """Whether `first` is higher, lower or tied. `runs` is one figure by task, method and seed."""
    values = runs.sort_index()
    own, other = values[task, first], values[task, second]
    difference = own.mean() - other.mean()
    error = np.hypot(*np.nan_to_num([own.sem(), other.sem()]))
    least = _LEAST_DIFFERENCE.get(runs.name, _USUAL_LEAST_DIFFERENCE)
    if abs(difference) <= max(least, _STANDARD_ERRORS * error):
        return "tie"
    return "higher" if difference > 0 else "lower"


def against_all(runs: pd.Series, task: str, first: str, rivals: Sequence[str]) -> str:
    """Higher only if higher than every rival; lower if lower than any."""
    outcomes = {outcome(runs, task, first, rival) for rival in rivals}
    return next(each for each in ("lower", "tie", "higher") if each in outcomes)


def contests(rows: Iterable[tuple[str, pd.Series, str, Sequence[str]]]) -> str:
    """Each row is a title, one figure's runs, a method and its rivals. The tasks are counted by outcome."""
    table = {}
    for title, runs, first, rivals in rows:
        counts = Counter(against_all(runs, task, first, rivals) for task in runs.index.unique("task"))
        table[title] = {"Higher": counts["higher"], "Tie": counts["tie"], "Lower": counts["lower"]}
    return Detail(markdown(pd.DataFrame(table).T, "Tasks on which it is"))


def means(runs: pd.Series, title: str) -> str:
    """A row for each method and a column for each task: the mean over the seeds, and their standard deviation."""
    moments = runs.groupby(["method", "task"], sort=False).agg(["mean", "std"])
    spreads = moments["std"].map(lambda spread: "" if np.isnan(spread) else f" ± {_short(spread)}")
    cells = moments["mean"].map(_short) + spreads
    table = cells.unstack().loc[runs.index.unique("method"), runs.index.unique("task")]
    return markdown(table.rename(columns=lambda name: f"`{name}`" if name in TASKS else name), title)


def by_figure(runs: pd.DataFrame) -> pd.Series:
    """For a table of one task, with a column for each figure."""
    return runs.droplevel("task").rename_axis(columns="task").stack()


def markdown(table: pd.DataFrame, corner: str) -> str:
    lines = [[corner, *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _short(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")
