"""From encoded views to what a method computes on: dense, of a bounded width, and of a known size."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix, chunks, dense, side_by_side, some_rows, typical_size
from unconfound.encoding.projection import Projection

_WIDEST_DENSE = 5_000  # columns; wider rows are too large to hold for training
_WIDEST_SPARSE = 200
_COMPONENTS_IF_WIDE = 100
_SAMPLE = 5_000


@dataclass(frozen=True)
class Preprocessor:
    """Rows less `centre`, times `axes` if there are any, over `unit`: their mean square is then about 1."""

    centre: np.ndarray
    axes: np.ndarray | None
    unit: float
    shape: list[int]  # of a row as a network should see it: one number, or that of an image

    @classmethod
    def fit(
        cls, views: list[Matrix], components: int | None, image_shape: list[int] | None, rng: np.random.Generator
    ) -> "Preprocessor":
        """With no `components`, all the features are kept unless they are too many to hold dense."""
        rows = some_rows(views[0].shape[0], _SAMPLE if components is None or image_shape else 2 * _SAMPLE, rng)
        sample = side_by_side([view[rows] for view in views])
        if components is None and sample.shape[1] > (_WIDEST_SPARSE if sparse.issparse(sample) else _WIDEST_DENSE):
            components = _COMPONENTS_IF_WIDE
        if components is not None and not image_shape:
            principal = Projection.principal(sample, components, rng)
            return cls(principal.centre, principal.axes, typical_size(principal(sample)), [principal.axes.shape[1]])
        sample = dense(sample).astype(np.float64)
        # One centre for all pixels, so that a shifted image is still an image.
        centre = np.full(sample.shape[1], np.median(sample)) if image_shape else sample.mean(0)
        return cls(centre, None, typical_size(sample - centre), image_shape or [sample.shape[1]])

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        joined = side_by_side(views)
        centred = dense(joined) - self.centre if self.axes is None else Projection(self.centre, self.axes)(joined)
        return centred / self.unit

    def in_float32(self, views: list[Matrix]) -> np.ndarray:
        runs = chunks(views[0].shape[0], len(self.centre))
        return np.concatenate([self([view[run] for view in views]).astype(np.float32) for run in runs])
