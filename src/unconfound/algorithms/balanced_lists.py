"""A decision list that trades some agreement with its labels for balance. No rule sees a row's group."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from unconfound.algorithms.balance.bounds import Attribute, Bound
from unconfound.algorithms.balance.offsets import misses_of_aim
from unconfound.algorithms.decision_lists import ListLearner, Rule, labels_by

_PRICE_OF_A_MISS = 1.0  # a point by which the groups' shares miss their aim is as bad as a point of agreement
_PRICE_OF_A_LOST_CLUSTER = 0.5  # as a share of the rows: far more than its gap, so that no gap is closed by emptying it
_STEPS = (1.0, 0.3, 0.1)  # of the penalty's slope, which holds only for small changes
_NARROWED = 2  # of the new rules with the largest promise, which often overshoot
_FOR_AGREEMENT = 0.75  # the share of the rules that may be spent before balance counts
_FOREST = {"n_estimators": 40, "min_samples_leaf": 10, "max_features": 0.5, "random_state": 0}


def balanced_list(
    learner: ListLearner, attributes: list[Attribute], bound: Bound, least_share: float, most_rules: int
) -> list[Rule]:
    """Start from the list that agrees best. The penalty's slopes propose changes, and a count decides on each.

    Each cluster is to keep half of its rows, and `least_share` of all. Label 0 is the outliers', and is in no share.
    """
    agreeing = learner.rewards()
    sizes = agreeing.sum(1)[1:] / len(learner.labels)
    floors = np.where(sizes > 0, np.maximum(sizes / 2, least_share), 0)
    penalty = _Penalty(bound, attributes, floors, learner.weights, _leanings(learner.bins, attributes))

    def value(rules: list[Rule]) -> float:
        labels = labels_by(rules, learner.bins)
        price = learner.price * sum(len(rule.conditions) for rule in rules)
        return learner.weights @ (labels == learner.labels) - price - penalty.of(labels)

    def rewards(rules: list[Rule]) -> list[np.ndarray]:
        slopes = penalty.slopes(labels_by(rules, learner.bins))
        return [agreeing - step * slopes for step in _STEPS] if slopes.any() else [agreeing]

    rules = learner.fit(max(int(_FOR_AGREEMENT * most_rules), min(most_rules, len(floors))))
    for _ in range(most_rules):
        before = value(rules)
        for place in reversed(range(len(rules) - 1)):
            rules = max([rules, *(learner.refitted(rules, place, each) for each in rewards(rules))], key=value)
        if len(rules) < most_rules:
            additions = [found for each in rewards(rules) for found in learner.additions(rules, each)]
            boldest = sorted(additions, key=lambda each: -each.gain)[:_NARROWED]
            narrower = (found for each in boldest for found in learner.narrowings(each.rules, each.place))
            rules = max([rules, *(each.rules for each in additions), *narrower], key=value)
        if value(rules) < before + learner.price:
            break
    return learner.without_idle(rules)


@dataclass(frozen=True)
class _Penalty:
    """For labels that miss the bound, or leave a cluster too small. It is counted in rows, as agreement is."""

    bound: Bound
    attributes: list[Attribute]
    floors: np.ndarray  # each cluster's least share of the rows
    weights: np.ndarray
    leanings: np.ndarray  # rows × all groups

    def of(self, labels: np.ndarray) -> float:
        misses, shortfalls, _ = self._misses(labels)
        return len(labels) * (_PRICE_OF_A_MISS * np.linalg.norm(misses) + _PRICE_OF_A_LOST_CLUSTER * shortfalls.sum())

    def slopes(self, labels: np.ndarray) -> np.ndarray:
        """Labels × rows: what a row adds under each label, to first order. As an outlier it adds no less."""
        misses, shortfalls, sizes = self._misses(labels)
        by_group = _PRICE_OF_A_MISS * misses / (np.linalg.norm(misses) or 1.0) / np.where(sizes > 0, sizes, 1.0)
        by_size = _PRICE_OF_A_LOST_CLUSTER * shortfalls / np.where(shortfalls > 0, self.floors, 1.0)
        slopes = (self.leanings @ by_group - by_size).T
        return self.weights * np.vstack([slopes.max(0), slopes])

    def _misses(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Groups × clusters, over the aim or under it; the part of its floor that each cluster lacks; and its share."""
        n_labels = len(self.floors) + 1
        over, under = misses_of_aim(labels, n_labels, self.attributes, self.bound)
        sizes = np.bincount(labels, self.weights, n_labels)[1:] / len(labels)
        shortfalls = (self.floors - sizes).clip(min=0) / np.where(self.floors > 0, self.floors, 1.0)
        return (over.clip(min=0) - under.clip(min=0))[:, 1:], shortfalls, sizes


def _leanings(bins: np.ndarray, attributes: list[Attribute]) -> np.ndarray:
    """Rows × all groups: a row's chance of being in the group, less the group's share.

    It is a forest's guess from the other rows. By their true groups, rules would pick pockets that balance by chance.
    """
    own = [np.vstack([np.eye(len(each.groups)) - each.shares, 0 * each.shares])[each.codes] for each in attributes]
    forest = RandomForestRegressor(oob_score=True, **_FOREST).fit(bins.T, np.hstack(own).squeeze())
    return np.reshape(forest.oob_prediction_, (bins.shape[1], -1))
