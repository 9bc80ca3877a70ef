"""A short list of rules, of which the first that applies gives a row's label. Columns come as numbers of bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Conditions: TypeAlias = dict[int, np.ndarray]  # by column, which of its bins pass

GAP = 0  # the bin of a missing value
_MOST_CONDITIONS = 6
_CAUTION = (0.15, 0.4, 1.0)  # the weight of the rows that a rule would spoil, as its search goes on
_PRICE_OF_A_CONDITION = 0.0002  # as a share of the rows, so that rules do not follow noise
_LEAST_PRICE = 1.5  # rows
_LABELS_TRIED = 6  # for each new rule: those with the most to gain
_SWEEP_EVERY = 4  # rules
_LAST_SWEEPS = 3
_PARTS = (0.1, 0.25, 0.5, 0.75, 0.9)  # quantiles at which a rule may be narrowed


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


@dataclass(frozen=True)
class Addition:
    """A list with a new rule at `place`."""

    gain: float
    place: int
    rules: list[Rule]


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
        rewards = self.rewards()
        rules = [Rule({}, int(rewards.sum(1).argmax()))]
        for count in range(2 * most_rules):  # a sweep may drop rules
            if len(rules) >= most_rules:
                break
            best = max(self.additions(rules, rewards), key=lambda each: each.gain, default=None)
            if best is None:
                break
            rules = self._swept(best.rules, rewards) if count % _SWEEP_EVERY == _SWEEP_EVERY - 1 else best.rules
        for _ in range(_LAST_SWEEPS):
            rules = self._swept(rules, rewards)
        return self.without_idle(rules)

    def rewards(self) -> np.ndarray:
        """Labels × rows: a row's weight under its own label, and 0 under the others."""
        return self.weights * (self.labels == np.arange(self.labels.max() + 1)[:, None])

    def additions(self, rules: list[Rule], rewards: np.ndarray) -> Iterator[Addition]:
        """The best new rule for each of a few labels and places."""
        first = first_rule(rules, self.bins)
        gains = rewards - _earned(rewards, np.array([rule.label for rule in rules])[first])
        room = gains.clip(min=0).sum(1)
        for label in np.argsort(-room, kind="stable")[: min(_LABELS_TRIED, np.count_nonzero(room))]:
            for place in sorted({0, len(rules) // 2, len(rules) - 1}):
                gain, conditions = self._best_conditions(gains[label] * (first >= place), {}, _CAUTION)
                if gain > 0:
                    yield Addition(gain, place, [*rules[:place], Rule(conditions, int(label)), *rules[place:]])

    def refitted(self, rules: list[Rule], place: int, rewards: np.ndarray) -> list[Rule]:
        """The list with the best conditions for one rule, given the others; or without it, if it gains nothing."""
        above, rule, below = rules[:place], rules[place], rules[place + 1 :]
        is_open = first_rule(rules, self.bins) >= place
        gains = is_open * (rewards[rule.label] - _earned(rewards, labels_by(below, self.bins)))
        tries = (self._best_conditions(gains, rule.conditions, caution) for caution in (_CAUTION[-1:], _CAUTION[1:]))
        gain, conditions = max(tries, key=lambda found: found[0])
        if gain <= 0:
            return [*above, *below]
        return [*above, Rule(conditions, rule.label), *(below if conditions else [])]

    def narrowings(self, rules: list[Rule], place: int) -> Iterator[list[Rule]]:
        """Lists in which one rule takes only a part of its rows: those at one end of some column."""
        rule = rules[place]
        own = self.bins[:, first_rule(rules, self.bins) == place]
        if not own.size:
            return
        for column in range(len(own)) if len(rule.conditions) < _MOST_CONDITIONS else rule.conditions:
            positions = np.arange(self.n_bins[column])
            lowest = own[column].min()
            may_pass = rule.conditions.get(column, True) & ((positions != GAP) | (lowest == GAP))
            for cut in np.setdiff1d(np.quantile(own[column], _PARTS, method="higher"), lowest):
                for end in (positions < cut, positions >= cut):
                    narrower = Rule(rule.conditions | {column: end & may_pass}, rule.label)
                    yield [*rules[:place], narrower, *rules[place + 1 :]]

    def without_idle(self, rules: list[Rule]) -> list[Rule]:
        """Drop the rules that no row reaches. The last one left takes all other rows."""
        *others, last = (rules[place] for place in np.unique(first_rule(rules, self.bins)))
        return [*others, Rule({}, last.label)]

    def _swept(self, rules: list[Rule], rewards: np.ndarray) -> list[Rule]:
        place = 0
        while place < len(rules) - 1:
            refitted = self.refitted(rules, place, rewards)
            place += len(refitted) == len(rules)  # if it was dropped, the next one now has its place
            rules = refitted
        return rules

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


def _earned(rewards: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return rewards[labels, np.arange(len(labels))]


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
