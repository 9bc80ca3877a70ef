"""`Review`: a few answers turn clusters into the classes that the user means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.microclusters import small_clusters
from unconfound.data.known import MOST_LABELS
from unconfound.data.rows import Rows
from unconfound.encoding.readable import Readable
from unconfound.errors import InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.estimator.classes import estimator_of
from unconfound.findings import shown_once
from unconfound.fitting.recutting import labelled_again
from unconfound.fitting.review.canvas import Canvas
from unconfound.fitting.review.markers import suggested
from unconfound.fitting.review.outcome import Outcome
from unconfound.fitting.review.result import reviewed
from unconfound.fitting.review.state import State
from unconfound.fitting.solving import ordinary_among
from unconfound.model.counts import is_whole_number
from unconfound.model.fitted import OUTLIER
from unconfound.model.intake import rows_of
from unconfound.model.labelling import Fit, confidence
from unconfound.model.names import LONGEST_NAME
from unconfound.model.revision import Accuracy, shared_out

MOST_ANSWERS = 5_000  # the work grows with the cube of their number
_CHECKS_FOR_ADVICE, _ANSWERS_FOR_ADVICE = 20, 9
_STEPS_OF_A_SPLIT = 20  # of k-means


class Review:
    """Turn a model's clusters into named classes, by answering for a few rows and by editing whole clusters.

    `X`, `confounder`, `keep` and `sample_weight` are those of the fit, for all its rows. The `model` stays as it is.
    Rows are known by their positions, and a cluster keeps its number throughout.
    """

    @shown_once()
    def __init__(
        self, model: Any, X: Any, *, confounder: Any = None, keep: Any = None, sample_weight: Any = None
    ) -> None:
        if not (isinstance(model, Clusterer) and model.__sklearn_is_fitted__()):
            raise InputError("Review takes a fitted model. Fit one first, or open one with unconfound.load.")
        fitted = model.__fitted__
        roles = {"confounder": confounder, "keep": keep, "weights": sample_weight}
        rows = X if isinstance(X, Rows) else rows_of(X, fitted.encoding.source, **roles)
        self.__start__, self._encoded = labelled_again(fitted, rows)
        self._dataset = rows.dataset
        labelled = self.__start__.rows
        self._is_outlier = labelled.labels == OUTLIER
        self._ordinary = ordinary_among(labelled)
        self._order_of_checks = np.random.default_rng(0).permutation(np.flatnonzero(~self._is_outlier))
        self._canvas = canvas = Canvas.of(self.__start__, self._ordinary)

        # Clusters that the user has already named are held, and those of one name are one class.
        given = fitted.class_names()
        names = [given.get(number, name) for number, name in enumerate(fitted.names)]
        owners = [names.index(name) for name in names]
        names = [name if owners[number] == number else "" for number, name in enumerate(names)]
        unnamed = frozenset(owners) - {owners[number] for number in given}
        self._states = [State(canvas.clusters[canvas.sample], owners, names, unnamed, frozenset(given))]
        self._latest = Outcome(canvas, self._states[0])

    def questions(self, n: int = 1) -> list[int]:
        """Pick the `n` rows whose names would help most."""
        return self._outcome.questions(_count(n))

    def answer(self, names: Mapping[int, str], *, check: bool = False) -> None:
        """Give some rows' `names`, by their positions. With `check`, they only measure the accuracy."""
        if not hasattr(names, "items"):
            raise InputError('Give a dict from the positions of rows to their names, such as {17: "B cell"}.')
        said = {self._row(row): _checked_name(name) for row, name in names.items()}
        state = self._states[-1]
        if check:
            fresh = {row: name for row, name in said.items() if row not in state.answers}
            self._states.append(replace(state, checks={**state.checks, **fresh}))
            return
        if len(said.keys() | state.answers.keys()) > MOST_ANSWERS or len({*said.values(), *state.names}) > MOST_LABELS:
            raise InputError(
                f"A review takes at most {MOST_ANSWERS:,} answers and {MOST_LABELS:,} names. For more answers, "
                "fit with known=."
            )
        parts = state.parts[self._canvas.places(np.array(list(said), np.intp))]
        self._states.append(state.answered(said, parts))

    def skip(self, row: int) -> None:
        """Leave a `row` out of later questions and checks."""
        state = self._states[-1]
        self._states.append(replace(state, skipped=state.skipped | {self._row(row)}))

    def name(self, cluster: int, name: str) -> None:
        """Give a whole `cluster` a `name`. Two clusters of one name become one."""
        self._states.append(self._states[-1].named(self._cluster(cluster), _checked_name(name)))

    def merge(self, cluster: int, other: int) -> None:
        """Join `cluster` and `other`, under the number of the first."""
        if self._cluster(cluster) == self._cluster(other):
            raise InputError(f"Cluster {cluster} cannot be merged with itself. Give two numbers.")
        self._states.append(self._states[-1].merged(int(cluster), int(other)))

    def split(self, cluster: int) -> None:
        """Divide a `cluster` in two. The part with more answers, or else the larger, keeps its number and name."""
        canvas, state, classes = self._canvas, self._states[-1], self._outcome.classes
        members = np.flatnonzero(classes[canvas.sample] == self._cluster(cluster))
        points = canvas.inputs[canvas.sample[members]]
        halves = small_clusters(points, 2, _STEPS_OF_A_SPLIT) if len(members) > 1 else np.zeros(1, int)
        if not halves.any():
            raise InputError(
                f"The rows of cluster {cluster} are too few or too alike to split. Answer for them instead."
            )
        said = np.array([row for row in (*state.answers, *state.checks) if classes[row] == cluster], np.intp)
        of_said = halves[canvas.places(said, among=members)]
        claims = np.bincount(of_said, np.isin(said, list(state.answers)), 2) + np.bincount(halves) / len(halves)
        leaving = claims.argmin()
        rows_leaving = set(said[of_said == leaving].tolist())
        self._states.append(
            state.split(int(cluster), members[halves != leaving], members[halves == leaving], rows_leaving)
        )

    def undo(self) -> None:
        """Take back the last call of `answer`, `skip`, `name`, `merge` or `split` that still stands."""
        if len(self._states) == 1:
            raise InputError("There is nothing to undo.")
        self._states.pop()

    @shown_once()
    def suggest(self, markers: Mapping[str, Sequence[str]]) -> pd.DataFrame:
        """Propose names from each class's `markers`: genes, words or columns. Nothing changes until you call `name`.

        Gives the `cluster`, its `name` and the `score`, which is the markers' mean rise in standard deviations. A
        cluster in which no list clearly rises is left out.
        """
        sample = self._canvas.sample
        features = Readable.of(self._dataset, self.__start__.fitted.encoding, sample).features
        return suggested(features, self.clusters[sample], markers)

    @property
    def clusters(self) -> np.ndarray:
        """Each row's cluster, or -1 for an outlier that has no answer."""
        clusters = np.where(self._is_outlier, OUTLIER, self._outcome.classes)
        rows, classes = self._outcome.answered
        clusters[rows] = classes
        return clusters

    @property
    def labels(self) -> np.ndarray:
        """Each row's name."""
        return np.array([*self._states[-1].names, ""], object)[self.clusters]

    @property
    def names(self) -> dict[int, str]:
        """The name of each cluster that has rows, by its number."""
        sizes = np.bincount(self.clusters - OUTLIER)[1:]
        return {number: self._states[-1].names[number] for number in np.flatnonzero(sizes).tolist()}

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each row's name, which is 1 for a row with an answer."""
        outcome = self._outcome
        costs = shared_out(self.__start__.rows.costs, self._canvas.features @ outcome.coefficients, outcome.reaches)
        values = confidence(costs, self.clusters)
        values[outcome.answered[0]] = 1
        return values

    @property
    def answers(self) -> dict[int, str]:
        """The answers so far, without the checks."""
        state = self._states[-1]
        return {row: state.names[number] for row, number in state.answers.items()}

    @property
    def doubts(self) -> pd.DataFrame:
        """Each `row` whose `answer` the others speak against, and the `likelier` name. It sways other rows little."""
        names = self._states[-1].names
        pairs = zip(self.answers.items(), self._outcome.spreading.likelier, strict=False)
        lines = [(row, name, names[likelier]) for (row, name), likelier in pairs if likelier >= 0]
        return pd.DataFrame(lines, columns=["row", "answer", "likelier"])

    def checks(self, n: int = 40) -> list[int]:
        """Draw `n` random rows with no answer yet. Give their names to `answer` with `check=True`."""
        seen = self._states[-1].seen
        return list(islice((row for row in map(int, self._order_of_checks) if row not in seen), _count(n)))

    @property
    def n_checks(self) -> int:
        """The number of rows that were checked."""
        return len(self._states[-1].checks)

    @property
    def accuracy(self) -> Accuracy | None:
        """The `estimate`, with the `low` and `high` ends of an interval of 95%. None until some rows are checked."""
        if not self.n_checks:
            return None
        answered_share = min(1.0, len(self._states[-1].answers) / len(self._order_of_checks))
        return Accuracy.of(_n_right(self._outcome), self.n_checks, answered_share)

    @property
    def advice(self) -> str:
        """Whether more answers still help: the checks are scored with and without the last third of the answers."""
        state = self._states[-1]
        if len(state.answers) < _ANSWERS_FOR_ADVICE:
            return "Answer more questions: about three for each class."
        if self.n_checks < _CHECKS_FOR_ADVICE:
            return f"Check at least {_CHECKS_FOR_ADVICE} random rows, to learn whether more answers still help."
        n_late = len(state.answers) // 3
        gain = _n_right(self._outcome) - _n_right(Outcome(self._canvas, state.without_last(n_late)))
        if gain > 0:
            return f"More answers still help: the last {n_late} put {gain} more of the {self.n_checks} checks right."
        return f"More answers have stopped helping: the last {n_late} put no more of the {self.n_checks} checks right."

    @shown_once()
    def to_model(self) -> Clusterer:
        """Make a fitted model whose clusters are the names. It meets any bound that the first model had."""
        return estimator_of(self.__result__().fitted)

    def __result__(self) -> Fit:
        """The model with its rows. Like `__start__`, and `Rows` for `X`, it is for the command, and is not public."""
        state = self._states[-1]
        drawn = takewhile(state.seen.__contains__, map(int, self._order_of_checks))
        checked = self.accuracy, len(state.skipped.intersection(drawn) - {*state.answers, *state.checks})
        return reviewed(self.__start__, self._dataset, self._encoded, self._ordinary, self._outcome, *checked)

    @property
    def _outcome(self) -> Outcome:
        if self._latest.state is not self._states[-1]:
            self._latest = Outcome(self._canvas, self._states[-1])
        return self._latest

    def _row(self, row: Any) -> int:
        if not is_whole_number(row, 0, len(self._is_outlier) - 1):
            raise InputError(f"There is no row {row!r}. Give its position, from 0 to {len(self._is_outlier) - 1:,}.")
        return int(row)

    def _cluster(self, cluster: Any) -> int:
        if not is_whole_number(cluster, 0) or cluster not in self.names:
            raise InputError(f"There is no cluster {cluster!r}. Their numbers are {listing(self.names)}.")
        return int(cluster)


def _n_right(outcome: Outcome) -> int:
    checks, names = outcome.state.checks, outcome.state.names
    guesses = outcome.guessed(np.array(list(checks), np.intp))
    return sum(names[guess] == name for guess, name in zip(guesses, checks.values(), strict=True))


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name.strip()) <= LONGEST_NAME:
        raise InputError(f"A name is text of 1 to {LONGEST_NAME} characters, not {repr(name)[:60]}.")
    return str(name).strip()


def _count(n: Any) -> int:
    if not is_whole_number(n, 0):
        raise InputError(f"The number of rows must be a whole number, not {n!r}.")
    return int(n)
