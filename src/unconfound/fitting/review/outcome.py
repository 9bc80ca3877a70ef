"""The classes of all rows in one state of a review, and the rows to ask about next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unconfound.algorithms.spreading import Spreading, doubt, reshaped, shares_of, unreached
from unconfound.data.matrices import chunks, some_rows
from unconfound.fitting.review.canvas import Canvas
from unconfound.fitting.review.state import State
from unconfound.methods.auto.predictor import temperature
from unconfound.model.revision import likeliest

_ROWS_FOR_A_PART = 5  # that speak for a pinned part, as answers would
_MOST_IN_DOUBT = 200  # rows that may be asked about, besides the typical ones
_ROWS_FOR_CALIBRATION = 1_000
_AFTER_A_SKIP = 0.1  # of the weight of a part with no answer; as little as an answer would leave


@dataclass(frozen=True)
class Outcome:
    canvas: Canvas
    state: State

    @cached_property
    def answered(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and their classes."""
        return np.array(list(self.state.answers), np.intp), np.array(list(self.state.answers.values()), np.intp)

    @cached_property
    def _parts_of_answers(self) -> np.ndarray:
        return self.state.parts[self.canvas.places(self.answered[0])]

    @cached_property
    def spreading(self) -> Spreading:
        """From the answers, and then from some rows of each pinned part, unless they divide it among other names."""
        canvas, state = self.canvas, self.state
        rows, classes = map(list, self.answered)
        for part in sorted(state.pinned):
            said = set(self.answered[1][self._parts_of_answers == part])
            if len(said) > 1 and state.owners[part] not in said:
                continue
            members = np.setdiff1d(canvas.sample[state.parts == part], self.answered[0])
            own = members[some_rows(len(members), _ROWS_FOR_A_PART, np.random.default_rng(0))]
            rows += list(own)
            classes += [state.owners[part]] * len(own)
        return Spreading.of(canvas.points(np.array(rows, np.intp)), np.array(classes, np.intp), len(state.names))

    @cached_property
    def scores(self) -> np.ndarray:
        """The sample × classes. A class that nothing speaks for has minus infinity."""
        canvas, is_named = self.canvas, self.spreading.weights.any(0)
        scores = np.where(is_named, self.spreading.scores(canvas.sample_points), -np.inf)
        if is_named.any():
            scores[:, is_named] = reshaped(scores[:, is_named], canvas.inputs[canvas.sample])
        return scores

    @cached_property
    def is_held(self) -> np.ndarray:
        """Whether each part stays whole: it is pinned and no answer disagrees, or no answer reaches it."""
        canvas, state = self.canvas, self.state
        rows, classes = self.answered
        of_answers = self._parts_of_answers
        owners = np.array(state.owners)
        is_held = unreached(canvas.sample_points, state.parts, len(owners), canvas.points(rows), classes)
        is_held[of_answers] = False
        is_held[list(state.pinned)] = True
        is_trusted = self.spreading.likelier[: len(rows)] < 0
        is_held[of_answers[is_trusted & (owners[of_answers] != classes)]] = False
        return is_held

    @cached_property
    def shares(self) -> np.ndarray:
        """The sample × classes. Each row's sum to 1, and its own class has the most."""
        state = self.state
        shares = np.eye(len(state.names), dtype=np.float32)[np.array(state.owners)[state.parts]]
        is_free = ~self.is_held[state.parts]
        shares[is_free] = shares_of(self.scores[is_free])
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

    @property
    def _worth_asking(self) -> np.ndarray:
        """Each part's weight in the choice of questions. A skip teaches nothing, so its twin would come next."""
        state = self.state
        skipped = state.parts[self.canvas.places(np.array(sorted(state.skipped), np.intp))]
        skips, answers = (np.bincount(each, minlength=len(state.owners)) for each in (skipped, self._parts_of_answers))
        return _AFTER_A_SKIP ** (skips / (answers + 1))

    def questions(self, count: int) -> list[int]:
        """Pick among the typical rows and those most in doubt."""
        canvas, state = self.canvas, self.state
        is_open = ~np.isin(canvas.sample, list(state.seen))
        in_doubt = np.argsort(-np.where(is_open, doubt(self.scores), -1), kind="stable")[: max(count, _MOST_IN_DOUBT)]
        in_doubt = np.setdiff1d(in_doubt, canvas.typical)
        places = np.concatenate([canvas.typical, in_doubt])
        sizes = np.pad(canvas.patch_sizes * self._worth_asking[state.parts[canvas.typical]], (0, len(in_doubt)))
        picked = self.spreading.most_telling(canvas.points(canvas.sample[places]), sizes, is_open[places], count)
        return canvas.sample[places[picked]].tolist()
