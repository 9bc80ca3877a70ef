"""The page of a comparison."""

import pandas as pd

from unconfound.evaluation.comparison import MEANINGS, figures_of, pick_in_words
from unconfound.report import figures
from unconfound.report.page import filled


def render_comparison(table: pd.DataFrame, command: str | None) -> str:
    measured = figures_of(table)
    plots = {name: figures.bars(dict(measured[name].dropna())) for name in measured if name != "spread"}
    meanings = {name: MEANINGS[name] for name in measured}
    return filled(
        "compare.html", table=table, pick=pick_in_words(table), meanings=meanings, plots=plots, command=command
    )
