"""The linear and integer programs behind a bound.

Rows enter in *blocks* from one stratum, which flow to clusters. Once the counts are whole, the flows are a transport
problem and come out whole by themselves, so only the counts need integer variables.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from unconfound.algorithms.balance.rules import Rules
from unconfound.data.matrices import chunks
from unconfound.system.interruptible import interruptibly

MARGINS = (0.0, 1e-4)  # in rows; the second is for an answer that the solver's tolerance let slip past a limit
TIGHT_TOLERANCE = 0.005  # how far from the optimum a search may stop, as a share of the cost that the bound adds
_INFEASIBLE = 2  # a status of scipy.optimize.milp
# The work is limited by sizes and counts, never by time, so that every machine stops at the same place.
MOST_INTEGERS = 64  # with more, the search's first node alone can take many seconds
_MOST_NODES = 200
_MOST_FOR_SIMPLEX = 20_000  # variables; at 150,000 the interior-point method takes a third of the time


class UndecidedError(Exception):
    """The search ended with neither an assignment nor a proof that there is none."""


@dataclass(frozen=True)
class Blocks:
    """Sets of rows from one stratum that the programs treat as alike, to keep the variables few."""

    strata: np.ndarray
    sizes: np.ndarray  # in rows, or their weight
    costs: np.ndarray  # the mean cost of a row, for each block and cluster
    allowed: np.ndarray  # the clusters that each block may flow to
    lengths: np.ndarray | None = None  # in rows, if the sizes are weights


@dataclass(frozen=True)
class Relaxation:
    """The optimum of the linear program, in which rows may be split."""

    cost: float
    multipliers: np.ndarray  # rules × clusters
    flows: np.ndarray  # blocks × clusters


def relaxed(rules: Rules, blocks: Blocks) -> Relaxation | None:
    """The optimum when rows may be split. None if even that is infeasible."""
    cost, equalities, totals, inequalities = _matrices(rules, blocks)
    limits = rules.limits.ravel()
    method = "highs" if len(cost) <= _MOST_FOR_SIMPLEX else "highs-ipm"
    result = interruptibly(
        linprog, cost, inequalities, limits, equalities, totals, method=method, options={"presolve": False}
    )
    if not result.success:
        return None
    flows = np.zeros(blocks.allowed.shape)
    flows[blocks.allowed] = result.x[: blocks.allowed.sum()]
    return Relaxation(result.fun, -result.ineqlin.marginals.reshape(rules.limits.shape), flows)


def lower_bound(rules: Rules, costs: np.ndarray, multipliers: np.ndarray) -> float:
    """No assignment within the rules costs less than this, whatever the multipliers."""
    prices = rules.prices(multipliers)
    lowest = 0.0
    for run in chunks(*costs.shape):
        priced = costs[run] + prices[rules.strata[run]]
        least = np.ascontiguousarray(priced.T).min(0)  # NumPy is slow to reduce a short last axis
        lowest += least.sum() if rules.weights is None else least @ rules.weights[run]
    return lowest - (multipliers * rules.limits).sum()


def whole_counts(rules: Rules, blocks: Blocks, tolerance: float = TIGHT_TOLERANCE) -> np.ndarray | None:
    """The cheapest counts within the rules, by an integer program. None if there are provably none."""
    cost, equalities, totals, inequalities = _matrices(rules, blocks)
    n_flows = blocks.allowed.sum()
    is_count = np.zeros(len(cost), bool)
    is_count[n_flows : n_flows + rules.n_cells] = True
    result = interruptibly(
        milp,
        cost,
        integrality=is_count,
        bounds=Bounds(0, np.inf),
        constraints=[
            LinearConstraint(equalities, totals, totals),
            LinearConstraint(inequalities, ub=rules.limits.ravel()),
        ],
        options={"mip_rel_gap": tolerance, "node_limit": _MOST_NODES},
    )
    if result.status == _INFEASIBLE:
        return None
    if result.x is None:
        raise UndecidedError
    return result.x[is_count].round().reshape(rules.shape)


def transported(blocks: Blocks, counts: np.ndarray) -> np.ndarray:
    """The cheapest flows that give these counts. They are whole, since the simplex method ends at a vertex."""
    equalities = sparse.vstack(_sums_of_flows(blocks, counts.size))
    totals = np.concatenate([blocks.sizes, counts.ravel()])
    vertex = interruptibly(linprog, blocks.costs[blocks.allowed], A_eq=equalities, b_eq=totals, method="highs-ds")
    flows = np.zeros(blocks.allowed.shape, np.intp)
    flows[blocks.allowed] = vertex.x.round()
    return flows


def _sums_of_flows(blocks: Blocks, n_cells: int) -> tuple[sparse.coo_array, sparse.coo_array]:
    """From the allowed flows to what each block sends, and to what each stratum has in each cluster."""
    block, cluster = np.nonzero(blocks.allowed)
    ones = np.ones(len(block))
    flow = np.arange(len(block))
    cell = blocks.strata[block] * blocks.allowed.shape[1] + cluster
    sent = sparse.coo_array((ones, (block, flow)), shape=(len(blocks.sizes), len(flow)))
    received = sparse.coo_array((ones, (cell, flow)), shape=(n_cells, len(flow)))
    return sent, received


def _matrices(rules: Rules, blocks: Blocks) -> tuple[np.ndarray, sparse.csc_array, np.ndarray, sparse.csr_array]:
    """The costs, the equalities and their totals, and the rules.

    The variables are the allowed flows, the counts, and each cluster's rows of known group in each attribute. The
    equalities say that each block sends all its rows, and that the other variables are sums of flows.
    """

    def in_each_cluster(matrix: sparse.csr_array | np.ndarray) -> sparse.csr_array:
        return sparse.kron(sparse.csr_array(matrix), sparse.eye_array(rules.shape[1]), format="csr")

    sent, received = _sums_of_flows(blocks, rules.n_cells)
    known = in_each_cluster(rules.known)
    n_sums = rules.n_cells + known.shape[0]
    equalities = sparse.block_array(
        [
            [sent, None, None],
            [received, -sparse.eye_array(rules.n_cells), None],
            [None, known, -sparse.eye_array(known.shape[0])],
        ],
        format="csc",
    )
    on_flows = sparse.csr_array((rules.limits.size, sent.shape[1]))
    on_counts = in_each_cluster(rules.members * rules.signs)
    inequalities = sparse.hstack([on_flows, on_counts, in_each_cluster(rules.slopes)], format="csr")
    cost = np.concatenate([blocks.costs[blocks.allowed], np.zeros(n_sums)])
    totals = np.concatenate([blocks.sizes, np.zeros(n_sums)])
    return cost, equalities, totals, inequalities
