"""A few rules that imitate a model's labels, with how well they do it."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sqlglot import exp

from unconfound.algorithms.balance.bounds import wilson_interval
from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.algorithms.decision_lists import ListLearner, Rule, first_rule, labels_by
from unconfound.data.covariates import Covariates
from unconfound.data.sample_weights import effective_size
from unconfound.errors import InputError, counted, listing
from unconfound.evaluation.binning import Binned, Measurement, binned
from unconfound.model.fitted import OUTLIER, Fitted

FEWEST_ROWS = 40
MOST_RULES = 200
TABLE = "data"
_HELD_OUT = 0.25
_MOST_TRAINING_ROWS = 30_000
_MOST_COLUMNS = 60  # those that tell most about the clusters
_WIDTH = 100  # of a line of text


@dataclass(frozen=True)
class RuleSet:
    rules: list[Rule]  # their labels count from the outliers' as 0
    columns: list[Binned]
    names: list[str]
    shares: np.ndarray  # of the held-out rows, for each rule
    agreement: float  # with the model, on those
    agreement_interval: tuple[float, float]
    n_held_out: int
    balance: MeasuredGap | None  # on those
    attributes: list[str]

    @classmethod
    def of(
        cls, fitted: Fitted, frame: pd.DataFrame, labels: np.ndarray, covariates: Covariates, most_rules: int
    ) -> "RuleSet":
        """`labels` are the model's for the table's rows."""
        weights = np.ones(len(labels)) if covariates.weights is None else covariates.weights
        order = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        if len(order) < FEWEST_ROWS:
            raise InputError(f"Rules cannot be learned and checked on {len(order)} rows. Give {FEWEST_ROWS} or more.")
        n_training = min(int((1 - _HELD_OUT) * len(order)), _MOST_TRAINING_ROWS)
        training, held_out = np.split(order, [n_training])
        columns, bins = binned(frame, fitted.encoding, training)
        if not columns:
            raise InputError("Rules need a table's numbers, dates or categories, and this model uses none of them.")
        targets = labels - OUTLIER
        telling = _most_telling(bins[:, training], targets[training])
        columns = [columns[position] for position in telling]
        bins = bins[telling]

        kinds = [each.n_bins for each in columns], [isinstance(each, Measurement) for each in columns]
        rules = ListLearner(bins[:, training], *kinds, targets[training], weights[training]).fit(most_rules)
        found = labels_by(rules, bins[:, held_out]) + OUTLIER
        own_weights = weights[held_out]
        agreement = float(np.average(found == labels[held_out], weights=own_weights))
        size = np.array(effective_size(own_weights))
        low, high = wilson_interval(agreement * size, size)
        shares = np.bincount(first_rule(rules, bins[:, held_out]), own_weights, len(rules)) / own_weights.sum()
        balance = _balance(fitted, covariates, labels != OUTLIER, held_out, found)
        attributes = [variable.name for variable in covariates.confounder.variables]
        interval = float(low), float(high)
        return cls(rules, columns, fitted.names, shares, agreement, interval, len(held_out), balance, attributes)

    @property
    def used_columns(self) -> list[Binned]:
        positions = {position for rule in self.rules for position in rule.conditions}
        return [self.columns[position] for position in sorted(positions)]

    def in_words(self) -> str:
        lines = [
            "The first rule that applies gives a row's cluster. A missing value meets a comparison only if it says so.",
            "'is not' holds for whatever it does not list, such as a missing value or one that the model never saw.",
            "",
        ]
        for number, (rule, share) in enumerate(zip(self.rules, self.shares, strict=True), 1):
            cluster = rule.label + OUTLIER
            name = "outlier" if cluster == OUTLIER else self.names[cluster]
            conditions = [self.columns[column].in_words(allowed) for column, allowed in sorted(rule.conditions.items())]
            lines.append(f"{number:3}. " + ("If " + "\n     and ".join(conditions) if conditions else "Otherwise"))
            lines.append(f"       → {cluster} ({name}); {share:.1%} of the held-out rows")
        return "\n".join([*lines, "", *self._evidence(f" in {listing(self.attributes)}")])

    def in_sql(self, dialect: str | None, other_columns: list[str] | None, notes: list[str]) -> str:
        """It selects `other_columns`, or all. No text of the user's goes in a comment."""
        case = exp.case()
        for rule in self.rules[:-1]:
            conditions = [self.columns[column].in_sql(allowed) for column, allowed in sorted(rule.conditions.items())]
            case = case.when(exp.and_(*conditions), exp.Literal.number(rule.label + OUTLIER))
        otherwise = exp.Literal.number(self.rules[-1].label + OUTLIER)
        cluster = exp.alias_(case.else_(otherwise) if len(self.rules) > 1 else otherwise, "cluster", quoted=True)
        selected = [exp.column(name, quoted=True) for name in other_columns or []]
        every_column = [exp.Column(this=exp.Star(), table=exp.to_identifier(TABLE))]
        query = exp.select(*(every_column if other_columns is None else selected), cluster).from_(TABLE)
        comments = [f"-- {line}" for told in [*self._evidence(""), *notes] for line in textwrap.wrap(told, _WIDTH)]
        return "\n".join([*comments, query.sql(dialect, pretty=True), ""])

    def _evidence(self, attributes: str) -> list[str]:
        low, high = self.agreement_interval
        lines = [
            f"These {counted(len(self.rules), 'rule')} agree with the model on {self.agreement:.1%} of "
            f"{self.n_held_out:,} held-out rows (95% interval {low:.1%} to {high:.1%})."
        ]
        if self.balance is not None:
            lines.append(f"Their own balance{attributes} is not guaranteed. They have {self.balance}.")
        return lines


def _most_telling(bins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The columns from whose bins alone most labels can be guessed."""
    if len(bins) <= _MOST_COLUMNS:
        return np.arange(len(bins))
    guessed = [pd.crosstab(column, labels).max(axis=1).sum() for column in bins]
    return np.sort(np.argsort(guessed, kind="stable")[-_MOST_COLUMNS:])


def _balance(
    fitted: Fitted, covariates: Covariates, is_inside: np.ndarray, held_out: np.ndarray, labels: np.ndarray
) -> MeasuredGap | None:
    """Of the rules' `labels` for the held-out rows, in the groups of the whole table."""
    is_counted = is_inside[held_out] & (labels != OUTLIER)
    rows = held_out[is_counted]
    if not covariates.confounder.variables or np.isnan(covariates.confounder.codes[rows]).all(0).any():
        return None
    attributes = fitted.attributes(covariates, is_inside)
    return MeasuredGap.of(labels[is_counted], [attribute.sample(rows) for attribute in attributes])
