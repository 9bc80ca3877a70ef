"""Figures as plotly.js takes them. Every text of the user's passes through `_text`, as plotly renders some HTML."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Figure: TypeAlias = dict[str, Any]

CLUSTER_COLOURS = (
    *("#3b6fb6", "#ef8a2c", "#3d9a50", "#d1403f", "#8e63b8", "#8c5b47", "#e07bbf", "#a8a82a", "#24b0c2", "#27324a"),
    *("#9fc0ea", "#f7c088", "#9bd597", "#f2a09d", "#c6b0dc", "#c7a195", "#7a1f5c", "#5b6b12", "#0d6a6a", "#b58900"),
)
_GROUP_COLOURS = ("#00857c", "#e9a800", "#a6308f", "#4c9be8", "#c2491d", "#3a3a8c", "#86b82e", "#f08bb0", "#6b4a2b")
_GREY = "#b8bcc4"
_LONGEST_LABEL = 24  # characters, so that a legend fits a phone
_MOST_MARKERS = 30  # on a curve; more would hide the line
_DECIMALS = 4  # of a map's coordinates: finer than a pixel, and short in the page


def cluster_colour(position: int) -> str:
    return CLUSTER_COLOURS[position] if position < len(CLUSTER_COLOURS) else _GREY


def cluster_map(plane: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Figure:
    return _map(plane, labels, names, dict(enumerate(CLUSTER_COLOURS)))


def group_map(plane: np.ndarray, groups: np.ndarray, names: Sequence[str]) -> Figure:
    """The largest groups get a colour."""
    colours = tuple(dict.fromkeys((*_GROUP_COLOURS, *CLUSTER_COLOURS[::-1])))[: len(CLUSTER_COLOURS)]
    sizes = np.bincount(groups[groups >= 0], minlength=1)
    largest = np.sort(np.argsort(-sizes, kind="stable")[: len(colours)])
    return _map(plane, groups, names, dict(zip(largest.tolist(), colours, strict=False)))


def curves(x: Sequence[float], lines: Mapping[str, Sequence[float | None]], x_title: str, y_title: str) -> Figure:
    mode = "lines" if len(x) > _MOST_MARKERS else "lines+markers"
    traces = [{"x": list(x), "y": list(y), "name": _text(name), "mode": mode} for name, y in lines.items()]
    axis = {"automargin": True, "zeroline": False}
    return _figure(
        traces,
        showlegend=len(lines) > 1,
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
        xaxis={"title": {"text": x_title}} | axis,
        yaxis={"title": {"text": y_title}} | axis,
    )


def bars(values: Mapping[str, float]) -> Figure:
    """Horizontal, from the top down in the order given."""
    places = list(range(len(values)))
    trace = {"type": "bar", "orientation": "h", "y": places, "x": list(values.values()), "hoverinfo": "x"}
    names = {"tickvals": places, "ticktext": [_text(name) for name in values], "autorange": "reversed"}
    return _figure([trace], xaxis={"automargin": True}, yaxis=names | {"automargin": True, "ticklabelstandoff": 6})


def with_marks(figure: Figure, *, x: float | None = None, y: float | None = None) -> Figure:
    """Dotted lines across a figure."""
    line = {"type": "line", "line": {"dash": "dot", "color": "#667", "width": 1.5}}
    shapes = []
    if x is not None:
        shapes.append(line | {"x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1})
    if y is not None:
        shapes.append(line | {"y0": y, "y1": y, "xref": "paper", "x0": 0, "x1": 1})
    return figure | {"layout": figure["layout"] | {"shapes": shapes}}


def _map(plane: np.ndarray, codes: np.ndarray, names: Sequence[str], colours: Mapping[int, str]) -> Figure:
    plane = (plane - plane.min(0)) / (np.ptp(plane) or 1.0)
    plane = plane.astype(float).round(_DECIMALS)
    present = [code for code in colours if (codes == code).any()]
    # One trace in the rows' random order, so that no colour is painted over the others. The rest make the legend.
    points = {
        "x": plane[:, 0].tolist(),
        "y": plane[:, 1].tolist(),
        "text": [_text(names[code]) if code >= 0 else "unknown" for code in codes],
        "marker": {"size": 5, "opacity": 0.8, "color": [colours.get(code, _GREY) for code in codes.tolist()]},
        "hoverinfo": "text",
        "showlegend": False,
    }
    keys = [(_text(names[code]), colours[code]) for code in present]
    if not np.isin(codes, present).all():
        keys.append(("other or unknown", _GREY))
    legend = [{"x": [None], "y": [None], "name": name, "marker": {"size": 9, "color": colour}} for name, colour in keys]
    return _figure(
        [trace | {"mode": "markers"} for trace in (points, *legend)],
        xaxis={"visible": False},
        yaxis={"visible": False},
        showlegend=True,
        legend={"orientation": "h", "y": 0, "yanchor": "top", "itemclick": False, "itemdoubleclick": False},
    )


def _figure(traces: list[dict[str, Any]], **layout: Any) -> Figure:
    look = {
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "colorway": CLUSTER_COLOURS,
        "dragmode": False,  # on a phone, a drag should scroll the page
    }
    return {"data": [{"type": "scatter"} | trace for trace in traces], "layout": look | layout}


def _text(name: str) -> str:
    return html.escape(name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…", quote=False)
