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

_MOST_SIZES = 50
_MOST_NAMES = 20
_LONGEST_RUN = 20  # of columns that are treated alike; a longer one is given one line
_WIDEST_NAME = 40  # a longer one pushes only its own line to the right
_SCORES = {"accuracy": "Accuracy", "nmi": "NMI", "ari": "ARI"}


def of_labels(sizes: dict[int, int], price: "Price | None", *, has_bound: bool = True) -> str:
    return "\n\n".join([_sizes(sizes.items()), *_price(price, has_bound)])


def of_audit(audit: "Assessment") -> str:
    findings = audit.findings
    model = audit.origin.model
    price = None if model is None else model.price
    figures: dict[str, tuple[float, float | None]] = {}
    for each in findings.confounders:
        figures[f"Leakage of {each.name!r}"] = each.clusters.leakage, each.kmeans.leakage if each.kmeans else None
        if audit.sensitive or price:
            figures[f"Largest gap in {each.name!r}"] = each.shares.max_gap, each.kmeans.max_gap if each.kmeans else None
    figures |= {_SCORES[name]: (each["clusters"] or 0.0, each["kmeans"]) for name, each in findings.truth.items()}
    sizes = _sizes((profile.cluster, profile.rows) for profile in findings.profiles)
    told = _price(price, audit.origin.bound is not None)
    return "\n\n".join(
        [
            sizes,
            *([of_names(model)] if model else []),
            *_levels(model),
            *([_table(figures)] if figures else []),
            *told,
            *_changes(audit),
            str(audit),
        ]
    )


def of_names(model: "Fitted") -> str:
    names = model.names
    lines = [f"  {cluster}: {name}" for cluster, name in enumerate(names[:_MOST_NAMES])]
    return "\n".join(["Names:", *lines, *["  …"] * (len(names) > _MOST_NAMES)])


def of_comparison(table: "pd.DataFrame") -> str:
    failed = table["error"].notna()
    figures = table[~failed].drop(columns="error").dropna(axis=1, how="all").rename_axis(None)
    lines = [] if failed.all() else [figures.to_string(float_format="{:.3f}".format, na_rep="-")]
    return "\n".join([*lines, *(f"{name} failed: {reason}" for name, reason in table["error"][failed].items())])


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
    return "\n".join([*map(str.rstrip, lines), "", "This was a dry run: nothing was trained or written."])


def _count(number: int) -> str:
    return f"{number:,}" if number else ""


def _sizes(sizes: Iterable[tuple[object, int]]) -> str:
    told = [f"{cluster}: {size:,}" for cluster, size in sizes]
    return "Cluster sizes: " + ", ".join(told[:_MOST_SIZES]) + (", …" if len(told) > _MOST_SIZES else "")


def _levels(model: "Fitted | None") -> list[str]:
    if model is None or len(model.tree.levels) < 2:
        return []
    told = ", ".join(f"{count} ({model.tree.clarity[count - 1]:.2f})" for count in model.tree.levels)
    return [f"Levels, with their clarity from 0 to 1: {told}. `unconfound cut` gives a result at any of them."]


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
    return ["\n  ".join([heading, *in_words(changes)[:_MOST_SIZES]])]


def _table(figures: dict[str, tuple[float, float | None]]) -> str:
    width, has_kmeans = max(map(len, figures)), any(kmeans is not None for _, kmeans in figures.values())
    rows = [
        f"{name:{width}}  {ours:14.3f}" + ("" if kmeans is None else f"  {kmeans:13.3f}")
        for name, (ours, kmeans) in figures.items()
    ]
    return "\n".join([f"{'':{width}}  these clusters" + "  plain k-means" * has_kmeans, *rows])
