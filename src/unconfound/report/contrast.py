"""A contrast's page, on which each sample is a dot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.evaluation.responses import FALSE_DISCOVERIES, Responses
from unconfound.evaluation.study import Study
from unconfound.report.page import filled

_MOST_CLUSTERS = 50  # that are drawn; the tables hold all
_SWARM = 0.4  # of a condition's width, over which its dots are spread
_MARGIN = 0.08  # of a plot's height, above and below its dots


@dataclass(frozen=True)
class DotPlot:
    """Places run from 0 to 1, rightwards and downwards."""

    dots: pd.DataFrame  # sample, condition, value, x and y
    ticks: dict[float, float]  # each value's y

    @classmethod
    def of(cls, study: Study, values: np.ndarray) -> "DotPlot":
        dots = pd.DataFrame({"sample": study.samples, "condition": study.design.conditions, "value": values})
        peers = dots.groupby("condition")["sample"]
        offsets = (peers.cumcount() + 0.5) / peers.transform("size") - 0.5
        low, high = np.nanmin(values), np.nanmax(values)
        ys = 1 - _MARGIN - (1 - 2 * _MARGIN) * (values - low) / (high - low or 1)
        dots = dots.assign(x=(dots["condition"] + 0.5 + _SWARM * offsets) / len(study.conditions), y=ys)
        return cls(dots.dropna(), {high: _MARGIN, low: 1 - _MARGIN})


def render_contrast(responses: Responses, titles: list[str], summary: list[str]) -> str:
    """Draw the clusters that change most: their shares, and their best features."""
    study = responses.study
    clusters = responses.abundance.sort_values("p", kind="stable")["cluster"].unique()[:_MOST_CLUSTERS]
    features = responses.plotted[responses.plotted["cluster"].isin(clusters)]
    return filled(
        "contrast.html",
        study=study,
        titles=titles,
        summary=summary,
        threshold=FALSE_DISCOVERIES,
        abundance=responses.abundance,
        shares={cluster: DotPlot.of(study, 100 * responses.shares[:, cluster]) for cluster in clusters},
        features=[(line, DotPlot.of(study, line["values"])) for line in features.to_dict("records")],
    )
