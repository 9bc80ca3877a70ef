"""The cheapest assignment within a bound, for any number of rows."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.balance import program
from unconfound.algorithms.balance.bounds import Attribute, Bound, is_met
from unconfound.algorithms.balance.feasibility import found_labels, refusal
from unconfound.algorithms.balance.moves import repaired, repaired_by_weight
from unconfound.algorithms.balance.program import MARGINS, TIGHT_TOLERANCE, Blocks, Relaxation, UndecidedError
from unconfound.algorithms.balance.rules import Rules
from unconfound.errors import InputError

_EXACT_UP_TO = 2_500  # rows × clusters; up to here, every row can have variables of its own
_LOOSE_TOLERANCE = 0.02  # for rounding a large problem, where closing the last gap takes most of the time
_WIDE_MARGINS = (1e-6, 1.0)  # under weights, in rows of the mean weight
_MOST_ROUNDS = 12  # of aggregating and pricing; they stop sooner once the lower bound stalls
_STEP_SIZES = 0.5 ** np.arange(6)  # towards new multipliers, which coarse blocks overshoot
# These two keep the programs small. If they make one infeasible, the search goes on without them.
_SPARE_FLOWS = 3
_CLUSTERS_A_BLOCK = 3
_BLOCK_STARTS = 3 ** np.arange(20)  # places in a queue, so that its blocks grow with the distance from the boundary


@dataclass(frozen=True)
class _RelaxedSolution:
    rows: np.ndarray  # in order of their blocks
    blocks: Blocks
    relaxation: Relaxation


def balanced_labels(costs: np.ndarray, attributes: list[Attribute], bound: Bound, least_size: int = 1) -> np.ndarray:
    """Labels that meet the bound and the least size, verified by counting, at nearly the least total cost.

    An empty cluster meets every bound, so each cluster keeps half of its blind size, or failing that `least_size`.
    A cluster that is empty in the blind labels stays so, unless there is a least size. Any weights have a mean of 1.
    """
    weights = attributes[0].weights
    if weights is not None and not weights.all():  # a row of no weight can mend nothing, and stays where it is
        labels = costs.argmin(1)
        counted = np.flatnonzero(weights)
        labels[counted] = balanced_labels(costs[counted], [each[counted] for each in attributes], bound, least_size)
        return labels

    sizes = np.bincount(costs.argmin(1), weights, costs.shape[1])
    clusters = np.flatnonzero((sizes > 0) | (least_size > 1))
    sizes = sizes[clusters]

    def is_enough(labels: np.ndarray) -> bool:
        is_large_enough = least_size == 1 or np.bincount(labels, weights, len(clusters)).min() >= least_size
        return is_large_enough and is_met(labels, attributes, bound, len(clusters))

    blind = costs[:, clusters].argmin(1)
    if is_enough(blind):
        return clusters[blind]
    excess = costs[:, clusters] - costs.min(1, keepdims=True)
    excess /= excess.mean() or 1.0  # the solver's tolerances are absolute
    half_sizes = np.maximum((sizes + 1) // 2, least_size)
    for floors in (half_sizes, np.full_like(sizes, least_size)):
        if weights is not None:
            found = (_cheapest_by_weight(excess, Rules.of(attributes, bound, floors, each)) for each in _WIDE_MARGINS)
            if (enough := next((each for each in found if each is not None and is_enough(each)), None)) is not None:
                return clusters[enough]
            continue
        for margin in MARGINS:
            rules = Rules.of(attributes, bound, floors, margin)
            labels = _cheapest(excess, rules)
            if labels is None:
                break  # a wider margin would only be harder to meet
            if is_enough(labels):
                return clusters[labels]
        any_split = found_labels(attributes, bound, len(clusters))
        if any_split is not None and (np.bincount(any_split) >= floors).all():
            return clusters[_with_the_counts_of(any_split, excess, Rules.of(attributes, bound, floors))]
    if least_size > 1:
        raise InputError(f"No clusters of {least_size:,} rows or more were found that meet {bound}. Loosen either.")
    if weights is not None:
        raise InputError(
            f"No {len(clusters)} clusters were found that meet {bound} under the weights. Loosen the bound, pool small "
            "groups (--pool-under), trim the largest weights, or ask for fewer clusters."
        )
    raise refusal(attributes, bound, clusters, sizes)


def nearly_balanced_labels(costs: np.ndarray, attributes: list[Attribute], bound: Bound) -> np.ndarray | None:
    """Quickly, for an estimate of a bound's price: they may break it by a few rows. Every cluster must have rows."""
    excess = costs - costs.min(1, keepdims=True)
    half_sizes = np.bincount(costs.argmin(1), attributes[0].weights) / 2
    return _rounded_by_weight(excess / (excess.mean() or 1.0), Rules.of(attributes, bound, half_sizes))


