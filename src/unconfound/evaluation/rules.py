"""A few rules that imitate a model's labels and keep its bound, with how well they do both."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Attribute, wilson_interval
from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.algorithms.balanced_lists import balanced_list
from unconfound.algorithms.decision_lists import ListLearner, Rule, first_rule, labels_by
from unconfound.data.covariates import Covariates
from unconfound.data.sample_weights import effective_size
from unconfound.errors import InputError, counted, listing
from unconfound.evaluation.binning import Binned, Measurement, binned
from unconfound.evaluation.proxies import Proxy
from unconfound.evaluation.sql import Query
from unconfound.model.fitted import OUTLIER, Fitted, bound_of

FEWEST_ROWS = 40
MOST_RULES = 200
_HELD_OUT = 0.25
_MOST_TRAINING_ROWS = 30_000
_MOST_COLUMNS = 60  # those that tell most about the clusters
_WIDTH = 100  # of a line of text


@dataclass(frozen=True)
class Evidence:
    """How the rules' labels for some rows compare with the model's, and their own balance."""

    n_rows: int
    agreement: float
    interval: tuple[float, float]
    balance: MeasuredGap | None

    @classmethod
    def of(cls, found: np.ndarray, labels: np.ndarray, weights: np.ndarray, attributes: list[Attribute]) -> "Evidence":
        agreement = float(np.average(found == labels, weights=weights))
        size = np.array(effective_size(weights))
        low, high = wilson_interval(agreement * size, size)
        inside = np.flatnonzero((found != OUTLIER) & (labels != OUTLIER))
        measured = _samples(attributes, inside)
        balance = MeasuredGap.of(found[inside], measured) if measured else None
        return cls(len(found), agreement, (float(low), float(high)), balance)

    def lines(self, n_rules: int, attributes: str) -> list[str]:
        low, high = self.interval
        balance = f"On held-out rows, the rules' own balance{attributes} has {self.balance}. It is not guaranteed."
        agreement = (
            f"These {counted(n_rules, 'rule')} agree with the model on {self.agreement:.1%} of "
            f"{self.n_rows:,} held-out rows (95% interval {low:.1%} to {high:.1%})."
        )
        return [agreement] if self.balance is None else [balance, agreement]


@dataclass(frozen=True)
class RuleSet:
    query: Query
    columns: list[Binned]
    names: list[str]  # of the clusters
    shares: np.ndarray  # of the table's rows, for each rule
    lost: list[int]  # the model's clusters that no rule gives
    attributes: list[str]
    proxies: list[dict[int, Proxy]]  # for each rule, by column
    evidence: Evidence  # on the held-out rows
    overall: Evidence  # on all rows, which flatters the rules but tells more surely of a miss
    sql_evidence: Evidence  # from running the query on the file's own cells
    misread: list[str]  # the columns that make the two differ

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        frame: pd.DataFrame,
        stored: pd.DataFrame,
        labels: np.ndarray,
        covariates: Covariates,
        most_rules: int,
    ) -> "RuleSet":
        """`frame` has the columns that rules may use, `stored` the file's own cells, and `labels` the model's."""
        weights = np.ones(len(labels)) if covariates.weights is None else covariates.weights
        order = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        if len(order) < FEWEST_ROWS:
            raise InputError(f"Rules cannot be learned and checked on {len(order)} rows. Give {FEWEST_ROWS} or more.")
        n_training = min(int((1 - _HELD_OUT) * len(order)), _MOST_TRAINING_ROWS)
        training, held_out = np.split(order, [n_training])
        columns, bins = binned(frame, fitted.encoding, training)
        if not columns:
            raise InputError(
                "Rules need a table's numbers, dates or categories that are not forbidden, and this model uses none. "
                "Texts, images and assays such as counts or cytometry cannot be in a rule, so use predict for those."
            )
        telling = _most_telling(bins[:, training], labels[training])
        columns = [columns[position] for position in telling]
        bins = bins[telling]
        is_known = covariates.confounder.variables and not np.isnan(covariates.confounder.codes).all(0).any()
        attributes = fitted.attributes(covariates, labels != OUTLIER) if is_known else []

        kinds = [each.n_bins for each in columns], [isinstance(each, Measurement) for each in columns]
        learner = ListLearner(bins[:, training], *kinds, labels[training] - OUTLIER, weights[training])
        rules = _learned(fitted, learner, _samples(attributes, training), most_rules)
        query = Query.of(rules, columns, bins, stored)

        every_label = labels_by(rules, bins) + OUTLIER
        found = every_label[held_out]
        by_sql = query.run(stored.iloc[held_out])
        truth = labels[held_out], weights[held_out], [attribute[held_out] for attribute in attributes]
        return cls(
            query=query,
            columns=columns,
            names=fitted.names,
            shares=np.bincount(first_rule(rules, bins), weights) / weights.sum(),
            lost=sorted(set(labels[order].tolist()) - {OUTLIER, *(rule.label + OUTLIER for rule in rules)}),
            attributes=[attribute.name for attribute in attributes],
            proxies=_proxies(rules, bins, [attribute for attribute in attributes if attribute.groups]),
            evidence=Evidence.of(found, *truth),
            overall=Evidence.of(every_label, labels, weights, attributes),
            sql_evidence=Evidence.of(by_sql, *truth),
            misread=query.misread(stored.iloc[held_out], bins[:, held_out]) if (by_sql != found).any() else [],
        )

    @property
    def rules(self) -> list[Rule]:
        return self.query.rules

    def in_words(self, *, any_forbidden: bool = False) -> str:
        lines = self.evidence.lines(len(self.rules), f" in {listing(self.attributes)}")
        strongest = sorted(
            (-proxy.strength, self.columns[at].name) for own in self.proxies for at, proxy in own.items()
        )
        if stand_ins := list(dict.fromkeys(name for _, name in strongest)):
            remedy = "" if any_forbidden else " --forbid keeps a column out of the rules."
            lines.append(
                f"Conditions on {listing(stand_ins, _MOST_COLUMNS)} stand in for a group, as marked below with its "
                f"share of the rows that meet them and of the others.{remedy}"
            )
        lines += [
            "",
            "The first rule that applies gives a row's cluster. A missing value meets a comparison only if it says so.",
            "'is not' and 'is none of' hold for whatever they do not list, such as a missing value or a new one.",
            "",
        ]
        for number, (rule, share, proxies) in enumerate(zip(self.rules, self.shares, self.proxies, strict=True), 1):
            cluster = rule.label + OUTLIER
            name = "outlier" if cluster == OUTLIER else self.names[cluster]
            conditions = [
                self.columns[at].in_words(allowed) + (f"  [{proxies[at]}]" if at in proxies else "")
                for at, allowed in sorted(rule.conditions.items())
            ]
            lines.append(f"{number:3}. " + ("If " + "\n     and ".join(conditions) if conditions else "Otherwise"))
            lines.append(f"       → {cluster} ({name}); {100 * share:#.3g}% of the rows")
        return "\n".join(lines)

    def sql_header(self, notes: list[str]) -> str:
        """The comments above the query. No text of the user's goes in one."""
        told = [*self.sql_evidence.lines(len(self.rules), ""), "That was measured in SQLite, on the file's own cells."]
        if self.misread:
            told.append(f"With numbers and dates loaded as such, they agree on {self.evidence.agreement:.1%}.")
        if numbers := [str(number) for number, own in enumerate(self.proxies, 1) if own]:
            told.append(f"These rules have a condition that stands in for a group: {', '.join(numbers)}.")
        return "".join(f"-- {line}\n" for each in [*told, *notes] for line in textwrap.wrap(each, _WIDTH))


