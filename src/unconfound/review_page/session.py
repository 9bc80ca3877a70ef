"""A review that is kept in a journal, and its state as the page shows it."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from unconfound.api.review import Review
from unconfound.errors import InputError
from unconfound.model.names import LONGEST_NAME
from unconfound.report.colours import cluster_colour, shape
from unconfound.review_page.journal import Journal
from unconfound.review_page.scene import Scene
from unconfound.review_page.steps import Answer, Merge, Name, Skip, Split, Step, Undo

_MOST_DOUBTS = 3  # shown at once, so that they do not push the map away


class Session:
    """Keeps a review and its journal in step. It starts where the journal ends."""

    def __init__(self, review: Review, scene: Scene, journal: Journal) -> None:
        self.scene, self._review, self._journal = scene, review, journal
        self._standing: list[Step] = []  # those that have not been undone
        # The names in use at the start and after each of those, in the order of their keys.
        self._given = [list(dict.fromkeys(review.__start__.fitted.class_names().values()))]
        for line, step in enumerate(journal.steps, 2):
            try:
                self._apply(step)
            except InputError as error:
                raise InputError(f"Line {line} of {journal.path} cannot be followed: {error} Delete it.") from error

    def take(self, step: Step, seen: int) -> dict[str, Any]:
        """Take a step from a page that has `seen` so many, and return the new state once the step is on disk."""
        if seen != len(self._journal.steps):
            raise InputError("Another tab had moved on, so that was not kept. This one is now up to date.")
        reverse = self._standing[-1] if isinstance(step, Undo) and self._standing else Undo()
        self._apply(step)
        try:
            state = self.state()  # first, since a step that fails here would fail at each later start
            self._journal.add(step)
        except BaseException:
            self._apply(reverse)
            raise
        return state | {"steps": seen + 1}

    def state(self) -> dict[str, Any]:
        """Gather what review.js draws. `codes` gives each point of the map its position among the clusters."""
        review = self._review
        clusters, names = review.clusters, review.names
        sizes = np.bincount(clusters[clusters >= 0]).tolist()
        answered = Counter(step.row for step in self._standing if isinstance(step, Answer))
        doubts = review.doubts.to_dict("records")
        doubts = [each for each in doubts if answered[each["row"]] == 1]  # a second look settles it
        return {
            "steps": len(self._journal.steps),
            "canUndo": bool(self._standing),
            "answers": len(review.answers),
            "checks": review.n_checks,
            "accuracy": review.accuracy,
            "advice": review.advice,
            "given": self._given[-1],
            "question": next(iter(review.questions(1)), None),
            "check": next(iter(review.checks(1)), None),
            "doubts": [doubt | {"id": self.scene.id_of(doubt["row"])} for doubt in doubts[-_MOST_DOUBTS:]],
            "clusters": [
                {"id": each, "name": name, "rows": sizes[each], "colour": cluster_colour(each), "shape": shape(each)}
                for each, name in names.items()
            ],
            "codes": pd.Index(names).get_indexer(clusters[self.scene.drawn]).tolist(),
        }

    def cluster(self, number: int) -> dict[str, Any]:
        """Describe a cluster as it now stands."""
        if number not in self._review.names:
            raise InputError(f"There is no cluster {number} any more.")
        return self.scene.of_class(self._review.clusters == number)

    def _number(self, name: str) -> int:
        numbers = {own: number for number, own in self._review.names.items()}
        if name not in numbers:
            raise InputError(f"No class is called {name[:LONGEST_NAME]!r}.")
        return numbers[name]

    def _apply(self, step: Step) -> None:
        review, given = self._review, self._given[-1]
        match step:
            case Answer(row, name, check):
                review.answer({row: name}, check=check)
                given = [*given, name.strip()]
            case Skip(row):
                review.skip(row)
            case Name(cluster, name):
                review.name(self._number(cluster), name)
                given = [name.strip() if each == cluster else each for each in [*given, cluster]]
            case Merge(cluster, other):
                review.merge(self._number(cluster), self._number(other))
                given = [each for each in given if each != other or cluster not in given]
            case Split(cluster):
                review.split(self._number(cluster))
            case Undo():
                review.undo()
                del self._standing[-1], self._given[-1]
                return
        self._standing.append(step)
        self._given.append(list(dict.fromkeys(given)))
