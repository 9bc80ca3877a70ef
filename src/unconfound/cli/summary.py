"""The few lines that end a run, on standard output."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unconfound.workflow import Summary

_NOTABLE_LEAKAGE = 0.1


def sizes_line(sizes: Iterable[int]) -> str:
    return "Cluster sizes: " + ", ".join(f"{cluster}: {size:,}" for cluster, size in enumerate(sizes))


def describe(summary: "Summary", out: Path) -> str:
    figures = {f"Leakage of {name!r}": figure for name, figure in summary.leakage.items()} | summary.scores
    width = max(map(len, figures), default=0)
    lines = [sizes_line(summary.sizes), "", f"{'':{width}}  these clusters  plain k-means"]
    lines += [f"{name:{width}}  {each.ours:14.3f}  {each.kmeans:13.3f}" for name, each in figures.items()]
    lines += ["", "Leakage is how much the clusters tell about a column: 0 is nothing, 1 is all that they could."]
    lines += [
        f"The clusters still follow {name!r}. Either its groups really hold different kinds of row, or some of its "
        "effect is left; the data alone cannot say which."
        for name, figure in summary.leakage.items()
        if figure.ours > _NOTABLE_LEAKAGE
    ]
    return "\n".join([*lines, f"Wrote labels.csv, embedding.parquet and model.safetensors in {out}"])