def _samples(attributes: list[Attribute], rows: np.ndarray) -> list[Attribute]:
    """These rows in the groups of the whole table, for the attributes that some of them have."""
    return [attribute.sample(rows) for attribute in attributes if (attribute.codes[rows] >= 0).any()]


def _learned(fitted: Fitted, learner: ListLearner, attributes: list[Attribute], most_rules: int) -> list[Rule]:
    bound = bound_of(fitted.settings)
    if bound is None or not attributes:
        return learner.fit(most_rules)
    return balanced_list(learner, attributes, bound, fitted.least_size / fitted.n_rows, most_rules)


def _proxies(rules: list[Rule], bins: np.ndarray, attributes: list[Attribute]) -> list[dict[int, Proxy]]:
    n_conditions = sum(len(rule.conditions) for rule in rules)
    return [
        {
            at: proxy
            for at, allowed in rule.conditions.items()
            if (proxy := Proxy.of(allowed[bins[at]], attributes, n_conditions))
        }
        for rule in rules
    ]


def _most_telling(bins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The columns from whose bins alone most labels can be guessed."""
    if len(bins) <= _MOST_COLUMNS:
        return np.arange(len(bins))
    guessed = [pd.crosstab(column, labels).max(axis=1).sum() for column in bins]
    return np.sort(np.argsort(guessed, kind="stable")[-_MOST_COLUMNS:])
