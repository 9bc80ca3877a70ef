"""The linear and integer programs behind a bound.

Rows with the same groups form a *stratum*. A bound constrains only the counts: how many rows of each stratum each
cluster holds. Rows enter in *blocks* from one stratum, which flow to clusters. Once the counts are whole, the flows are
a transport problem and come out whole by themselves, so only the counts need integer variables.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from unconfound.algorithms.balance.bounds import Attribute, Bound, stratify
from unconfound.data.matrices import pieces
from unconfound.errors import warn

MARGINS = (0.0, 1e-4)  # in rows; the second is for an answer that the solver's tolerance let slip past a limit
TIGHT_TOLERANCE = 0.005  # how far from the optimum a search may stop, as a share of the cost that the bound adds
_OUT_OF_TIME = 1  # statuses of scipy.optimize.milp
_INFEASIBLE = 2
_MOST_NODES = 2_000  # unlike the limit on time, this one stops at the same place on every machine


class UndecidedError(Exception):
    """The search ended with neither an assignment nor a proof that there is none."""


@dataclass(frozen=True)
class Blocks:
    """Sets of rows from one stratum that the programs treat as alike, to keep the variables few."""

    strata: np.ndarray
    sizes: np.ndarray
    costs: np.ndarray  # the mean cost of a row, for each block and cluster
    allowed: np.ndarray  # the clusters that each block may flow to


@dataclass(frozen=True)
class Relaxation:
    """The optimum of the linear program, in which rows may be split."""

    cost: float
    multipliers: np.ndarray  # one for each rule
    used: np.ndarray  # the flows that are not zero


class Program:
    """A bound as linear constraints on the counts: `rules @ counts ≤ limits`."""

    def __init__(self, attributes: list[Attribute], bound: Bound, floors: np.ndarray, margin: float = 0.0) -> None:
        """`floors` is each cluster's least size. `margin` keeps that many rows clear of each limit."""
        self.strata, groups_of_strata = stratify(attributes)
        self.n_strata = len(groups_of_strata)
        self.n_clusters = len(floors)

        # The rules of one cluster, with a column for each stratum. Their limits have a column for each cluster.
        rules = [-np.ones((1, self.n_strata))]  # size ≥ floor
        limits = [-floors[None].astype(float)]
        for attribute, codes in zip(attributes, groups_of_strata.T, strict=True):
            in_group = (np.arange(len(attribute.groups))[:, None] == codes).astype(float)
            known = (codes >= 0).astype(float)
            low, high = bound.limits(attribute.shares)
            at_least = (np.outer(low, known) - in_group)[low > 0]  # the group's rows ≥ low · known rows
            at_most = (in_group - np.outer(high, known))[high < 1]  # the group's rows ≤ high · known rows
            rules += [at_least, at_most]
            limits.append(np.full((len(at_least) + len(at_most), self.n_clusters), -margin))
            rules.append(-known[None])  # known rows ≥ 1, or the shares would be 0 / 0
            limits.append(np.full((1, self.n_clusters), -1.0))
        self.rules = sparse.kron(sparse.csr_array(np.vstack(rules)), sparse.eye_array(self.n_clusters), format="csr")
        self.limits = np.vstack(limits).ravel()

    def relaxed(self, blocks: Blocks) -> Relaxation | None:
        """The optimum when rows may be split. None if even that is infeasible."""
        cost, equalities, totals, rules = self._matrices(blocks)
        result = linprog(cost, rules, self.limits, equalities, totals, options={"presolve": False})
        if not result.success:
            return None
        used = np.zeros_like(blocks.allowed)
        used[blocks.allowed] = result.x[: blocks.allowed.sum()] > 0
        return Relaxation(result.fun, -result.ineqlin.marginals, used)

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """The dual as one offset to the cost for each stratum and cluster."""
        return (self.rules.T @ multipliers).reshape(self.n_strata, self.n_clusters)

    def lower_bound(self, costs: np.ndarray, multipliers: np.ndarray) -> float:
        """No assignment within the rules costs less than this, whatever the multipliers."""
        prices = self.prices(multipliers)
        lowest = 0.0
        for run in pieces(*costs.shape):
            priced = costs[run] + prices[self.strata[run]]
            lowest += np.ascontiguousarray(priced.T).min(0).sum()  # NumPy is slow to reduce a short last axis
        return lowest - multipliers @ self.limits

    def flows(self, blocks: Blocks, seconds: float, tolerance: float = TIGHT_TOLERANCE) -> np.ndarray | None:
        """The whole number of rows that each block sends to each cluster. None if there is provably no such flow."""
        cost, equalities, totals, rules = self._matrices(blocks)
        n_flows = blocks.allowed.sum()
        is_count = np.arange(len(cost)) >= n_flows
        result = milp(
            cost,
            integrality=is_count,
            bounds=Bounds(0, np.inf),
            constraints=[LinearConstraint(equalities, totals, totals), LinearConstraint(rules, ub=self.limits)],
            options={"mip_rel_gap": tolerance, "node_limit": _MOST_NODES, "time_limit": seconds},
        )
        if result.status == _INFEASIBLE:
            return None
        if result.x is None:
            raise UndecidedError
        # The limit on nodes can have the same status. Without costs, any answer is as good as another.
        if result.status == _OUT_OF_TIME and "ime limit" in result.message and cost.any():
            warn(f"The search for the cheapest balance stopped after {seconds:g} s. Another run may move other rows.")
        # The search may return flows between vertices. The simplex method, on the counts it found, does not.
        totals = totals - equalities[:, n_flows:] @ result.x[n_flows:].round()
        vertex = linprog(cost[:n_flows], A_eq=equalities[:, :n_flows], b_eq=totals, method="highs-ds")
        flows = np.zeros(blocks.allowed.shape, np.intp)
        flows[blocks.allowed] = vertex.x.round()
        return flows

    def _matrices(self, blocks: Blocks) -> tuple[np.ndarray, sparse.csc_array, np.ndarray, sparse.csr_array]:
        """The costs, the equalities and their totals, and the rules, over the allowed flows and then the counts.

        The equalities say that each block sends all its rows, and that each count is the sum of its flows.
        """
        block, cluster = np.nonzero(blocks.allowed)
        n_flows = len(block)
        n_cells = self.n_strata * self.n_clusters
        ones = np.ones(n_flows)
        flow = np.arange(n_flows)
        sent = sparse.coo_array((ones, (block, flow)), shape=(len(blocks.sizes), n_flows))
        cell = blocks.strata[block] * self.n_clusters + cluster
        received = sparse.coo_array((ones, (cell, flow)), shape=(n_cells, n_flows))
        equalities = sparse.block_array([[sent, None], [received, -sparse.eye_array(n_cells)]], format="csc")
        rules = sparse.hstack([sparse.csr_array((self.rules.shape[0], n_flows)), self.rules], format="csr")
        cost = np.concatenate([blocks.costs[block, cluster], np.zeros(n_cells)])
        totals = np.concatenate([blocks.sizes, np.zeros(n_cells)])
        return cost, equalities, totals, rules
