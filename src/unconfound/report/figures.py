"""Figures as plotly.js takes them. Every text of the user's passes through `_text`, as plotly renders some HTML."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Figure: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
# Further clusters repeat them in other shapes.
CLUSTER_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#f0e442")
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")
_MOST_IN_A_LEGEND = 24
_GREY = "#b8bcc4"
_LONGEST_LABEL = 24  # characters, so that a legend fits a phone
_MOST_MARKERS = 30  # on a curve; more would hide the line
_DECIMALS = 4  # of a map's coordinates: finer than a pixel, and short in the page


def cluster_colour(position: int) -> str:
    return CLUSTER_COLOURS[position % len(CLUSTER_COLOURS)]


def cluster_shape(position: int) -> str:
    return SHAPES[position // len(CLUSTER_COLOURS) % len(SHAPES)]


def group_map(plane: np.ndarray, groups: np.ndarray, names: Sequence[str]) -> Figure:
    """The largest groups get a look of their own."""
    sizes = np.bincount(groups[groups >= 0], minlength=1)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_IN_A_LEGEND])
    return _map(plane, groups, names, {group: position for position, group in enumerate(largest.tolist())})


def cluster_map(plane: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Figure:
    return _map(plane, labels, names, {position: position for position in range(_MOST_IN_A_LEGEND)})


def on_the_unit_square(plane: np.ndarray) -> np.ndarray:
    plane = plane - plane.min(0)
    return (plane / (plane.max() or 1.0)).astype(float).round(_DECIMALS)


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


def _map(plane: np.ndarray, codes: np.ndarray, names: Sequence[str], looks: Mapping[int, int]) -> Figure:
    """`looks` gives some codes a position among the colours and shapes. The others are grey."""

    def marker(code: int) -> tuple[str, str]:
        return (cluster_colour(looks[code]), cluster_shape(looks[code])) if code in looks else (_GREY, "x")

    plane = on_the_unit_square(plane)
    present = [code for code in looks if (codes == code).any()]
    colours, shapes = zip(*map(marker, codes.tolist()), strict=True)
    # One trace in the rows' random order, so that no colour is painted over the others. The rest make the legend.
    points = {
        "x": plane[:, 0].tolist(),
        "y": plane[:, 1].tolist(),
        "text": [_text(names[code]) if code >= 0 else "unknown" for code in codes],
        "marker": {"size": 5, "opacity": 0.8, "color": colours, "symbol": shapes},
        "hoverinfo": "text",
        "showlegend": False,
    }
    keys = [(_text(names[code]), *marker(code)) for code in present]
    if not np.isin(codes, present).all():
        keys.append(("other or unknown", *marker(-1)))
    legend = [
        {"x": [None], "y": [None], "name": name, "marker": {"size": 9, "color": colour, "symbol": shape}}
        for name, colour, shape in keys
    ]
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
