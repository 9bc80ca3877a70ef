"""Meeting the rules by moving one row at a time, for problems that are too large for an integer program.

A rule that stays broken gains weight until a move pays, as in the breakout method (Morris 1993).
"""

from typing import NamedTuple, cast

import numpy as np

from unconfound.algorithms.balance.rules import Rules

_MOST_STEPS = 4_000  # a count and not a time, so that every machine stops at the same place
_MOST_STEPS_BY_WEIGHT = 1_500
_MOVES_TRIED = 1_000
_FIRST_MOVES = 10  # if so many of the cheapest all overshoot, the room is less than a row, and exchanges are tried
_ROWS_EXCHANGED = 30  # each way, which gives about as many pairs as there are single moves
_MOST_PRESSURE = 1e12  # on one rule, beyond which the search is going round in circles
_ROUNDING = 1e-9  # in rows
_NO_ROW = -1
_LEAST_GAIN = 1e-6  # in weighted rows; smaller ones are rounding, and would let two moves undo each other


def repaired(labels: np.ndarray, costs: np.ndarray, rules: Rules) -> np.ndarray | None:
    """Labels near these that meet the rules, with the saving moves that are then left made too. None if not found."""
    search = _Search(labels, costs, rules)
    if not search.repair():
        return None
    search.cheapen()
    return search.labels


def repaired_by_weight(labels: np.ndarray, costs: np.ndarray, rules: Rules) -> np.ndarray | None:
    """The same for rows of different weights, whose moves must be tried one by one. No saving moves are made."""
    weights = cast(np.ndarray, rules.weights)
    slopes = rules.signs * rules.members.toarray() + rules.slopes @ rules.known  # rules × strata
    labels = labels.copy()
    excess = rules.excess(rules.counts(labels))
    pressure = np.ones_like(excess)
    for _ in range(_MOST_STEPS_BY_WEIGHT):
        harm = pressure * excess.clip(min=0)
        if excess.max() <= _ROUNDING:
            return labels
        rule, cluster = np.unravel_index(harm.argmax(), harm.shape)
        rows, targets, added_cost = _candidates(labels, costs, weights, slopes[rule][rules.strata], int(cluster))
        changes = slopes[:, rules.strata[rows]] * weights[rows]
        moves = _Moves(rows, np.full(len(rows), _NO_ROW), labels[rows], targets, added_cost, changes)
        gain = moves.gains(excess, pressure)
        if len(rows) and not (gain[:_FIRST_MOVES] > _ROUNDING).any():
            moves = moves.with_exchanges(labels, costs, rules, slopes)
            gain = moves.gains(excess, pressure)
        helps = np.flatnonzero(gain > _ROUNDING)
        if not len(helps):
            pressure[rule, cluster] *= 2
            if pressure[rule, cluster] > _MOST_PRESSURE:
                return None
            continue
        best = helps[(moves.added_cost[helps] / gain[helps]).argmin()]
        excess[:, moves.sources[best]] -= moves.changes[:, best]
        excess[:, moves.targets[best]] += moves.changes[:, best]
        labels[moves.rows[best]] = moves.targets[best]
        if moves.partners[best] != _NO_ROW:
            labels[moves.partners[best]] = moves.sources[best]
    return None


