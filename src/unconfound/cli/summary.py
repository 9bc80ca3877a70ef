"""The few lines that end a run, on standard output."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unconfound.workflow import Comparison, Summary

_NOTABLE_LEAKAGE = 0.1


def describe(summary: "Summary", *, sensitive: bool) -> str:
    paragraphs = ["Cluster sizes: " + ", ".join(f"{cluster}: {size:,}" for cluster, size in enumerate(summary.sizes))]
    figures = {f"Leakage of {name!r}": figure for name, figure in summary.leakage.items()}
    if sensitive or summary.price:
        figures |= {f"Largest gap in {name!r}": figure for name, figure in summary.gaps.items()}
    if figures or summary.scores:
        paragraphs.append(_table(figures | summary.scores))
    if summary.leakage:
        paragraphs.append(_verdict(summary, sensitive))
    if summary.price:
        paragraphs.append(f"The bound is met, as verified by counting. Its price:\n{summary.price}")
    return "\n\n".join(paragraphs)


def _table(figures: "dict[str, Comparison]") -> str:
    width = max(map(len, figures))
    rows = [f"{name:{width}}  {each.ours:14.3f}  {each.kmeans:13.3f}" for name, each in figures.items()]
    return "\n".join([f"{'':{width}}  these clusters  plain k-means", *rows])


def _verdict(summary: "Summary", sensitive: bool) -> str:
    lines = ["Leakage is how much the clusters tell about a column: 0 is nothing, 1 is all that they could."]
    if sensitive or summary.price:
        lines.append("A gap is a group's share of a cluster, less its share of all rows.")
    if sensitive and not summary.price:
        lines.append("No balance was enforced. To guarantee one, pass --max-gap 0.02 or --min-ratio 0.8.")
    if not sensitive:
        lines += [
            f"The clusters still follow {name!r}. Either its groups really hold different kinds of row, or some of "
            "its effect is left; the data alone cannot say which."
            for name, figure in summary.leakage.items()
            if figure.ours > _NOTABLE_LEAKAGE
        ]
    return "\n".join(lines)
