"""Whether a bound can be met at all, which depends on the groups' sizes and not on the features."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unconfound.algorithms.balance.bounds import Attribute, Bound, achieved, is_met, stratify, worst_breach
from unconfound.algorithms.balance.program import MARGINS, Bundles, Program, UndecidedError
from unconfound.errors import InputError, counted

MOST_CELLS = 20_000
_SECONDS = 2.0
_HALVINGS = 14


def require_feasible(attributes: list[Attribute], bound: Bound, n_clusters: int) -> None:
    """Refuse a bound that no split into `n_clusters` can meet, before there are any clusters."""
    n_kinds = len(stratify(attributes)[1])
    if n_kinds * n_clusters > MOST_CELLS:
        raise InputError(
            f"{n_clusters:,} clusters and {n_kinds:,} combinations of groups are more than a bound can take "
            f"({MOST_CELLS:,} pairs). Merge small groups, or bound fewer attributes."
        )
    with suppress(UndecidedError):
        if _any_assignment(attributes, bound, n_clusters) is None:
            raise refusal(attributes, bound, np.arange(n_clusters), np.zeros(n_clusters))


def refusal(attributes: list[Attribute], bound: Bound, clusters: np.ndarray, sizes: np.ndarray) -> InputError:
    """The error for a bound that was not met: where the nearest miss fails, and the tightest bound within reach."""
    n_clusters = len(clusters)
    labels = _found(attributes, Bound(), n_clusters)
    if labels is None:
        return InputError(
            f"Too few rows have known groups to give one to each of {n_clusters} clusters. Ask for fewer."
        )
    reachable = Bound()
    for name in ("min_ratio", "max_gap"):
        if getattr(bound, name) is not None:
            reachable, labels = _tightest(attributes, reachable, name, getattr(bound, name), labels)
    # The split ignores the features, so its clusters take the numbers of the real ones in order of size.
    numbers = clusters[sizes.argsort(kind="stable")][np.bincount(labels).argsort().argsort()]
    breach = worst_breach(numbers[labels], attributes, bound)
    start = (
        f"No assignment of these {len(labels):,} rows to {counted(n_clusters, 'cluster')} was found that meets {bound}"
    )
    if not breach.is_real:
        return InputError(f"{start} within the solver's time. Loosen the bound a little, or ask for fewer clusters.")
    within_reach = f"The tightest bound that can be met is {reachable}."
    if reachable.min_ratio == 0:
        within_reach = "No min_ratio above 0 can be met."
    return InputError(
        f"{start}. At best, cluster {breach.cluster} would have {breach.description}. {within_reach} "
        "Loosen the bound, merge small groups, give more rows, or ask for fewer clusters."
    )


def _tightest(
    attributes: list[Attribute], held: Bound, name: str, wanted: float, labels: np.ndarray
) -> tuple[Bound, np.ndarray]:
    """Bisect one limit between `wanted` and what `labels` achieve, with the limits in `held` kept."""
    n_clusters, is_gap = labels.max() + 1, name == "max_gap"
    if (found := _found(attributes, replace(held, **{name: wanted}), n_clusters)) is not None:
        return replace(held, **{name: wanted}), found
    missed = wanted
    for _ in range(_HALVINGS):
        met = achieved(labels, attributes)[0 if is_gap else 1]
        if abs(met - missed) < 1e-3 * max(met, 1e-3):
            break
        middle = (met + missed) / 2
        if (found := _found(attributes, replace(held, **{name: middle}), n_clusters)) is None:
            missed = middle
        else:
            labels = found
    met = achieved(labels, attributes)[0 if is_gap else 1]
    unit = 10.0 ** (math.floor(math.log10(met)) - 2) if met else 1.0  # three digits, rounded to the safe side
    rounded = math.ceil(met / unit - 1e-10) if is_gap else math.floor(met / unit + 1e-10)
    return replace(held, **{name: rounded * unit}), labels


def _found(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    try:
        return _any_assignment(attributes, bound, n_clusters)
    except UndecidedError:
        return None


def _any_assignment(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    kinds, members = stratify(attributes)
    rows = kinds.argsort(kind="stable")
    labels = np.empty_like(rows)
    labels[rows] = np.arange(len(rows)) % n_clusters  # dealt out like cards, which nearly always does
    if is_met(labels, attributes, bound, n_clusters):
        return labels
    shape = (len(members), n_clusters)
    bundles = Bundles(np.arange(shape[0]), np.bincount(kinds), np.zeros(shape), np.ones(shape, bool))
    for margin in MARGINS:
        if (flows := Program(attributes, bound, np.ones(n_clusters), margin).flows(bundles, _SECONDS)) is None:
            return None
        labels[rows] = np.repeat(np.tile(np.arange(n_clusters), shape[0]), flows.ravel())
        if is_met(labels, attributes, bound, n_clusters):
            return labels
    raise UndecidedError
