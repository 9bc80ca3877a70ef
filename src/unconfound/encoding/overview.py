"""Encoded views as one small dense matrix, for what needs only the distances between rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, side_by_side, some_rows, typical_size
from unconfound.encoding.gaps import Filler
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments

_SAMPLE = 10_000


@dataclass(frozen=True)
class Overview:
    """The leading components of the views side by side, with gaps filled by means, at a mean square of 1."""

    filler: Filler
    projection: Projection

    @classmethod
    def fit(
        cls, views: list[Matrix], rng: np.random.Generator, *, even: bool = False, components: int = 50
    ) -> "Overview":
        """With `even`, every view gets the same total variance."""
        rows = some_rows(views[0].shape[0], _SAMPLE, rng)
        views = [view[rows] for view in views]
        sizes = [np.linalg.norm(column_moments(view)[1]) or 1.0 if even and len(views) > 1 else 1.0 for view in views]
        weights, joined = 1 / np.repeat(np.array(sizes), [view.shape[1] for view in views]), side_by_side(views)
        filler = Filler.by_means(joined)
        joined = filler(joined) @ sparse.diags_array(weights) if np.ptp(weights) else filler(joined) * weights[0]
        principal = Projection.principal(joined, components, rng)
        axes = weights[:, None] * principal.axes / typical_size(principal(joined))
        return cls(filler, Projection(principal.centre / weights, axes))

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        return self.projection(self.filler(side_by_side(views)))
