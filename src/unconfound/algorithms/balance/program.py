"""The linear and integer programs behind a bound.

Rows with the same groups are of one *kind*. A bound speaks only of the tally: how many rows of each kind each cluster
holds. Rows enter in *bundles* of one kind, which flow to clusters. Once the tally is whole, the flows are a transport
problem and come out whole by themselves, so only the tally needs integer variables.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from unconfound.algorithms.balance.bounds import Attribute, Bound, stratify
from unconfound.data.matrices import pieces
from unconfound.errors import warn

MARGINS = (0.0, 1e-4)  # in rows; the second is for an answer that the solver's tolerance let slip past a limit
_OUT_OF_TIME, _INFEASIBLE = 1, 2
_MOST_NODES = 2_000  # unlike the limit on time, this one stops at the same place on every machine


class UndecidedError(Exception):
    """The search ended with neither an assignment nor a proof that there is none."""


@dataclass(frozen=True)
class Bundles:
    kinds: np.ndarray
    sizes: np.ndarray
    costs: np.ndarray  # the mean cost of a row, for each bundle and cluster
    allowed: np.ndarray  # the clusters that each bundle may flow to


@dataclass(frozen=True)
class Relaxation:
    cost: float
    multipliers: np.ndarray  # one for each rule
    used: np.ndarray  # the flows that are not zero


class Program:
    def __init__(self, attributes: list[Attribute], bound: Bound, floors: np.ndarray, margin: float = 0.0) -> None:
        """`floors` is each cluster's least size. `margin` keeps that many rows clear of each limit."""
        self.kinds, members = stratify(attributes)
        self.n_kinds, self.n_clusters = len(members), len(floors)
        rules, limits = [-np.ones((1, self.n_kinds))], [-floors[None].astype(float)]
        for attribute, codes in zip(attributes, members.T, strict=True):
            inside, known = (np.arange(len(attribute.groups))[:, None] == codes).astype(float), 1.0 * (codes >= 0)
            low, high = bound.limits(attribute.shares)
            shares = np.vstack([(np.outer(low, known) - inside)[low > 0], (inside - np.outer(high, known))[high < 1]])
            rules += [shares, -known[None]]
            limits += [np.full((len(shares), len(floors)), -margin), np.full((1, len(floors)), -1.0)]
        self.rules = sparse.kron(sparse.csr_array(np.vstack(rules)), sparse.eye_array(len(floors)), format="csr")
        self.limits = np.vstack(limits).ravel()

    def relaxed(self, bundles: Bundles) -> Relaxation | None:
        """The optimum when rows may be split. None if even that is infeasible."""
        cost, equalities, totals, rules = self._matrices(bundles)
        result = linprog(cost, rules, self.limits, equalities, totals, options={"presolve": False})
        if not result.success:
            return None
        used = np.zeros_like(bundles.allowed)
        used[bundles.allowed] = result.x[: bundles.allowed.sum()] > 0
        return Relaxation(result.fun, -result.ineqlin.marginals, used)

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """The dual as one offset to the cost for each kind and cluster."""
        return (self.rules.T @ multipliers).reshape(self.n_kinds, self.n_clusters)

    def lower_bound(self, costs: np.ndarray, multipliers: np.ndarray) -> float:
        """No assignment within the rules costs less than this, whatever the multipliers."""
        prices, lowest = self.prices(multipliers), 0.0
        for run in pieces(*costs.shape):
            lowest += np.ascontiguousarray((costs[run] + prices[self.kinds[run]]).T).min(0).sum()
        return lowest - multipliers @ self.limits

    def flows(self, bundles: Bundles, seconds: float, tolerance: float = 0.005) -> np.ndarray | None:
        """The whole number of rows that each bundle sends to each cluster. None if there is provably no such flow."""
        cost, equalities, totals, rules = self._matrices(bundles)
        n_flows = bundles.allowed.sum()
        is_tally = np.arange(len(cost)) >= n_flows
        result = milp(
            cost,
            integrality=is_tally,
            bounds=Bounds(0, np.inf),
            constraints=[LinearConstraint(equalities, totals, totals), LinearConstraint(rules, ub=self.limits)],
            options={"mip_rel_gap": tolerance, "node_limit": _MOST_NODES, "time_limit": seconds},
        )
        if result.status == _INFEASIBLE:
            return None
        if result.x is None:
            raise UndecidedError
        if result.status == _OUT_OF_TIME and "ime limit" in result.message and cost.any():
            warn(f"The search for the cheapest balance stopped after {seconds:g} s. Another run may move other rows.")
        # The search may return flows between vertices. The simplex method, on the tally it found, does not.
        totals = totals - equalities[:, n_flows:] @ result.x[n_flows:].round()
        vertex = linprog(cost[:n_flows], A_eq=equalities[:, :n_flows], b_eq=totals, method="highs-ds")
        flows = np.zeros(bundles.allowed.shape, np.intp)
        flows[bundles.allowed] = vertex.x.round()
        return flows

    def _matrices(self, bundles: Bundles) -> tuple[np.ndarray, sparse.csc_array, np.ndarray, sparse.csr_array]:
        """The variables are the allowed flows and then the tally."""
        bundle, cluster = np.nonzero(bundles.allowed)
        n_flows, n_cells = len(bundle), self.n_kinds * self.n_clusters
        ones, each = np.ones(n_flows), np.arange(n_flows)
        sent = sparse.coo_array((ones, (bundle, each)), shape=(len(bundles.sizes), n_flows))
        cell = bundles.kinds[bundle] * self.n_clusters + cluster
        received = sparse.coo_array((ones, (cell, each)), shape=(n_cells, n_flows))
        equalities = sparse.block_array([[sent, None], [received, -sparse.eye_array(n_cells)]], format="csc")
        rules = sparse.hstack([sparse.csr_array((self.rules.shape[0], n_flows)), self.rules], format="csr")
        cost = np.concatenate([bundles.costs[bundle, cluster], np.zeros(n_cells)])
        return cost, equalities, np.concatenate([bundles.sizes, np.zeros(n_cells)]), rules
