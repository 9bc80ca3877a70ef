"""A short list of rules, of which the first that applies gives a row's label. Columns come as numbers of bins."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Conditions: TypeAlias = dict[int, np.ndarray]  # by column, which of its bins pass

GAP = 0  # the bin of a missing value
_MOST_CONDITIONS = 6
_CAUTION = (0.15, 0.4, 1.0)  # the weight of the rows that a rule would spoil, as its search goes on
_PRICE_OF_A_CONDITION = 0.0002  # as a share of the rows, so that rules do not follow noise
_LEAST_PRICE = 1.5  # rows
_LABELS_TRIED = 6  # for each new rule: those with the most rows wrong
_SWEEP_EVERY = 4  # rules
_LAST_SWEEPS = 3


@dataclass(frozen=True)
class Rule:
    conditions: Conditions  # all must hold; the last rule has none
    label: int

    def applies(self, bins: np.ndarray) -> np.ndarray:
        """`bins` is columns × rows."""
        passes = np.ones(bins.shape[1], bool)
        for column, allowed in self.conditions.items():
            passes &= allowed[bins[column]]
        return passes


def first_rule(rules: list[Rule], bins: np.ndarray) -> np.ndarray:
    """Its position, for each row."""
    return np.array([rule.applies(bins) for rule in rules]).argmax(0)


def labels_by(rules: list[Rule], bins: np.ndarray) -> np.ndarray:
    return np.array([rule.label for rule in rules])[first_rule(rules, bins)]


class ListLearner:
    """Adds the rule that puts most rows right, at the best of a few places, and refits each rule given the others."""

    def __init__(
        self, bins: np.ndarray, n_bins: list[int], is_ordered: list[bool], labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self.bins = bins
        self.n_bins = n_bins
        self.is_ordered = is_ordered
        self.labels = labels
        self.weights = weights / weights.mean()
        self.price = max(_PRICE_OF_A_CONDITION * len(labels), _LEAST_PRICE)

    def fit(self, most_rules: int) -> list[Rule]:
        rules = [Rule({}, int(np.bincount(self.labels, self.weights).argmax()))]
        for count in range(2 * most_rules):  # a sweep may drop rules
            if len(rules) >= most_rules or (addition := self._best_addition(rules)) is None:
                break
            rules.insert(*addition)
            if count % _SWEEP_EVERY == _SWEEP_EVERY - 1:
                rules = self._swept(rules)
        for _ in range(_LAST_SWEEPS):
            rules = self._swept(rules)
        return rules

    def _best_addition(self, rules: list[Rule]) -> tuple[int, Rule] | None:
        first = first_rule(rules, self.bins)
        is_right = np.array([rule.label for rule in rules])[first] == self.labels
        wrong = np.bincount(self.labels, self.weights * ~is_right)
        best: tuple[float, tuple[int, Rule] | None] = (0.0, None)
        for label in np.argsort(-wrong, kind="stable")[: min(_LABELS_TRIED, np.count_nonzero(wrong))]:
            gains = self.weights * ((self.labels == label).astype(float) - is_right)
            for place in sorted({0, len(rules) // 2, len(rules) - 1}):
                value, conditions = self._best_conditions(gains * (first >= place), {}, _CAUTION)
                if value > best[0]:
                    best = (value, (place, Rule(conditions, int(label))))
        return best[1]

    def _swept(self, rules: list[Rule]) -> list[Rule]:
        kept: list[Rule] = []
        is_open = np.ones(len(self.labels), bool)
        for place, rule in enumerate(rules[:-1]):
            is_right_below = labels_by(rules[place + 1 :], self.bins) == self.labels
            gains = self.weights * is_open * ((self.labels == rule.label).astype(float) - is_right_below)
            tries = (
                self._best_conditions(gains, rule.conditions, caution) for caution in (_CAUTION[-1:], _CAUTION[1:])
            )
            value, conditions = max(tries, key=lambda found: found[0])
            if value > 0:
                kept.append(Rule(conditions, rule.label))
                is_open &= ~kept[-1].applies(self.bins)
            if value > 0 and not conditions:
                return kept
        return [*kept, rules[-1]]

    def _best_conditions(
        self, gains: np.ndarray, start: Conditions, cautions: tuple[float, ...]
    ) -> tuple[float, Conditions]:
        """Those whose rows have the largest sum of gains, less their price. One column changes at a time."""
        rows = np.flatnonzero(gains)
        bins = self.bins[:, rows]
        conditions = dict(start)
        value = 0.0
        for caution in cautions:
            own = np.where(gains[rows] < 0, caution * gains[rows], gains[rows])
            value = -np.inf
            while True:
                found, changed = self._best_change(bins, own, conditions)
                if found <= value + 1e-9:
                    break
                value, conditions = found, changed
        return value, conditions

    def _best_change(self, bins: np.ndarray, gains: np.ndarray, conditions: Conditions) -> tuple[float, Conditions]:
        fails = {column: ~allowed[bins[column]] for column, allowed in conditions.items()}
        n_failed = sum(fails.values(), np.zeros(len(gains), np.int8))
        passing = np.flatnonzero(n_failed == 0)
        best = (gains[passing].sum() - self.price * len(conditions), conditions)
        for column in range(len(bins)) if len(conditions) < _MOST_CONDITIONS else conditions:
            rows = np.flatnonzero(n_failed == fails[column]) if column in fails else passing
            sums = np.bincount(bins[column, rows], gains[rows], self.n_bins[column])
            others = {other: allowed for other, allowed in conditions.items() if other != column}
            allowed = _best_range(sums) if self.is_ordered[column] else _best_categories(sums, self.price)
            for value, candidate in (
                (sums.sum(), others),
                (sums[allowed].sum(), others | {column: allowed}),
            ):
                if value - self.price * len(candidate) > best[0] + 1e-9:
                    best = (value - self.price * len(candidate), candidate)
        return best


def _best_range(sums: np.ndarray) -> np.ndarray:
    """The run of bins with the largest sum, and the gap's if it adds to that. Where it costs nothing, it is open."""
    totals = np.append(0, sums[GAP + 1 :].cumsum())
    lowest = np.minimum.accumulate(totals)
    end = len(totals) - 1 - int((totals - lowest)[::-1].argmax())
    allowed = np.zeros(len(sums), bool)
    allowed[GAP + 1 + int(totals[: end + 1].argmin()) : GAP + 1 + end] = True
    allowed[GAP] = sums[GAP] > 0
    return allowed


def _best_categories(sums: np.ndarray, price: float) -> np.ndarray:
    """Categories that hardly matter go with the larger side, which keeps the list of the others short."""
    is_for = sums > price / 2
    is_against = sums < -price / 2
    return np.asarray(is_for if is_for.sum() <= is_against.sum() else ~is_against)
