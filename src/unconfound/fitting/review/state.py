"""What a person has said so far. Each step makes a new state, so undoing one is going back to the last."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class State:
    """The sample is divided into parts, which at first are the clusters. A class keeps its number to the end."""

    parts: np.ndarray  # of each row of the sample
    owners: list[int]  # each part's class
    names: list[str]  # each class's; "" once it was merged into another
    unnamed: frozenset[int]  # the classes whose names no person gave
    pinned: frozenset[int] = frozenset()  # the parts that a person named, merged or split
    answers: Mapping[int, int] = field(default_factory=dict)  # rows' classes, the oldest first
    checks: Mapping[int, str] = field(default_factory=dict)
    skipped: frozenset[int] = frozenset()
    n_edits: int = 0

    @property
    def seen(self) -> set[int]:
        """The rows that were answered, checked or skipped."""
        return {*self.answers, *self.checks, *self.skipped}

    def answered(self, said: Mapping[int, str], parts: np.ndarray) -> "State":
        """A new name takes over the class of its row's part if no person named that, and otherwise opens a class."""
        state, answers = self, _without(self.answers, set(said))
        for (row, name), part in zip(said.items(), parts, strict=True):
            if name not in state.names:
                is_free = self.owners[part] in state.unnamed
                state = (
                    state.renamed(self.owners[part], name) if is_free else replace(state, names=[*state.names, name])
                )
            answers[row] = state.names.index(name)
            state = replace(state, unnamed=state.unnamed - {answers[row]})
        return replace(state, answers=answers, checks=_without(state.checks, set(said)))

    def named(self, number: int, name: str) -> "State":
        """Name a class. If another has that name, it joins that one."""
        if name in self.names and (other := self.names.index(name)) != number:
            state = self.merged(other, number)
            return replace(state, unnamed=state.unnamed - {other})
        return replace(self._pinning(number).renamed(number, name), unnamed=self.unnamed - {number})

    def merged(self, number: int, other: int) -> "State":
        """The first keeps its number, and its name unless only the other's is a person's."""
        is_the_others = number in self.unnamed and other not in self.unnamed
        name = self.names[other if is_the_others else number]
        state = self._pinning(number, other).renamed(other, name).renamed(number, name)
        return replace(
            state,
            owners=[number if owner == other else owner for owner in self.owners],
            names=["" if each == other else own for each, own in enumerate(state.names)],
            unnamed=self.unnamed - {other} - ({number} if is_the_others else set()),
            answers={row: number if own == other else own for row, own in self.answers.items()},
        )

    def split(self, number: int, staying: np.ndarray, leaving: np.ndarray, rows_leaving: set[int]) -> "State":
        """Make a class of some of a class's rows. What was said of those rows was said of the whole, so it goes."""
        parts = self.parts.copy()
        parts[staying], parts[leaving] = new = len(self.owners), len(self.owners) + 1
        names = (f"{self.names[number]} (part {count})" for count in range(2, len(self.names) + 2))
        return replace(
            self,
            parts=parts,
            owners=[*self.owners, number, len(self.names)],
            names=[*self.names, next(name for name in names if name not in self.names)],
            unnamed=self.unnamed | {len(self.names)},
            pinned=self.pinned | set(new),
            answers=_without(self.answers, rows_leaving),
            checks=_without(self.checks, {row for row in rows_leaving if self.checks.get(row) == self.names[number]}),
            n_edits=self.n_edits + 1,
        )

    def without_last(self, count: int) -> "State":
        """Forget the last answers, and the names that only they gave."""
        answers = dict(list(self.answers.items())[:-count])
        forgotten = {*self.answers.values()} - {*answers.values(), *(self.owners[part] for part in self.pinned)}
        names = ["" if number in forgotten else name for number, name in enumerate(self.names)]
        return replace(self, answers=answers, names=names)

    def _pinning(self, *numbers: int) -> "State":
        """Hold these classes' parts whole. One that answers have named is theirs to shape."""
        free = set(numbers) - set(self.answers.values())
        own = {part for part, owner in enumerate(self.owners) if owner in free}
        return replace(self, pinned=self.pinned | own, n_edits=self.n_edits + 1)

    def renamed(self, number: int, name: str) -> "State":
        """Change a class's name, in the checks too."""
        return replace(
            self,
            names=[name if each == number else own for each, own in enumerate(self.names)],
            checks={row: name if own == self.names[number] else own for row, own in self.checks.items()},
        )


def _without(said: Mapping, rows: set[int]) -> dict:
    return {row: value for row, value in said.items() if row not in rows}
