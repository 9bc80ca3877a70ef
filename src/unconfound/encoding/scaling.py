"""Whether columns share a unit, and their spreads."""

import re

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from unconfound.data.matrices import Matrix, chunks, column_medians, most_wild

SCALES = ("auto", "columns", "none")
_SHORTEST_SERIES = 10  # of numbered columns; fewer could be the questions on a form
_TOO_WIDE_TO_BE_MIXED = 200  # so many columns come from one instrument or model
_WIDEST_SPREAD_IN_ONE_UNIT = 30  # the largest spread, over the median one
_WIDEST_LEAD = 3  # the largest spread, over the next
_MOSTLY_FALLING = 0.8  # a share of the steps: a sample may swap two close components
_ROUNDING = 1e-13  # of the mean: the spread that float64 leaves in a constant
_FEWEST_TO_TELL_WILD = 30  # rows
_ROWS_FOR_A_MEDIAN = 1_000
_WILD = 20  # the tail of a lognormal column stays well within this


def share_a_unit(columns: list[str], spreads: np.ndarray) -> bool:
    """Pixels, components and embeddings come as a long numbered series, or in hundreds, with no spread far out.

    The names decide first, because a change of unit does not change them.
    """
    stems = {re.sub(r"\d+", "#", name) for name in columns}
    is_series = len(columns) >= _SHORTEST_SERIES and len(stems) == 1
    if not (is_series or len(columns) >= _TOO_WIDE_TO_BE_MIXED) or not spreads.any():
        return False
    ranked = np.sort(spreads[spreads > 0])[::-1]
    if ranked[0] > _WIDEST_SPREAD_IN_ONE_UNIT * np.median(ranked):
        return False
    # Components come in falling order, and the first may tower. Any other column that does is in another unit.
    is_sorted = (np.diff(spreads[:_SHORTEST_SERIES]) <= 0).mean() > _MOSTLY_FALLING
    towers = len(ranked) > 1 and ranked[0] > _WIDEST_LEAD * ranked[1] and not is_sorted
    return not (towers and len(columns) < _TOO_WIDE_TO_BE_MIXED)


def wild_cells(matrix: np.ndarray) -> np.ndarray:
    """Marks the very few cells of a column that lie many times farther from its median than any other does."""
    is_wild = np.zeros(matrix.shape, bool)
    n_spared = most_wild(len(matrix))
    if len(matrix) < _FEWEST_TO_TELL_WILD:
        return is_wild
    for run in chunks(matrix.shape[1], len(matrix)):
        columns = matrix[:, run]
        sample = columns[:: len(columns) // _ROWS_FOR_A_MEDIAN + 1]
        medians = np.nan_to_num(column_medians(sample))
        deviations = np.fmax(np.abs(columns - medians), 0)  # 0 for a gap
        farthest_tame = np.partition(deviations, -n_spared - 1, axis=0)[-n_spared - 1]
        is_wild[:, run] = (deviations > _WILD * farthest_tame) & (farthest_tame > 0)
    return is_wild


def without(matrix: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """With gaps in place of the marked cells, so that they count in no column's scale."""
    return np.where(cells, np.nan, matrix) if cells.any() else matrix


def column_moments(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over its known cells; the deviation of a constant is exactly 0."""
    if sparse.issparse(matrix):
        means, variances = mean_variance_axis(sparse.csr_matrix(matrix, dtype=np.float64), axis=0)
    else:
        runs = list(chunks(*matrix.shape))
        known = np.maximum(sum((~np.isnan(matrix[run])).sum(0) for run in runs), 1)
        means = sum(np.nansum(matrix[run], 0, np.float64) for run in runs) / known
        variances = sum(np.nansum((matrix[run] - means) ** 2, 0) for run in runs) / known
    spreads = np.sqrt(np.nan_to_num(variances))
    means = np.nan_to_num(means)
    return means, np.where(spreads > _ROUNDING * np.abs(means), spreads, 0.0)
