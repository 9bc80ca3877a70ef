"""The classes of all rows in one state of a review, and the rows to ask about next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unconfound.algorithms.spreading import Spreading, doubt, unreached
from unconfound.data.matrices import chunks, some_rows
from unconfound.fitting.review.canvas import Canvas
from unconfound.fitting.review.state import State
from unconfound.methods.auto.predictor import temperature
from unconfound.model.revision import likeliest

_ROWS_FOR_A_PART = 5  # that speak for a pinned part, as answers would
_MOST_IN_DOUBT = 200  # rows that may be asked about, besides the typical ones
_ROWS_FOR_CALIBRATION = 1_000
_SOFTNESS = 0.5  # the weight of the scores beside the bare classes, in what the regression learns


@dataclass(frozen=True)
class Outcome:
    canvas: Canvas
    state: State

    @cached_property
    def answered(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and their classes."""
        return np.array(list(self.state.answers), np.intp), np.array(list(self.state.answers.values()), np.intp)

    @cached_property
    def spreading(self) -> Spreading:
        """From the answers, and then from some rows of each pinned part."""
        canvas, state = self.canvas, self.state
        rows, classes = map(list, self.answered)
        for part in sorted(state.pinned):
            members = np.setdiff1d(canvas.sample[state.parts == part], self.answered[0])
            own = members[some_rows(len(members), _ROWS_FOR_A_PART, np.random.default_rng(0))]
            rows += list(own)
            classes += [state.owners[part]] * len(own)
        return Spreading.of(canvas.points(np.array(rows, np.intp)), np.array(classes, np.intp), len(state.names))

    @cached_property
    def scores(self) -> np.ndarray:
        """The sample × classes."""
        return self.spreading.scores(self.canvas.points(self.canvas.sample))

    @cached_property
    def is_held(self) -> np.ndarray:
        """Whether each part stays whole: it is pinned and no answer disagrees, or no answer reaches it."""
        canvas, state = self.canvas, self.state
        rows, classes = self.answered
        of_answers = state.parts[canvas.places(rows)]
        owners = np.array(state.owners)
        is_held = unreached(canvas.points(canvas.sample), state.parts, len(owners), canvas.points(rows), classes)
        is_held[of_answers] = False
        is_held[list(state.pinned)] = True
        is_trusted = self.spreading.likelier[: len(rows)] < 0
        is_held[of_answers[is_trusted & (owners[of_answers] != classes)]] = False
        return is_held

    @cached_property
    def shares(self) -> np.ndarray:
        """The sample × classes. Each row's sum to 1, and its own class has the most."""
        state = self.state
        each_class = np.eye(len(state.names), dtype=np.float32)
        shares = each_class[np.array(state.owners)[state.parts]]
        if len(free := np.flatnonzero(~self.is_held[state.parts])):
            scores = np.where(self.spreading.weights.any(0), self.scores[free], -np.inf)
            soft = scores.clip(min=0) ** 2
            soft += 1e-6 * each_class[scores.argmax(1)]
            shares[free] = (1 - _SOFTNESS) * each_class[scores.argmax(1)] + _SOFTNESS * soft / soft.sum(1)[:, None]
        return shares

    @cached_property
    def coefficients(self) -> np.ndarray:
        """From the canvas's features to the classes' logits."""
        canvas = self.canvas
        coefficients = canvas.solver @ self.shares
        few = some_rows(len(canvas.sample), _ROWS_FOR_CALIBRATION, np.random.default_rng(0))
        return coefficients * np.float32(
            temperature(canvas.features[canvas.sample[few]] @ coefficients, self.shares[few])
        )

    @cached_property
    def reaches(self) -> np.ndarray:
        """Clusters × classes, as in `Revision`. A cluster with no rows reaches every class that has any."""
        canvas = self.canvas
        reaches = np.zeros((canvas.n_clusters, len(self.state.names)))
        reaches[canvas.clusters[canvas.sample], self.shares.argmax(1)] = 1
        reaches[~reaches.any(1)] = reaches.any(0)
        return reaches

    def guessed(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows' classes from their features alone."""
        return likeliest(self.canvas.clusters[rows], self.canvas.features[rows] @ self.coefficients, self.reaches)

    @cached_property
    def classes(self) -> np.ndarray:
        """Of every row. One that has an answer keeps it."""
        classes = np.concatenate([self.guessed(run) for run in chunks(*self.canvas.features.shape)])
        classes[self.answered[0]] = self.answered[1]
        return classes

    def questions(self, count: int) -> list[int]:
        """Pick among the typical rows and those most in doubt."""
        canvas, state = self.canvas, self.state
        is_open = ~np.isin(canvas.sample, [*state.answers, *state.checks, *state.skipped])
        in_doubt = np.argsort(-np.where(is_open, doubt(self.scores), -1), kind="stable")[: max(count, _MOST_IN_DOUBT)]
        in_doubt = np.setdiff1d(in_doubt, canvas.typical)
        places = np.concatenate([canvas.typical, in_doubt])
        sizes = np.pad(canvas.patch_sizes, (0, len(in_doubt)))
        picked = self.spreading.most_telling(canvas.points(canvas.sample[places]), sizes, is_open[places], count)
        return canvas.sample[places[picked]].tolist()