def _rounded_by_weight(costs: np.ndarray, rules: Rules) -> np.ndarray | None:
    solution = _solve_relaxed(costs, rules)
    if solution is None:
        return None
    return _labels(costs, solution.rows, solution.blocks, solution.relaxation.flows, rules.weights)


def _cheapest_by_weight(costs: np.ndarray, rules: Rules) -> np.ndarray | None:
    """Weights do not come in whole numbers, so there is no integer program."""
    rounded = _rounded_by_weight(costs, rules)
    return None if rounded is None else repaired_by_weight(rounded, costs, rules)


def _cheapest(costs: np.ndarray, rules: Rules) -> np.ndarray | None:
    """None if no labels were found that meet the rules."""
    has_few_counts = rules.n_cells <= program.MOST_INTEGERS
    if has_few_counts and costs.size <= _EXACT_UP_TO:
        rows = np.arange(len(costs))
        blocks = Blocks(rules.strata, np.ones_like(rows), costs, np.ones(costs.shape, bool))
        with suppress(UndecidedError):
            counts = program.whole_counts(rules, blocks)
            return None if counts is None else _labels(costs, rows, blocks, program.transported(blocks, counts))
    solution = _solve_relaxed(costs, rules)
    if solution is None:
        return None
    if has_few_counts:
        blocks = _near_the_optimum(solution.blocks, solution.relaxation, rules)
        with suppress(UndecidedError):
            counts = program.whole_counts(rules, blocks, _LOOSE_TOLERANCE)
            if counts is not None:
                return _labels(costs, solution.rows, blocks, program.transported(blocks, counts))
    rounded = _labels(costs, solution.rows, solution.blocks, _whole(solution.relaxation.flows))
    return repaired(rounded, costs, rules)


def _whole(flows: np.ndarray) -> np.ndarray:
    """Rounding the running sums keeps each block's total."""
    return np.diff(flows.clip(min=0).cumsum(1).round(), axis=1, prepend=0).astype(np.intp)


def _with_the_counts_of(split: np.ndarray, costs: np.ndarray, rules: Rules) -> np.ndarray:
    """A split that ignores the costs meets the rules by its counts alone, so cheaper rows can take their places."""
    rows, blocks = _aggregate(costs, rules.strata, np.zeros(rules.shape))
    blocks = _unrestricted(blocks)
    labels = _labels(costs, rows, blocks, program.transported(blocks, rules.counts(split)))
    cheaper = repaired(labels, costs, rules)
    return labels if cheaper is None else cheaper


def _solve_relaxed(costs: np.ndarray, rules: Rules) -> _RelaxedSolution | None:
    """Only rows near a boundary need to be told apart, and the prices say where the boundaries are.

    So aggregating and pricing take turns, until the blocks' optimum meets the lower bound on that of the rows.
    """
    multipliers = np.zeros(rules.limits.shape)
    lower_bound = 0.0
    best = None
    for _ in range(_MOST_ROUNDS):
        rows, blocks = _aggregate(costs, rules.strata, rules.prices(multipliers), rules.weights)
        relaxation = program.relaxed(rules, blocks)
        if relaxation is None:
            blocks = _unrestricted(blocks)
            relaxation = program.relaxed(rules, blocks)
        if relaxation is None:
            return None
        if best is None or relaxation.cost < best.relaxation.cost:
            best = _RelaxedSolution(rows, blocks, relaxation)
        previous = lower_bound
        multipliers, lower_bound = _line_search(costs, rules, multipliers, relaxation.multipliers, previous)
        if lower_bound == previous or lower_bound >= (1 - TIGHT_TOLERANCE) * best.relaxation.cost:
            break
    return best


