"""A review that is kept in a journal, and its state as the page shows it."""

from typing import Any

import numpy as np
import pandas as pd

from unconfound.api.review import Review
from unconfound.errors import InputError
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
        doubts = review.doubts.head(_MOST_DOUBTS).to_dict("records")
        return {
            "steps": len(self._journal.steps),
            "canUndo": bool(self._standing),
            "answers": len(review.answers),
            "checks": review.n_checks,
            "accuracy": review.accuracy,
            "advice": review.advice,
            "given": review.given,
            "question": next(iter(review.questions(1)), None),
            "check": next(iter(review.checks(1)), None),
            "doubts": [doubt | {"id": self.scene.id_of(doubt["row"])} for doubt in doubts],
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

    def _apply(self, step: Step) -> None:
        match step:
            case Answer(row, name, check):
                self._review.answer({row: name}, check=check)
            case Skip(row):
                self._review.skip(row)
            case Name(cluster, name):
                self._review.name(cluster, name)
            case Merge(cluster, other):
                self._review.merge(cluster, other)
            case Split(cluster):
                self._review.split(cluster)
            case Undo():
                self._review.undo()
                self._standing.pop()
                return
        self._standing.append(step)
