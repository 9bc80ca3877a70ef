"""The choices that a fit made without labels, as they are told to the user."""

from dataclasses import dataclass

from unconfound.errors import FitWarning
from unconfound.findings import Finding, report
from unconfound.model.counts import MOST_TO_CHOOSE

CLEAR = 0.6  # the clarity of single lumps, lines and squares stays below this
DOUBTFUL_AGREEMENT = 0.8  # the mean share of the vote; below it, few benchmark tasks came out well


@dataclass(frozen=True)
class CountChoice:
    """The clarity of the tree at each number of clusters that was open."""

    counts: list[int]
    clarity: list[float]
    chosen: int  # the best supported, which is not always the clearest

    @property
    def chosen_clarity(self) -> float:
        return self.clarity[self.counts.index(self.chosen)]

    @property
    def is_clear(self) -> bool:
        return self.chosen_clarity >= CLEAR

    @property
    def is_doubtful(self) -> bool:
        return len(self.counts) > 1 and not self.is_clear

    def announce(self) -> None:
        report(Finding(str(self), FitWarning if self.is_doubtful else None))

    def __str__(self) -> str:
        if len(self.counts) == 1:
            return f"Took {self.chosen} clusters, the only number that was open."
        span = f"from {self.counts[0]} to {self.counts[-1]}"
        best = f"{self.chosen_clarity:.2f}"
        if not self.is_clear:
            return (
                f"The data has no clear clusters at the best number {span} (clarity {best}, where "
                f"{CLEAR} is clear). Another seed may choose another number, so take these {self.chosen} as one way to "
                "divide the rows, and look at the other levels too."
            )
        is_at_the_top = self.chosen == self.counts[-1] < MOST_TO_CHOOSE
        advice = " It is the top of the range, so try a wider one." if is_at_the_top else ""
        return f"Chose {self.chosen} clusters {span} (clarity {best}).{advice}"


@dataclass(frozen=True)
class Ranking:
    """The leading candidate, and then the others from the best down. `agreement` is their ARI with the leader."""

    names: list[str]
    scores: list[float]
    agreement: list[float]


@dataclass(frozen=True)
class TradeOff:
    """What other strengths would give, by the chosen method on a sample of the rows.

    `kept` is the share of neighbours in the fully corrected rows that are in one cluster, corrected for chance.
    """

    strengths: list[float]
    leakage: list[float]
    kept: list[float]


@dataclass(frozen=True)
class Choice:
    """What Auto tried and chose. With no ranking, it handed several views to Fair-MVC."""

    ranking: Ranking | None = None
    fidelity: float = 1.0  # the share of the chosen labels that the predictor repeats
    trade_off: TradeOff | None = None
    kept_a_factor: bool = False
    agreement: float | None = None  # the mean share of the vote for a row's cluster; None if there was no vote

    def __str__(self) -> str:
        if self.ranking is None:
            return "There are several views, and Fair-MVC suited them best."
        tried = f"Tried {len(self.ranking.names)} ways"
        learned = f"The model repeats {self.fidelity:.1%} of the labels."
        if self.agreement is None:
            return f"{tried}, and chose {self.ranking.names[0]}. {learned}"
        vote = f"A row's cluster got {int(100 * self.agreement)}% of the vote."
        return f"{tried}, and let them vote, led by {self.ranking.names[0]}. {vote} {learned}"