class _Moves(NamedTuple):
    """Each takes a row from its source to a target, and may bring a partner back."""

    rows: np.ndarray
    partners: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    added_cost: np.ndarray
    changes: np.ndarray  # rules × moves: the excess that passes from the source to the target

    def gains(self, excess: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        harm = pressure * excess.clip(min=0)
        gain = harm[:, self.sources].sum(0) + harm[:, self.targets].sum(0)
        gain -= (pressure[:, self.sources] * (excess[:, self.sources] - self.changes).clip(min=0)).sum(0)
        gain -= (pressure[:, self.targets] * (excess[:, self.targets] + self.changes).clip(min=0)).sum(0)
        return gain

    def with_exchanges(self, labels: np.ndarray, costs: np.ndarray, rules: Rules, slopes: np.ndarray) -> "_Moves":
        """Two rows that change places shift only the difference of their weights, which can be far less than either."""
        weights = cast(np.ndarray, rules.weights)
        routes = np.column_stack([self.sources, self.targets])[:_ROWS_EXCHANGED]
        found = [self]
        for source, target in np.unique(routes, axis=0):
            members = np.flatnonzero(labels == target)
            cost_back = (costs[members, source] - costs[members, target]).clip(min=_ROUNDING)
            cheapest = np.argsort(cost_back, kind="stable")[:_ROWS_EXCHANGED]
            on_the_route = np.flatnonzero((routes == (source, target)).all(1))
            out = on_the_route.repeat(len(cheapest))
            back = np.tile(cheapest, len(on_the_route))
            partners = members[back]
            added_cost = self.added_cost[out] + cost_back[back] * weights[partners]
            changes = self.changes[:, out] - slopes[:, rules.strata[partners]] * weights[partners]
            found.append(_Moves(self.rows[out], partners, self.sources[out], self.targets[out], added_cost, changes))
        return _Moves(*(np.concatenate(field, axis=-1) for field in zip(*found, strict=True)))


def _candidates(
    labels: np.ndarray, costs: np.ndarray, weights: np.ndarray, slopes: np.ndarray, cluster: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cheapest moves that ease one rule of a cluster, given each row's slope in it: rows, targets and costs."""
    leaving = np.flatnonzero((labels == cluster) & (slopes > 0))
    joining = np.flatnonzero((labels != cluster) & (slopes < 0))
    others = np.delete(np.arange(costs.shape[1]), cluster)
    rows = np.concatenate([leaving.repeat(len(others)), joining])
    targets = np.concatenate([np.tile(others, len(leaving)), np.full(len(joining), cluster)])
    added_cost = (costs[rows, targets] - costs[rows, labels[rows]]).clip(min=_ROUNDING)
    cheapest = np.argsort(added_cost, kind="stable")[:_MOVES_TRIED]
    return rows[cheapest], targets[cheapest], added_cost[cheapest] * weights[rows[cheapest]]


class _Search:
    def __init__(self, labels: np.ndarray, costs: np.ndarray, rules: Rules) -> None:
        self.labels = labels.copy()
        self.costs = costs
        self.rules = rules
        self.rules_of_strata = rules.members.T.tocsr()
        self.counts = rules.counts(labels)
        self.excess = rules.excess(self.counts)
        self.weights = np.ones_like(self.excess)
        stratum_ends = self.counts.sum(1).cumsum()
        self.rows_of = np.split(rules.strata.argsort(kind="stable"), stratum_ends[:-1])
        # For each stratum, source and target, the least that moving a row adds. Infinite if there is no row.
        self.move_costs = np.full((*rules.shape, rules.shape[1]), np.inf)
        np.minimum.at(self.move_costs, (rules.strata, labels), costs - costs[np.arange(len(costs)), labels, None])

    def repair(self) -> bool:
        """The broken clusters take turns, and each makes the move that mends most for its cost."""
        for step in range(_MOST_STEPS):
            is_broken = self.excess > _ROUNDING
            clusters = np.flatnonzero(is_broken.any(0))
            if not len(clusters):
                return True
            cluster = clusters[step % len(clusters)]
            harm, added_cost = self._moves_of(cluster)
            helps = (harm < -_LEAST_GAIN) & np.isfinite(added_cost)
            if helps.any():
                self._make(cluster, np.flatnonzero(helps)[(added_cost[helps] / -harm[helps]).argmin()])
            else:
                self.weights[:, cluster] += is_broken[:, cluster]
        return False

    def cheapen(self) -> None:
        """Make the moves that save cost and break no rule, until no cluster has one."""
        n_clusters = self.rules.shape[1]
        idle_turns = 0
        for step in range(_MOST_STEPS):
            harm, added_cost = self._moves_of(step % n_clusters)
            added_cost[harm > _ROUNDING] = np.inf
            if added_cost.min() < 0:
                self._make(step % n_clusters, added_cost.argmin())
                idle_turns = 0
            else:
                idle_turns += 1
            if idle_turns == n_clusters:
                return

    def _moves_of(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """The harm to the rules and the cost of each move: out of the cluster or into it × stratum × other cluster."""
        leaving = self._harm(-1)
        joining = self._harm(1)
        harm = np.stack([leaving[:, [cluster]] + joining, leaving + joining[:, [cluster]]])
        added_cost = np.stack([self.move_costs[:, cluster], self.move_costs[:, :, cluster]])
        added_cost[:, :, cluster] = np.inf
        return harm, added_cost

    def _harm(self, change: int) -> np.ndarray:
        """The rise in the weighted excess if one count changed by so many rows, for each stratum and cluster."""
        rules = self.rules
        shifted = self.excess + change * rules.slopes.sum(1, keepdims=True)
        now = self.weights * self.excess.clip(min=0)
        if_known = self.weights * shifted.clip(min=0)
        if_member = self.weights * (shifted + change * rules.signs).clip(min=0)
        by_attribute = (rules.slopes != 0).T @ (if_known - now)
        return rules.known.T @ by_attribute + self.rules_of_strata @ (if_member - if_known)

    def _make(self, cluster: int, move: int | np.integer) -> None:
        """`move` is a flat position in the tables of `_moves_of`."""
        is_inward, stratum, other = np.unravel_index(move, (2, *self.rules.shape))
        source, target = (other, cluster) if is_inward else (cluster, other)
        rows = self.rows_of[stratum]
        candidates = rows[self.labels[rows] == source]
        added_cost = self.costs[candidates, target] - self.costs[candidates, source]
        self.labels[candidates[added_cost.argmin()]] = target
        self.counts[stratum, source] -= 1
        self.counts[stratum, target] += 1
        self.excess = self.rules.excess(self.counts)
        for changed in (source, target):
            costs = self.costs[rows[self.labels[rows] == changed]]
            self.move_costs[stratum, changed] = (costs - costs[:, [changed]]).min(0, initial=np.inf)
