"""Whether a bound can be met at all, which depends on the groups' sizes and not on the features."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, permutations

import numpy as np

from unconfound.algorithms.balance.bounds import Attribute, Bound, achieved, is_met, stratify, worst_breach
from unconfound.algorithms.balance.moves import repaired
from unconfound.algorithms.balance.program import MARGINS, MOST_INTEGERS, Blocks, UndecidedError, whole_counts
from unconfound.algorithms.balance.rules import Rules
from unconfound.errors import InputError, counted

MOST_CELLS = 20_000  # strata × clusters, each of which is a variable
_MOST_DEALS = 24  # every order of up to four attributes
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
    if attributes[0].weights is not None:  # only one thing can then be told at once
        if _has_too_small_a_group(attributes, bound, n_clusters):
            raise InputError(
                f"{bound} needs each group in all {n_clusters} clusters, and one has too few rows for that. Loosen the "
                "bound, pool small groups (--pool-under), or ask for fewer clusters."
            )
        return
    with suppress(UndecidedError):
        if _any_assignment(attributes, bound, n_clusters) is None:
            raise refusal(attributes, bound, np.arange(n_clusters), np.zeros(n_clusters))


def refusal(attributes: list[Attribute], bound: Bound, clusters: np.ndarray, sizes: np.ndarray) -> InputError:
    """The error for a bound that was not met: where the nearest miss fails, and the tightest bound within reach."""
    n_clusters = len(clusters)
    labels = found_labels(attributes, Bound(), n_clusters)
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
        return InputError(f"{start} within the search's limits. Loosen the bound a little, or ask for fewer clusters.")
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

    found = found_labels(attributes, with_limit(wanted), n_clusters)
    if found is not None:
        return with_limit(wanted), found
    missed = wanted
    for _ in range(_HALVINGS):
        met = limit_met_by(labels)
        if abs(met - missed) < _PRECISION * max(met, _PRECISION):
            break
        middle = (met + missed) / 2
        found = found_labels(attributes, with_limit(middle), n_clusters)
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


def found_labels(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    """Labels that meet the bound at any cost. None if the search finds none."""
    try:
        return _any_assignment(attributes, bound, n_clusters)
    except UndecidedError:
        return None


def _any_assignment(attributes: list[Attribute], bound: Bound, n_clusters: int) -> np.ndarray | None:
    """Labels that meet the bound at any cost. None if there are provably none."""
    strata, groups_of_strata = stratify(attributes)
    for labels in _deals(strata, groups_of_strata, n_clusters):
        if is_met(labels, attributes, bound, n_clusters):
            return labels
    if _has_too_small_a_group(attributes, bound, n_clusters):
        return None
    n_strata = len(groups_of_strata)
    floors = np.ones(n_clusters)
    if n_strata * n_clusters > MOST_INTEGERS:
        mended = repaired(labels, np.zeros((len(labels), n_clusters)), Rules.of(attributes, bound, floors))
        if mended is not None and is_met(mended, attributes, bound, n_clusters):
            return mended
        raise UndecidedError
    shape = (n_strata, n_clusters)
    blocks = Blocks(np.arange(n_strata), np.bincount(strata), costs=np.zeros(shape), allowed=np.ones(shape, bool))
    rows = strata.argsort(kind="stable")
    for margin in MARGINS:
        counts = whole_counts(Rules.of(attributes, bound, floors, margin), blocks)
        if counts is None:
            return None
        labels[rows] = np.repeat(np.tile(np.arange(n_clusters), n_strata), counts.ravel().astype(np.intp))
        if is_met(labels, attributes, bound, n_clusters):
            return labels
    raise UndecidedError


def _deals(strata: np.ndarray, groups_of_strata: np.ndarray, n_clusters: int) -> Iterator[np.ndarray]:
    """The rows sorted and dealt out like cards, which nearly always does. Each order of the attributes is a deal."""
    n_strata, n_attributes = groups_of_strata.shape
    orders = islice(permutations(range(n_attributes)), _MOST_DEALS)
    sorted_strata = (np.lexsort(groups_of_strata.T[list(reversed(order))]) for order in orders)
    for order in chain([np.arange(n_strata)], sorted_strata):
        rows = order.argsort()[strata].argsort(kind="stable")
        labels = np.empty_like(rows)
        labels[rows] = np.arange(len(rows)) % n_clusters
        yield labels


def _has_too_small_a_group(attributes: list[Attribute], bound: Bound, n_clusters: int) -> bool:
    """Whether some group must be in every cluster, and has too few rows for that."""
    for attribute in attributes:
        low, _ = bound.limits(attribute.shares)
        sizes = np.bincount(attribute.codes + 1, minlength=len(low) + 1)[1:]
        if (sizes[low > _ROUNDING] < n_clusters).any():
            return True
    return False
