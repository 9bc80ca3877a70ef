"""Whether a bound can be met at all, which depends on the groups' sizes and not on the features."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unconfound.algorithms.balance.bounds import Attribute, Bound, achieved, is_met, stratify, worst_breach
from unconfound.algorithms.balance.program import MARGINS, Blocks, Program, UndecidedError
from unconfound.errors import InputError, counted

MOST_CELLS = 20_000  # strata × clusters, each of which is an integer variable
_SECONDS = 2.0  # for one search, since a refusal makes many
# The tightest bound within reach is told to three digits, so the bisection need go no further.
_DIGITS = 3
_PRECISION = 10.0**-_DIGITS
_HALVINGS = 14
_ROUNDING = 1e-10


def require_feasible(attributes: list[Attribute], bound: Bound, n_clusters: int) -> None:
    """Refuse a bound that no split into `n_clusters` can meet, before there are any clusters."""
    _, groups_of_strata = stratify(attributes)
    n_strata = len(groups_of_strata)
    if n_strata * n_clusters > MOST_CELLS:
        raise InputError(
            f"{n_clusters:,} clusters and {n_strata:,} combinations of groups are more than a bound can take "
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
    rank_by_size = np.bincount(labels).argsort().argsort()
    numbers = clusters[sizes.argsort(kind="stable")][rank_by_size]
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
    n_clusters = labels.max() + 1
    is_gap = name == "max_gap"

    def with_limit(limit: float) -> Bound:
        return replace(held, **{name: limit})

    def limit_met_by(labels: np.ndarray) -> float:
        gap, ratio = achieved(labels, attributes)
        return gap if is_gap else ratio

    found = _found(attributes, with_limit(wanted), n_clusters)
    if found is not None:
        return with_limit(wanted), found
    missed = wanted
    for _ in range(_HALVINGS):
        met = limit_met_by(labels)
        if abs(met - missed) < _PRECISION * max(met, _PRECISION):
            break
        middle = (met + missed) / 2
        found = _found(attributes, with_limit(middle), n_clusters)
        if found is None:
            missed = middle
        else:
            labels = found
    return with_limit(_rounded(limit_met_by(labels), up=is_gap)), labels


def _rounded(limit: float, *, up: bool) -> float:
    """To a few digits, and to the side on which the limit can still be met."""
    unit = 10.0 ** (math.floor(math.log10(limit)) + 1 - _DIGITS) if limit else 1.0
    if up:
        return math.ceil(limit / unit - _ROUNDING) * unit
    return math.floor(limit / unit + _ROUNDING) * unit


def _found(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    """As `_any_assignment`, but a search that is undecided has found nothing."""
    try:
        return _any_assignment(attributes, bound, n_clusters)
    except UndecidedError:
        return None


def _any_assignment(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    """Labels that meet the bound at any cost. None if there are provably none."""
    strata, groups_of_strata = stratify(attributes)
    rows = strata.argsort(kind="stable")
    labels = np.empty_like(rows)
    labels[rows] = np.arange(len(rows)) % n_clusters  # dealt out like cards, which nearly always does
    if is_met(labels, attributes, bound, n_clusters):
        return labels
    n_strata = len(groups_of_strata)
    shape = (n_strata, n_clusters)
    blocks = Blocks(np.arange(n_strata), np.bincount(strata), costs=np.zeros(shape), allowed=np.ones(shape, bool))
    for margin in MARGINS:
        flows = Program(attributes, bound, np.ones(n_clusters), margin).flows(blocks, _SECONDS)
        if flows is None:
            return None
        labels[rows] = np.repeat(np.tile(np.arange(n_clusters), n_strata), flows.ravel())
        if is_met(labels, attributes, bound, n_clusters):
            return labels
    raise UndecidedError
