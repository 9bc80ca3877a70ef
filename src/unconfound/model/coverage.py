"""Where the training rows lie, in enough detail to judge and to map new rows."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.matrices import Matrix
from unconfound.model.novelty import Novelty
from unconfound.model.reference import Reference


@dataclass(frozen=True)
class Coverage:
    novelty: Novelty
    reference: Reference
    of_genes: "Coverage | None" = None  # for counts, the same on their genes, since components cannot show a new marker

    @property
    def has_genes(self) -> bool:
        return self.of_genes is not None

    @property
    def width(self) -> int:
        """The number of encoded features."""
        return len(self.novelty.space.means)

    def typical_rows(self) -> np.ndarray:
        """Encoded means from all over the training data."""
        space = self.novelty.space
        centres = self.novelty.scorer.patches.centres[:, :-1]
        return space.means + centres @ space.axes[:, : centres.shape[1]].T / space.weights

    def judge(self, views: list[Matrix], gap_shares: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """Give the rows' novelty as a column, and warn if many are novel. `names` are those of the features."""
        novelty = self.novelty(views, gap_shares)
        self.novelty.warn_if_many(novelty, views, gap_shares, names)
        return {"novelty": novelty}
