"""Figures as plotly.js takes them. Every text of the user's passes through `_text`, as plotly renders some HTML."""

import html
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, TypeAlias

Figure: TypeAlias = dict[str, Any]

# Colours are for clusters and groups, so curves differ in their shade and their dashes.
_SHADES = ("#34405a", "#8f99ab")
_DASHES = ("solid", "dash", "dot", "dashdot")
_LONGEST_LABEL = 24  # characters, so that a legend fits a phone
_MOST_MARKERS = 30  # on a curve; more would hide the line


def curves(x: Sequence[float], lines: Mapping[str, Sequence[float | None]], x_title: str, y_title: str) -> Figure:
    mode = "lines" if len(x) > _MOST_MARKERS else "lines+markers"
    dashes = cycle(dash for dash in _DASHES for _ in _SHADES)
    traces = [
        {"x": list(x), "y": list(y), "name": _text(name), "mode": mode, "line": {"dash": next(dashes)}}
        for name, y in lines.items()
    ]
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


def _figure(traces: list[dict[str, Any]], **layout: Any) -> Figure:
    look = {
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "colorway": _SHADES,
        "dragmode": False,  # on a phone, a drag should scroll the page
    }
    return {"data": [{"type": "scatter"} | trace for trace in traces], "layout": look | layout}


def _text(name: str) -> str:
    return html.escape(name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…", quote=False)
