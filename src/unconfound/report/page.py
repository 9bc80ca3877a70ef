"""The report: what goes on the page, and how its numbers are written."""

import re
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape
from plotly.offline import get_plotlyjs

from unconfound.evaluation.assessment import Assessment
from unconfound.evaluation.clustering import Sample
from unconfound.evaluation.drift import Drift
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.shares import FEW_GROUPS, SMALL_GROUP
from unconfound.model.choice import CLEAR
from unconfound.model.fitted import Fitted
from unconfound.model.levels import name_table
from unconfound.report import colours, figures, wording
from unconfound.report.centroids import Centroids
from unconfound.report.explorer import explorer_data
from unconfound.report.figures import Figure
from unconfound.report.maps import Maps
from unconfound.report.pictures import picture_addresses
from unconfound.report.shareable import Shareable, shareable_names

# With these limits the page stays under 10 MB, of which plotly.js takes about five.
_MOST_CLUSTERS, _MOST_CONFOUNDERS = 50, 10
_DRIFT_LIMITS = {"most_faults": 8, "most_of_a_kind": 3, "most_columns": 30}  # the first two are for the verdict


def render(assessment: Assessment, maps: Maps | None = None, *, shareable: bool = False) -> str:
    """Write an audit as a page. `maps` are those of its sample. A `shareable` page tells of no fewer than ten rows."""
    if shareable:
        return filled("shareable.html", page=Shareable.of(assessment))
    findings = assessment.findings
    origin = assessment.origin
    sample = assessment.sample
    sizes = np.array([profile.rows for profile in findings.profiles])
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]).tolist()
    if maps is None and sample is not None:
        maps = Maps(sample)
    if maps is not None:
        maps.work_out_both()
    return filled(
        "audit.html",
        findings=findings,
        verdict=assessment.verdict,
        record=origin.record(),
        model=origin.model,
        confounders=findings.confounders[:_MOST_CONFOUNDERS],
        clusters=shown,
        most_groups=FEW_GROUPS,
        small_group=SMALL_GROUP,
        names={} if origin.model is None else _names_by_level(origin.model),
        explorer=maps and explorer_data(assessment, maps),
        pictures={} if sample is None else _pictures(sample, shown),
        centroids=Centroids.of(origin.model),
        choice=origin.choice,
        strength_plot=_strength_plot(origin),
        price_plot=_price_plot(origin),
        count_plot=_count_plot(origin),
        training_plot=_training_plot(origin),
    )


def renamed(page: str, model: Fitted) -> str:
    """Put the model's present names into a page, or into a shareable one only those that the user gave.

    Users' text in a page is escaped, and cannot match.
    """
    names = {"name": dict(enumerate(model.names)), "given-name": shareable_names(model)}
    block = htmlsafe_json_dumps(_names_by_level(model))
    page = re.sub(r'(<script id="names" type="application/json">)[^<]*', lambda found: found[1] + str(block), page)
    return re.sub(
        r'(<span data-(name|given-name)-of="(\d+)">)[^<]*',
        lambda found: found[1] + str(escape(names[found[2]].get(int(found[3]), ""))),
        page,
    )


def render_drift(drift: Drift) -> str:
    return filled("drift.html", drift=drift, **_DRIFT_LIMITS)


def filled(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(plotly=get_plotlyjs, **values)


def _names_by_level(model: Fitted) -> dict[int, list[str]]:
    return name_table(model).groupby("level")["name"].agg(list).to_dict()


def _pictures(sample: Sample, clusters: list[int]) -> dict[int, list[str]]:
    if (picture := sample.readable.picture) is None:
        return {}
    return {each: picture_addresses(map(picture, sample.central(sample.labels == each))) for each in clusters}


def _price_plot(origin: Origin) -> Figure | None:
    offers = origin.price_curve
    if len(offers) < 2:
        return None
    limit, title = ("min_ratio", "Smallest ratio") if offers[0].max_gap is None else ("max_gap", "Largest gap")
    lines = {
        "rows moved": [100 * each.moved for each in offers],
        "added distance": [100 * each.added_distance for each in offers],
    }
    curve = figures.curves([getattr(each, limit) for each in offers], lines, title, "Per cent")
    return figures.with_marks(curve, x=getattr(origin.bound, limit, None))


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
        "score": lambda value: wording.formatted(value, ".2f"),
        "percent": wording.percent,
        "points": lambda gap: f"{100 * gap:.1f} points",
        "measure": wording.measure,
        "short": wording.short,
        "colour": colours.cluster_colour,
        "shape": colours.shape,
    }
    return environment
