"""What a person's review did to a model, and how right it was measured to be."""

from dataclasses import dataclass

from unconfound.errors import counted
from unconfound.model.fitted import Fitted


@dataclass(frozen=True)
class Reviewed:
    """The answers and edits of all a model's reviews, and the checks of the last."""

    answers: int
    edits: int  # clusters that were named, merged or split
    checks: int
    skipped_checks: int  # random rows that the person could not judge
    accuracy: float | None  # None with no checks, or if the clusters are no longer those that were checked
    accuracy_low: float | None
    accuracy_high: float | None
    moved: float  # the share of rows that a bound or least size took out of their class; the accuracy is from before

    @classmethod
    def of(cls, model: Fitted) -> "Reviewed | None":
        if not (revisions := model.revisions):
            return None
        last = revisions[-1]
        estimate, low, high = (model.is_as_reviewed and last.accuracy) or (None, None, None)
        answers, edits = sum(each.n_answers for each in revisions), sum(each.n_edits for each in revisions)
        moved = 0.0 if model.price is None else float(model.price.moved.mean())
        return cls(answers, edits, last.n_checks, last.n_skipped_checks, estimate, low, high, moved)

    @property
    def in_brief(self) -> str:
        shaped = f"a person's {'answers' if self.answers else 'edits'} shaped the clusters"
        if self.accuracy is None:
            return shaped
        interval = f"95% interval {self.accuracy_low:.0%} to {self.accuracy_high:.0%}"
        rows = "the rows" + " that could be judged" * bool(self.skipped_checks)
        right = f"about {self.accuracy:.0%} of {rows} {'had' if self.moved else 'have'} the right name ({interval})"
        return f"{shaped}, and {right}" + f" before {self.moved:.1%} were moved" * bool(self.moved)

    def __str__(self) -> str:
        edits = f" and made {counted(self.edits, 'edit')} of clusters" * bool(self.edits)
        told = f"A person gave {counted(self.answers, 'answer')}{edits}."
        if self.accuracy is not None:
            told += f" The accuracy is from {counted(self.checks, 'check')} of random rows, which taught nothing."
            return told + f" It leaves out {self.skipped_checks:,} more that they skipped." * bool(self.skipped_checks)
        if self.checks:
            return f"{told} The clusters were cut or split since, so the accuracy that was measured no longer holds."
        return f"{told} No random rows were checked, so the accuracy is unknown."
