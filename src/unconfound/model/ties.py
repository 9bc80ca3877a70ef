"""Which choices the rounding of float32 could have turned."""

import numpy as np

_SHORT_ROW = 32  # shorter rows are slow to reduce, and are worth a copy by column
_ROUNDING = 1e-4  # of a cost's size: about a hundred times the most that a network's float32 is off


def near_a_tie(costs: np.ndarray, size: np.ndarray | float = 1.0) -> np.ndarray:
    """For each row, whether its second lowest cost is close to its lowest, or any is not finite.

    `size` is that of the numbers from which the costs were worked out.
    """
    by_column = np.ascontiguousarray(costs.T) if costs.shape[1] < _SHORT_ROW else costs.T
    largest = np.abs(by_column).max(0)
    with np.errstate(invalid="ignore"):
        reach = by_column.min(0) + _ROUNDING * (size + largest)
    return ((by_column <= reach).sum(0) > 1) | ~np.isfinite(largest)
