"""How the page writes numbers and long names."""

import numpy as np

from unconfound.encoding.cells import from_days

_LONGEST_NAME = 120


def formatted(value: float | None, form: str) -> str:
    return "–" if value is None or np.isnan(value) else format(value, form)


def percent(value: float | None, digits: int = 1) -> str:
    return formatted(value, f".{digits}%")


def measure(value: float, kind: str = "number") -> str:
    """A mean, as its kind of feature is spoken of."""
    if kind == "date":
        return str(from_days(np.array([value]))[0].date())
    if kind in ("category", "word"):
        return formatted(abs(value), ".0%" if abs(value) >= 0.095 else ".1%")
    return formatted(value, ",.0f" if 1_000 <= abs(value) < 1e12 else ".2f" if kind == "gene" else ".4g")


def short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"