def _line_search(
    costs: np.ndarray, rules: Rules, start: np.ndarray, target: np.ndarray, value_at_start: float
) -> tuple[np.ndarray, float]:
    """The multipliers on the way from `start` to `target` that give the highest lower bound, and its value."""
    best = start
    highest = value_at_start
    for step in _STEP_SIZES:
        trial = start + step * (target - start)
        value = program.lower_bound(rules, costs, trial)
        if value > highest:
            best = trial
            highest = value
        elif highest > value_at_start:
            break  # the lower bound is concave, so its peak has been passed
    return best, highest


def _near_the_optimum(blocks: Blocks, relaxation: Relaxation, rules: Rules) -> Blocks:
    """Only the relaxation's flows and the cheapest few others between each two clusters: enough to round it."""
    priced = blocks.costs + rules.prices(relaxation.multipliers)[blocks.strata]
    used = relaxation.flows > 0
    reduced_costs = np.where(used, np.inf, priced - priced.min(1, keepdims=True))
    rank = pd.DataFrame(reduced_costs).groupby([blocks.strata, priced.argmin(1)]).rank(method="first").to_numpy()
    return replace(blocks, allowed=used | (rank <= _SPARE_FLOWS))


def _unrestricted(blocks: Blocks) -> Blocks:
    return replace(blocks, allowed=np.ones_like(blocks.allowed))


def _aggregate(
    costs: np.ndarray, strata: np.ndarray, prices: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, Blocks]:
    """The rows in order of their blocks, and the blocks. Each queue is cut into blocks of 1, 2, 6, 18, … rows."""
    n_rows = len(costs)
    rows, starts_a_queue = _queues(costs, strata, prices)
    positions = np.arange(n_rows)
    place_in_queue = positions - np.maximum.accumulate(positions * starts_a_queue)
    starts = np.flatnonzero(starts_a_queue | np.isin(place_in_queue, _BLOCK_STARTS))
    lengths = np.diff(starts, append=n_rows)
    masses = np.ones(n_rows) if weights is None else weights[rows]
    sizes = lengths if weights is None else np.add.reduceat(masses, starts)

    members = sparse.csr_array((masses, rows, np.append(starts, n_rows)), shape=(len(starts), n_rows))
    mean_costs = members @ costs / sizes[:, None]
    block_strata = strata[rows[starts]]

    rank = (mean_costs + prices[block_strata]).argsort(1).argsort(1)
    allowed = rank < _CLUSTERS_A_BLOCK
    ends_a_queue = np.append(starts_a_queue[starts][1:], True)
    allowed[ends_a_queue] = True  # so that every stratum can reach every cluster
    return rows, Blocks(block_strata, sizes, mean_costs, allowed, lengths)


def _queues(costs: np.ndarray, strata: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, queue after queue, and whether each is the first of its queue.

    Rows of one stratum with the same best and second-best cluster queue by the margin between the two.
    """
    n_rows, n_clusters = costs.shape
    rows = np.arange(n_rows)
    priced = costs + prices[strata]
    best = priced.argmin(1)
    lowest = priced[rows, best]
    priced[rows, best] = np.inf
    second = priced.argmin(1)
    margin = priced[rows, second] - lowest

    queue = (strata * n_clusters + best) * n_clusters + second
    order = np.argsort(queue + margin / (2 * margin.max() or 1.0))  # by queue and then by margin, in one sort
    return order, np.diff(queue[order], prepend=-1) != 0


def _labels(
    costs: np.ndarray, rows: np.ndarray, blocks: Blocks, flows: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each row's cluster. From a block that is split, the rows that are cheapest to move leave."""
    main = flows.argmax(1)
    labels = np.empty(len(rows), np.intp)
    lengths = blocks.sizes if blocks.lengths is None else blocks.lengths
    labels[rows] = np.repeat(main, lengths)

    ends = np.cumsum(lengths)
    starts = ends - lengths
    is_side_flow = (flows != 0) & (np.arange(flows.shape[1]) != main[:, None])
    for block, cluster in np.argwhere(is_side_flow):
        members = rows[starts[block] : ends[block]]
        members = members[labels[members] == main[block]]
        added_cost = costs[members, cluster] - costs[members, main[block]]
        queue = members[added_cost.argsort()]
        masses = np.ones(len(queue)) if weights is None else weights[queue]
        labels[queue[masses.cumsum() - masses / 2 < flows[block, cluster]]] = cluster
    return labels
