"""The report: what goes on the page, and how its numbers are written."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from unconfound.encoding.cells import from_days
from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.evaluation.drift import Drift
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.shares import FEW_GROUPS, SMALL_GROUP
from unconfound.model.choice import CLEAR
from unconfound.report import figures, maps
from unconfound.report.centroids import Centroids
from unconfound.report.figures import Figure
from unconfound.report.pictures import picture_addresses

# With these limits the page stays under 10 MB, of which plotly.js takes about five.
_MOST_CLUSTERS, _MOST_CONFOUNDERS, _MOST_MAPPED = 50, 10, 3
_MOST_SHIFTED_COLUMNS = 30
_LONGEST_NAME = 120
_TITLES = {"nmi": "NMI", "ari": "ARI", "max_gap": "Largest gap", "balance_share": "Balance"}


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure


def render(assessment: Assessment) -> str:
    findings = assessment.findings
    origin = assessment.origin
    sample = assessment.sample
    sizes = np.array([profile.rows for profile in findings.profiles])
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]).tolist()
    picture = sample and sample.readable.picture
    return _filled(
        "audit.html",
        findings=findings,
        verdict=assessment.verdict,
        record=origin.record(),
        model=origin.model,
        confounders=findings.confounders[:_MOST_CONFOUNDERS],
        clusters=shown,
        most_groups=FEW_GROUPS,
        small_group=SMALL_GROUP,
        maps=[] if sample is None else _maps(assessment.clustering, sample),
        pictures={k: picture_addresses(map(picture, sample.central(k))) for k in shown} if sample and picture else {},
        centroids=Centroids.of(origin.model),
        choice=origin.choice,
        strength_plot=_strength_plot(origin),
        count_plot=_count_plot(origin),
        training_plot=_training_plot(origin),
    )


def render_comparison(table: pd.DataFrame, seeds: int) -> str:
    titles = {name: _TITLES.get(name, name.replace("_", " ").capitalize()) for name in table if name != "error"}
    plots = [
        Plot(title, figures.bars(dict(found))) for name, title in titles.items() if len(found := table[name].dropna())
    ]
    return _filled("compare.html", table=table, titles=titles, plots=plots, seeds=seeds)


def render_drift(drift: Drift) -> str:
    return _templates().get_template("drift.html").render(drift=drift, most_columns=_MOST_SHIFTED_COLUMNS, plotly="")


def _filled(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(plotly=Markup(get_plotlyjs()), **values)


def _maps(clustering: Clustering, sample: Sample) -> list[Plot]:
    """For each colouring, the features and then the embedding."""
    rows = maps.rows_to_draw(sample.labels)
    spaces = {"Before (features)": sample.features, "After (embedding)": sample.embedding}
    planes = {name: maps.flattened(points[rows]) for name, points in spaces.items() if points is not None}
    if len(planes) == 1:
        planes = {"The embedding" if sample.features is None else "The features": planes.popitem()[1]}
    plots = [
        Plot(f"{space}, by {name}", figures.group_map(plane, groups.codes[sample.rows[rows]], list(groups.categories)))
        for name, groups in list(clustering.groups.items())[:_MOST_MAPPED]
        for space, plane in planes.items()
    ]
    return plots + [
        Plot(f"{space}, by cluster", figures.cluster_map(plane, sample.labels[rows], clustering.names))
        for space, plane in planes.items()
    ]


def _count_plot(origin: Origin) -> Figure | None:
    if origin.model is None or (count := origin.model.count) is None:
        return None
    curve = figures.curves(count.counts, {"clarity": count.clarity}, "Number of clusters", "Clarity")
    return figures.with_marks(curve, x=count.chosen, y=CLEAR)


def _strength_plot(origin: Origin) -> Figure | None:
    if origin.model is None or origin.choice is None or (curve := origin.choice.trade_off) is None:
        return None
    lines = figures.curves(curve.strengths, {"leakage": curve.leakage, "structure kept": curve.kept}, "Strength", "")
    return figures.with_marks(lines, x=origin.model.settings["strength"])


def _training_plot(origin: Origin) -> Figure | None:
    """Each term over its own largest size, since they differ by orders of magnitude."""
    history = [] if origin.model is None else origin.model.solution.history
    lines = {}
    for term in dict.fromkeys(name for record in history for name in record if name != "step"):
        largest = max(abs(record.get(term, 0.0)) for record in history) or 1.0
        lines[term] = [round(record[term] / largest, 4) if term in record else None for record in history]
    steps = [record["step"] for record in history]
    return figures.curves(steps, lines, "Step", "Share of the term's largest value") if lines else None


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("unconfound.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": lambda value: f"{value:,}",
        "score": lambda value: _formatted(value, ".2f"),
        "percent": _percent,
        "points": lambda gap: f"{100 * gap:.1f} points",
        "measure": _measure,
        "short": lambda name: name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…",
        "colour": figures.cluster_colour,
    }
    return environment


def _formatted(value: float | None, form: str) -> str:
    return "–" if value is None or np.isnan(value) else format(value, form)


def _percent(value: float, digits: int = 1) -> str:
    return _formatted(value, f".{digits}%")


def _measure(value: float, kind: str = "number") -> str:
    """A mean, as its kind of feature is spoken of."""
    if kind == "date":
        return str(from_days(np.array([value]))[0].date())
    if kind in ("level", "word"):
        return _formatted(abs(value), ".0%" if abs(value) >= 0.095 else ".1%")
    return _formatted(value, ",.0f" if 1_000 <= abs(value) < 1e12 else ".2f" if kind == "gene" else ".4g")
