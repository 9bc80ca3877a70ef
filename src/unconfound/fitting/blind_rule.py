"""Fitting the rule by which a blind model aims at its bound."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from unconfound.algorithms.balance.bounds import Attribute, Bound, check_attributes
from unconfound.algorithms.balance.offsets import blind_offsets
from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.data.matrices import Matrix, chunks, dense, side_by_side, some_rows
from unconfound.encoding import weights as feature_weights
from unconfound.encoding.gaps import Filler, without_gaps
from unconfound.encoding.views import Encoding
from unconfound.errors import BalanceWarning, InputError
from unconfound.findings import notice, warn
from unconfound.model.blind_rule import BlindRule, Guesser
from unconfound.model.fitted import OUTLIER
from unconfound.model.labelling import Fit
from unconfound.model.network import Dense, Network, ReLU
from unconfound.model.preprocessor import Preprocessor
from unconfound.system.library_warnings import ignoring

FEWEST_ROWS = 100
_MOST_ROWS = 60_000
_HELD_OUT = 0.2
_WIDEST = 200  # features; more go through principal components
# A small, stiff network: the offsets are set on its own training rows, which it must not have learned by heart.
_HIDDEN = 32
_STEPS = 1_500
_BATCH = 200
_LEARNING_RATE = 3e-3
_PENALTY = 300.0  # over the number of rows
_SIZE_MARGIN = 1.1  # over `min_size`
_ROWS_FOR_STAND_INS = 1_000
_COLUMNS_TRIED = 60
_MOST_STAND_INS = 5
_LEAST_RELIANCE = 0.15  # of that on the first stand-in
_BEYOND_CHANCE = 3.0  # standard errors, so that a useless guess passes about once in 700 fits


def with_its_rule(fit: Fit, rng: np.random.Generator, n_in_all: int | None = None) -> Fit:
    """Add the rule by which a blind model aims at its bound. Any other model stays as it is."""
    fitted = fit.fitted
    if fitted.aim is None:
        return fit
    n_rows = n_in_all or len(fit.rows.labels)
    least = 0 if fitted.settings["min_size"] is None else fitted.least_size_among(n_rows)
    return _with_a_blind_rule(fit, fitted.aim, least / n_rows, rng)


def _with_a_blind_rule(fit: Fit, bound: Bound, least_share: float, rng: np.random.Generator) -> Fit:
    """Fit the rule on four fifths of the rows, and measure it on the rest."""
    fitted, rows = fit.fitted, fit.rows
    chosen = rng.permutation(rows.counted_rows())[:_MOST_ROWS]
    require_rows_for_a_rule(len(chosen))
    of_all_rows = fitted.attributes(rows.covariates, rows.labels != OUTLIER)
    check_attributes(of_all_rows, rows.confounder, bound)
    attributes = [attribute.sample(chosen) for attribute in of_all_rows]
    held_out, training = np.split(np.arange(len(chosen)), [int(_HELD_OUT * len(chosen))])
    views = [view[chosen[training]] for view in rows.views]
    own_attributes = [attribute[training] for attribute in attributes]

    notice(f"Fitting a rule of the features alone that aims at {bound}.")
    guesser = _guesser(views, own_attributes, rng)
    costs = rows.costs[chosen[training]]
    offsets = blind_offsets(costs, guesser(views), own_attributes, bound, _SIZE_MARGIN * least_share)
    guesses = guesser([view[chosen[held_out]] for view in rows.views])
    is_guessed = [_beats_chance(own, each.codes[held_out]) for own, each in zip(guesses, attributes, strict=True)]
    telling = replace(guesser, networks=list(compress(guesser.networks, is_guessed)))
    stand_ins = _stand_ins(telling, views, fitted.encoding, rng) if telling.networks else []
    rule = BlindRule(guesser, offsets, stand_ins, None)

    runs = chunks(len(rows.labels), fitted.encoding.width)
    costs = rows.costs + np.concatenate([rule([view[run] for view in rows.views]) for run in runs])
    labels = np.where(rows.labels == OUTLIER, OUTLIER, costs.argmin(1))
    measured = MeasuredGap.of(labels[chosen[held_out]], [attribute[held_out] for attribute in attributes])
    _warn_of_misses(measured, bound, np.bincount(labels[chosen], attributes[0].weights) / len(chosen), least_share)
    ruled = replace(rows, costs=costs, labels=labels, before_the_rule=rows.costs.argmin(1))
    return Fit(replace(fitted, labels=labels, rule=replace(rule, held_out=measured)), ruled)


def require_rows_for_a_rule(n_rows: int) -> None:
    if n_rows < FEWEST_ROWS:
        raise InputError(f"A blind rule cannot be fitted and measured on {n_rows} rows. Give {FEWEST_ROWS} or more.")


def _warn_of_misses(measured: MeasuredGap, bound: Bound, shares: np.ndarray, least_share: float) -> None:
    if measured.gap_low > bound.largest_gap or measured.ratio_high < bound.smallest_ratio:
        warn(
            f"The blind rule does not reach {bound}: it has {measured} that it was not fitted on. The features may "
            "tell too little about the groups. Only a bound that sees each row's group is certain to hold.",
            BalanceWarning,
        )
    if shares[shares > 0].min() < least_share:
        warn(
            "The blind rule leaves a cluster under min_size, which it can only aim at. Ask for fewer clusters.",
            BalanceWarning,
        )


def _guesser(views: list[Matrix], attributes: list[Attribute], rng: np.random.Generator) -> Guesser:
    fillers = [Filler.by_means(view) for view in views]
    filled = without_gaps(fillers, views)
    preprocessor = Preprocessor.fit(
        filled, None if sum(view.shape[1] for view in views) <= _WIDEST else _WIDEST // 2, None, rng
    )
    inputs = preprocessor.in_float32(filled)
    return Guesser(fillers, preprocessor, [_network(inputs, attribute, rng) for attribute in attributes])


def _network(inputs: np.ndarray, attribute: Attribute, rng: np.random.Generator) -> Network:
    """It gives a logit for each group."""
    known = attribute.codes >= 0
    n_rows = int(known.sum())
    weights = np.zeros((len(attribute.groups), _HIDDEN), np.float32)
    bias = np.full(len(weights), -30.0, np.float32)  # for a group that these rows lack
    present = np.unique(attribute.codes[known])
    if len(present) < 2:
        return Network([Dense(np.zeros((len(bias), inputs.shape[1]), np.float32), np.zeros_like(bias))])
    classifier = MLPClassifier(
        (_HIDDEN,),
        alpha=_PENALTY / n_rows,
        batch_size=min(_BATCH, n_rows),
        learning_rate_init=_LEARNING_RATE,
        max_iter=max(1, _STEPS * min(_BATCH, n_rows) // n_rows),
        random_state=int(rng.integers(2**31)),
    )
    with ignoring(category=ConvergenceWarning):  # the steps are few on purpose
        classifier.fit(inputs[known], attribute.codes[known])
    outputs = present[-classifier.n_outputs_ :]  # of two groups, scikit-learn gives only the second one's logit
    bias[present] = 0
    weights[outputs] = classifier.coefs_[1].T
    bias[outputs] = classifier.intercepts_[1]
    return Network([Dense(classifier.coefs_[0].T.copy(), classifier.intercepts_[0]), ReLU(), Dense(weights, bias)])


def _beats_chance(chances: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the guesses go with the true groups, by a test of their covariance."""
    known = codes >= 0
    if not known.any():
        return False
    truth = np.eye(chances.shape[1])[codes[known]]
    guesses = chances[known].astype(np.float64)
    products = ((guesses - guesses.mean(0)) * (truth - truth.mean(0))).sum(1)
    return bool(products.sum() > _BEYOND_CHANCE * np.linalg.norm(products))


