"""The few lines that end a run, on standard output."""

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from unconfound.algorithms.balance.price import Price
    from unconfound.encoding.preview import Treatment
    from unconfound.evaluation.assessment import Assessment
    from unconfound.model.fitted import Fitted

_MOST_LISTED = 50
_MOST_NAMED = 8  # clusters, a line for each, so that a run fits one screen
_LONGEST_RUN = 20  # of columns that are treated alike; a longer one is given one line
_WIDEST_NAME = 40  # a longer one pushes only its own line to the right
_SCORES = {"accuracy": "accuracy", "nmi": "NMI", "ari": "ARI"}


def of_labels(sizes: dict[str, int], price: "Price | None", *, has_bound: bool = True) -> str:
    return "\n\n".join([_sizes(sizes.items()), *_price(price, has_bound)])


def of_audit(audit: "Assessment") -> str:
    """List the clusters, and end with the verdict. A warning that the run has already printed is not repeated."""
    findings, verdict, origin = audit.findings, audit.verdict, audit.origin
    model = origin.model
    if model is None:
        lines = [_sizes((profile.cluster, profile.rows) for profile in findings.profiles)]
    else:
        lines = [of_names(model), *_levels(model), *_price(model.price, origin.bound is not None), *_changes(audit)]
    if findings.truth:
        scores = (
            f"{_SCORES[name]} {each['clusters']:.3f}" + ("" if each["kmeans"] is None else f" ({each['kmeans']:.3f})")
            for name, each in findings.truth.items()
        )
        lines.append(f"Against the known classes, with any score of plain k-means in brackets: {', '.join(scores)}.")
    printed = {finding.message for finding in origin.findings}
    warnings = [f"Warning: {flag}" for flag in verdict.warnings if flag.message not in printed]
    return "\n".join([*lines, "", *map(_on_one_line, [verdict.headline, *warnings, *verdict.details])])


def of_names(model: "Fitted") -> str:
    clusters = [
        (number, size, name) for number, (size, name) in enumerate(zip(model.sizes[1:], model.names, strict=True))
    ]
    shown = clusters if len(clusters) <= _MOST_NAMED + 1 else clusters[:_MOST_NAMED]
    width = len(f"{model.sizes.max():,}")
    lines = [
        f"  {number}: {size:{width},} {'row ' if size == 1 else 'rows'}  {_on_one_line(name) * (name != str(number))}"
        for number, size, name in shown
    ]
    return "\n".join(
        [*map(str.rstrip, lines)] + [f"  … and {len(clusters) - len(shown):,} more clusters"] * (shown != clusters)
    )


def of_comparison(table: "pd.DataFrame") -> str:
    from unconfound.evaluation.comparison import MEANINGS, figures_of, pick_in_words

    failed = table["error"].notna()
    figures = figures_of(table[~failed].sort_values("score", ascending=False)).rename_axis(None)
    lines = [] if failed.all() else [figures.to_string(float_format="{:.3f}".format, na_rep="-")]
    lines += [f"{name} failed: {reason}" for name, reason in table["error"][failed].items()]
    meanings = [f"  {name}: {MEANINGS[name]}" for name in figures]
    return "\n".join([table.attrs["about"], *lines, "", *meanings, "", pick_in_words(table)])


def of_preview(treatments: "list[Treatment]") -> str:
    rows = [("column", "read as", "missing", "treatment")]
    for (kind, steps), alike in groupby(treatments, key=lambda each: (each.kind, each.steps)):
        run = list(alike)
        if len(run) > _LONGEST_RUN:
            name = f"{run[0].name} … {run[-1].name} ({len(run):,})"
            rows.append((name, kind, _count(sum(each.gaps for each in run)), steps))
        else:
            rows += [(each.name, kind, _count(each.gaps), steps) for each in run]
    names, kinds, gaps = (max(len(row[position]) for row in rows) for position in range(3))
    lines = [f"{row[0]:{min(names, _WIDEST_NAME)}}  {row[1]:{kinds}}  {row[2]:>{gaps}}  {row[3]}" for row in rows]
    return "\n".join(
        [*(_on_one_line(line).rstrip() for line in lines), "", "This was a dry run: nothing was trained or written."]
    )


def _count(number: int) -> str:
    return f"{number:,}" if number else ""


def _sizes(sizes: Iterable[tuple[object, int]]) -> str:
    told = [_on_one_line(f"{cluster}: {size:,}") for cluster, size in sizes]
    return "Cluster sizes: " + ", ".join(told[:_MOST_LISTED]) + (", …" if len(told) > _MOST_LISTED else "")


def _levels(model: "Fitted") -> list[str]:
    others = ", ".join(str(count) for count in model.tree.levels if count != model.n_clusters)
    return [f"`unconfound cut` gives other numbers of clusters, such as {others}."] if others else []


def _on_one_line(text: str) -> str:
    """Keep a user's text from passing for a line of ours."""
    return text.replace("\n", " ").replace("\t", " ")


def _price(price: "Price | None", has_bound: bool) -> list[str]:
    demand = "bound" if has_bound else "least size"
    if price is not None and price.held_out is not None:
        return [f"The price of the blind rule:\n{price}"]
    return [] if price is None else [f"The {demand} is met. Its price:\n{price}"]


def _changes(audit: "Assessment") -> list[str]:
    from unconfound.model.changes import in_words

    if (changes := audit.origin.changes) is None:
        return []
    is_weighted = audit.findings.effective_rows is not None
    heading = f"Since the earlier model, in {'weighted ' * is_weighted}shares from before any bound or least size:"
    return ["\n  ".join([heading, *in_words(changes)[:_MOST_LISTED]])]
