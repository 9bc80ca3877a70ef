"""How unusual a row is, measured on its encoded features and set against rows that the measure was not fitted on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from unconfound.data.matrices import Matrix, chunks, some_rows, unit_rows
from unconfound.errors import NoveltyWarning, listing
from unconfound.findings import warn
from unconfound.model.patches import InputSpace, Patches, narrowed
from unconfound.system.threads import each_at_once

NOVEL = 0.99  # so 1% of ordinary rows are false alarms
_LEAST_ANGLE = 0.15  # so that a row far out along a usual direction is still unusual
_SPARE_GAPS = 0.5  # of a row's cells; some more gaps than usual, or one absent view, are no novelty
_LEAST_SHARE = 0.04  # of novel rows that is worth a warning…
_ALPHA = 1e-4  # …if it is this unlikely by chance
_FAR_BEYOND = 3.0  # times the most unusual ordinary row: one such row is worth a warning by itself
_ROWS_TO_BLAME = 500
_COLUMNS_TO_BLAME = 3
_LEAST_BLAME = 0.25  # of the worst column's, so that innocent columns are not named beside it


@dataclass(frozen=True)
class NoveltyScorer:
    """A score of coordinates in an `InputSpace`, and the scores of ordinary rows."""

    patches: Patches
    ordinary: np.ndarray  # sorted

    def scores(self, coordinates: np.ndarray) -> np.ndarray:
        """The distance to the nearest patch, times the root of the least angle to one.

        A new class often lies between the known ones, at no great distance but in a direction of its own.
        """
        coordinates = narrowed(coordinates, self.patches.centres.shape[1] - 1)
        directions = unit_rows(self.patches.centres @ self.patches.whitening)
        cosines = [
            (unit_rows(coordinates[run] @ self.patches.whitening) @ directions.T).max(1)
            for run in chunks(len(coordinates), len(directions))
        ]
        squared_angles = (2 - 2 * np.concatenate(cosines)).clip(min=0) + _LEAST_ANGLE**2
        return self.patches.distances(coordinates) * squared_angles**0.25

    def rank(self, scores: np.ndarray) -> np.ndarray:
        """The share of ordinary rows that score less. A tie, up to rounding, is not less."""
        scores = scores * (1 - 1e-6) - 1e-6
        # Rows beyond every ordinary one keep their order, within the last step.
        beyond = (1 - self.ordinary[-1] / scores.clip(min=1e-12)).clip(0, 1) * (scores > self.ordinary[-1])
        return (np.searchsorted(self.ordinary, scores) + beyond) / (len(self.ordinary) + 1)

    def are_many(self, n_novel: int, n_rows: int) -> bool:
        """Whether more rows are novel than false alarms would account for."""
        chance = min(1 - NOVEL + 1 / len(self.ordinary), 1)
        return bool(n_novel > _LEAST_SHARE * n_rows and bdtrc(n_novel - 1, n_rows, chance) < _ALPHA)


@dataclass(frozen=True)
class Novelty:
    space: InputSpace
    scorer: NoveltyScorer
    spreads: np.ndarray  # of the encoded columns, about the patches
    gap_shares: np.ndarray  # sorted: the share of each ordinary row's cells that is missing

    def __call__(self, views: list[Matrix], gap_shares: np.ndarray) -> np.ndarray:
        def scores(run: slice) -> np.ndarray:
            return self.scorer.scores(self.space([view[run] for view in views]))

        runs = chunks(len(gap_shares), len(self.spreads))
        return self.with_gaps(self.scorer.rank(np.concatenate(each_at_once(scores, runs))), gap_shares)

    def with_gaps(self, novelty: np.ndarray, gap_shares: np.ndarray) -> np.ndarray:
        """A row that is mostly guessed at is unusual, however ordinary the guesses make it look."""
        return np.maximum(novelty, np.searchsorted(self.gap_shares, gap_shares - _SPARE_GAPS) / len(self.gap_shares))

    def blame(self, views: list[Matrix]) -> np.ndarray:
        """For each encoded column, how far these rows lie from the patches nearest to them, in its usual spreads."""
        rows = some_rows(
            views[0].shape[0], min(_ROWS_TO_BLAME, 1 + 10**6 // len(self.spreads)), np.random.default_rng(0)
        )
        return self.space.spreads_about(self.scorer.patches, [view[rows] for view in views]) / self.spreads

    def warn_if_many(self, novelty: np.ndarray, views: list[Matrix], gap_shares: np.ndarray, names: list[str]) -> None:
        novel = np.flatnonzero(novelty > NOVEL)
        if not len(novel):
            return
        is_empty = self.with_gaps(np.zeros(len(novel)), gap_shares[novel]) > NOVEL
        views = [view[novel] for view in views]
        is_far = self.scorer.scores(self.space(views)) > _FAR_BEYOND * self.scorer.ordinary[-1]
        if not (self.scorer.are_many(len(novel), len(novelty)) or is_far.any()):
            return
        cause = "Most of them lack many more cells than the training rows did."
        if is_empty.mean() <= 0.5:
            blame = self.blame(views)[: len(names)]
            worst = np.argsort(-blame)[:_COLUMNS_TO_BLAME]
            worst = worst[blame[worst] >= _LEAST_BLAME * blame.max()]
            cause = f"They differ most in {listing([names[column] for column in worst])}."
        warn(
            f"{len(novel):,} of these {len(novelty):,} rows lie far from everything the model was fitted on (novelty "
            f"over {NOVEL}), so their labels are guesses. {cause} Check their units. If they are from a new group, "
            "`map` (predict --adapt) takes out its effect.",
            NoveltyWarning,
        )
