"""Encoded views as one small dense matrix, for what needs only the distances between rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, side_by_side, some_rows, typical_size
from unconfound.encoding.gaps import Filler
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments

_SAMPLE_SIZE = 10_000  # enough to settle the leading components


@dataclass(frozen=True)
class JointPCA:
    """The leading components of the views side by side, with gaps filled by means, at a mean square of 1."""

    filler: Filler
    projection: Projection

    @classmethod
    def fit(
        cls,
        views: list[Matrix],
        rng: np.random.Generator,
        *,
        even: bool = False,
        factors: np.ndarray | None = None,
        components: int = 50,
    ) -> "JointPCA":
        """With `even`, every view gets the same total variance, and is then multiplied by its one of `factors`."""
        rows = some_rows(views[0].shape[0], _SAMPLE_SIZE, rng)
        views = [view[rows] for view in views]
        sizes = np.ones(len(views))
        if even and len(views) > 1:
            sizes = np.array([_total_spread(view) for view in views])
            sizes = sizes if factors is None else sizes / factors
        weights = 1 / np.repeat(sizes, [view.shape[1] for view in views])

        joined = side_by_side(views)
        filler = Filler.by_means(joined)
        joined = filler(joined)
        joined = joined @ sparse.diags_array(weights) if np.ptp(weights) else joined * weights[0]
        principal = Projection.principal(joined, components, rng)
        # The weights are folded into the projection, so that it takes the views as they are.
        axes = weights[:, None] * principal.axes / typical_size(principal(joined))
        return cls(filler, Projection(principal.centre / weights, axes))

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        return self.projection(self.filler(side_by_side(views)))


def _total_spread(view: Matrix) -> float:
    """The root of the total variance, or 1 if nothing varies."""
    _, spreads = column_moments(view)
    return float(np.linalg.norm(spreads)) or 1.0
