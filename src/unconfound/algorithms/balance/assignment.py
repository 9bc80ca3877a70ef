"""The cheapest assignment within a bound, for any number of rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.balance.bounds import Attribute, Bound, is_met
from unconfound.algorithms.balance.feasibility import refusal
from unconfound.algorithms.balance.program import MARGINS, Bundles, Program, Relaxation, UndecidedError

_EXACT_UP_TO = 2_500  # rows × clusters
_EXACT_TOLERANCE = 0.005  # of the cost that the bound adds
_TOLERANCE = 0.02
_MOST_ROUNDS = 12
_SPARE_FLOWS = 3
_OPTIONS_OF_A_BUNDLE = 3
_SECONDS = 30.0


def balanced_labels(costs: np.ndarray, attributes: list[Attribute], bound: Bound) -> np.ndarray:
    """Labels that meet the bound, verified by counting, at nearly the least total cost.

    An empty cluster meets every bound, so each cluster keeps half of its blind size, or failing that one row.
    A cluster that is empty in the blind labels stays so.
    """
    clusters, blind, sizes = np.unique(costs.argmin(1), return_inverse=True, return_counts=True)
    if is_met(blind, attributes, bound, len(clusters)):
        return clusters[blind]
    excess = costs[:, clusters] - costs.min(1, keepdims=True)
    excess /= excess.mean() or 1.0
    for floors in (-(-sizes // 2), np.ones_like(sizes)):
        for margin in MARGINS:
            try:
                labels = _cheapest(excess, Program(attributes, bound, floors, margin))
            except UndecidedError:
                labels = None
            if labels is None:
                break
            if is_met(labels, attributes, bound, len(clusters)):
                return clusters[labels]
    raise refusal(attributes, bound, clusters, sizes)


def _cheapest(costs: np.ndarray, program: Program) -> np.ndarray | None:
    if costs.size <= _EXACT_UP_TO:
        rows = np.arange(len(costs))
        bundles = Bundles(program.kinds, np.ones_like(rows), costs, np.ones(costs.shape, bool))
        flows = program.flows(bundles, _SECONDS, _EXACT_TOLERANCE)
    elif (solution := _relaxed(costs, program)) is None:
        return None
    else:
        rows, bundles, relaxation = solution
        flows = program.flows(_narrowed(bundles, relaxation, program), _SECONDS, _TOLERANCE)
        if flows is None:
            flows = program.flows(_opened(bundles), _SECONDS, _TOLERANCE)
    return None if flows is None else _labels(costs, rows, bundles, flows)


def _relaxed(costs: np.ndarray, program: Program) -> tuple[np.ndarray, Bundles, Relaxation] | None:
    """Only rows near a boundary need to be told apart, and the prices say where the boundaries are.

    So bundling and pricing take turns, until the bundles' optimum meets the lower bound on that of the rows.
    """
    multipliers, lowest = np.zeros(len(program.limits)), 0.0
    best: tuple[np.ndarray, Bundles, Relaxation] | None = None
    for _ in range(_MOST_ROUNDS):
        rows, bundles = _bundled(costs, program.kinds, program.prices(multipliers))
        if (relaxation := program.relaxed(bundles)) is None:
            bundles = _opened(bundles)
            if (relaxation := program.relaxed(bundles)) is None:
                return None
        if best is None or relaxation.cost < best[2].cost:
            best = rows, bundles, relaxation
        start, before = multipliers, lowest
        for step in 0.5 ** np.arange(6):  # coarse bundles overshoot
            trial = start + step * (relaxation.multipliers - start)
            if (value := program.lower_bound(costs, trial)) > lowest:
                multipliers, lowest = trial, value
            elif lowest > before:
                break
        if lowest == before or lowest >= (1 - _EXACT_TOLERANCE) * best[2].cost:
            break
    return best


def _narrowed(bundles: Bundles, relaxation: Relaxation, program: Program) -> Bundles:
    """Only the relaxation's flows and the cheapest few others between each two clusters: enough to round it."""
    priced = bundles.costs + program.prices(relaxation.multipliers)[bundles.kinds]
    regret = np.where(relaxation.used, np.inf, priced - priced.min(1, keepdims=True))
    rank = pd.DataFrame(regret).groupby([bundles.kinds, priced.argmin(1)]).rank(method="first").to_numpy()
    return replace(bundles, allowed=relaxation.used | (rank <= _SPARE_FLOWS))


def _bundled(costs: np.ndarray, kinds: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, Bundles]:
    """The rows in order of their bundles, and the bundles.

    Rows of one kind with the same best and second-best cluster queue by how little they care which they get.
    The queue is cut into bundles of 1, 2, 6, 18, … rows.
    """
    n_rows, n_clusters = costs.shape
    priced, each = costs + prices[kinds], np.arange(n_rows)
    best = priced.argmin(1)
    lowest = priced[each, best]
    priced[each, best] = np.inf
    second = priced.argmin(1)
    queue, margin = (kinds * n_clusters + best) * n_clusters + second, priced[each, second] - lowest
    rows = np.argsort(queue + margin / (2 * margin.max() or 1.0))

    is_head = np.diff(queue[rows], prepend=-1) != 0
    place = each - np.maximum.accumulate(each * is_head)
    starts = np.flatnonzero(is_head | np.isin(place, 3 ** np.arange(20)))
    sizes = np.diff(starts, append=n_rows)
    members = sparse.csr_array((np.ones(n_rows), rows, np.append(starts, n_rows)), shape=(len(starts), n_rows))
    means, first = members @ costs / sizes[:, None], rows[starts]

    allowed = (means + prices[kinds[first]]).argsort(1).argsort(1) < _OPTIONS_OF_A_BUNDLE
    allowed[np.append(is_head[starts][1:], True)] = True  # the end of each queue may go anywhere
    return rows, Bundles(kinds[first], sizes, means, allowed)


def _opened(bundles: Bundles) -> Bundles:
    return replace(bundles, allowed=np.ones_like(bundles.allowed))


def _labels(costs: np.ndarray, rows: np.ndarray, bundles: Bundles, flows: np.ndarray) -> np.ndarray:
    """Each row's cluster. From a bundle that is split, the rows that mind least leave."""
    labels, main = np.empty(len(rows), np.intp), flows.argmax(1)
    labels[rows] = np.repeat(main, bundles.sizes)
    ends = np.cumsum(bundles.sizes)
    for bundle, cluster in zip(*np.nonzero(flows * (np.arange(flows.shape[1]) != main[:, None])), strict=True):
        members = rows[ends[bundle] - bundles.sizes[bundle] : ends[bundle]]
        members = members[labels[members] == main[bundle]]
        reluctance = costs[members, cluster] - costs[members, main[bundle]]
        labels[members[reluctance.argsort()[: flows[bundle, cluster]]]] = cluster
    return labels
