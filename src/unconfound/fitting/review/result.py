"""The model that a review ends in."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unconfound.algorithms.spreading import unit_length
from unconfound.data.dataset import Dataset
from unconfound.data.known import Known
from unconfound.findings import withheld
from unconfound.fitting.recutting import with_any_rule
from unconfound.fitting.review.outcome import Outcome
from unconfound.fitting.solving import only
from unconfound.fitting.summary import summarise, weighting_of
from unconfound.methods.auto.predictor import linear
from unconfound.model.fitted import OUTLIER
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.model.method import Problem
from unconfound.model.network import Network
from unconfound.model.revision import Accuracy, Revision
from unconfound.model.tree import costs_led_by

_MOST_AXES = 10


def reviewed(
    start: Fit,
    dataset: Dataset,
    encoded: Encoded,
    ordinary: np.ndarray,
    outcome: Outcome,
    accuracy: Accuracy | None,
    n_skipped_checks: int,
) -> Fit:
    """Make the classes that have rows the clusters of a model, in the order of their numbers, and meet its bound."""
    before, state = start.fitted, outcome.state
    numbers = np.union1d(outcome.classes[start.rows.labels != OUTLIER], np.flatnonzero(outcome.reaches.any(0)))
    numbers = np.union1d(numbers, outcome.answered[1])
    names = [state.names[number] for number in numbers]
    edits = [*before.edits, _revision(start, outcome, numbers, accuracy, n_skipped_checks)]
    fitted = replace(before.with_settings(n_clusters=len(numbers), checkpoint=None), edits=edits)
    rows = label(replace(fitted, tree=None), encoded, start.rows.covariates)  # type: ignore[arg-type]

    # The names are known labels from here on, so `map` hands them on.
    rows = replace(rows, covariates=replace(rows.covariates, known=Known(rows.labels, names)[slice(None)]))
    rng = np.random.default_rng(0)
    problem = Problem.of(fitted.encoding, encoded.views, rows.covariates, len(numbers), rng, fitted.settings)
    with withheld():  # the fit has said them
        summary = summarise(
            dataset, fitted.encoding, encoded, rows, only(problem, ordinary), ordinary, None, is_drawn_apart=True
        )

    answered, answers = outcome.answered[0], numbers.searchsorted(outcome.answered[1])
    rows.labels[answered] = answers
    rows.costs[answered] = costs_led_by(softmax(-rows.costs[answered], axis=1), answers)
    rows = replace(rows, leaves=summary.leaves, covariates=start.rows.covariates)
    weighting = before.weighting and weighting_of(summary.tree, rows, before.weighting.column)
    fitted = replace(
        fitted, labels=rows.labels, weighting=weighting, price=None, count=None, changes=None, **vars(summary)
    )
    given = {cluster: state.names[number] for cluster, number in enumerate(numbers) if number not in state.unnamed}
    return with_any_rule(Fit(fitted.with_names(given), rows)).with_constraints_met()


def _revision(
    start: Fit, outcome: Outcome, numbers: np.ndarray, accuracy: Accuracy | None, n_skipped_checks: int
) -> Revision:
    canvas, state = outcome.canvas, outcome.state
    coefficients = outcome.coefficients[:, numbers]
    logits = canvas.features[canvas.sample] @ coefficients
    centred = logits - logits.mean(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : max(1, min(_MOST_AXES, len(numbers) - 1))]
    embedding = start.rows.embedding[canvas.sample]
    axes = axes * unit_length(embedding - embedding.mean(0)) / max(unit_length(centred @ axes), 1.0)
    return Revision(
        tree=start.fitted.tree,
        components=canvas.components,
        network=Network([*canvas.layers, linear(coefficients)]),
        reaches=outcome.reaches[:, numbers],
        axes=np.ascontiguousarray(axes),
        n_answers=len(state.answers),
        n_edits=state.n_edits,
        n_checks=len(state.checks),
        accuracy=accuracy,
        n_skipped_checks=n_skipped_checks,
    )