def _stand_ins(guesser: Guesser, views: list[Matrix], encoding: Encoding, rng: np.random.Generator) -> list[str]:
    """The columns whose shuffling changes the guesses most."""
    rows = some_rows(views[0].shape[0], min(_ROWS_FOR_STAND_INS, 2 + 10**6 // encoding.width), rng)
    joined = dense(side_by_side(without_gaps(guesser.fillers, [view[rows] for view in views])))
    ends = np.cumsum([view.shape[1] for view in views])[:-1]

    def guesses(features: np.ndarray) -> np.ndarray:
        return np.hstack(guesser(list(np.split(features, ends, axis=1))))

    sources = [source for view in encoding.views for source in feature_weights.sources(view)]
    columns = np.array([source or name for source, name in zip(sources, encoding.feature_names, strict=True)], object)
    usual = guesses(joined)
    covariances = pd.Series(np.abs((joined - joined.mean(0)).T @ usual).sum(1)).groupby(columns).sum()
    shuffled = joined[rng.permutation(len(joined))]
    changes = pd.Series(
        {
            column: np.abs(guesses(np.where(columns == column, shuffled, joined)) - usual).mean()
            for column in covariances.nlargest(_COLUMNS_TRIED).index
        }
    )
    return list(changes[changes > _LEAST_RELIANCE * changes.max()].nlargest(_MOST_STAND_INS).index)
