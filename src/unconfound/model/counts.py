"""The numbers of clusters that may be asked for."""

import math
import re
from numbers import Integral, Real
from typing import TypeGuard

from unconfound.errors import InputError

MOST_CLUSTERS = 1_000
MOST_TO_CHOOSE = 100
MOST_WHEN_CHOSEN = 300
_USUAL = range(2, MOST_WHEN_CHOSEN + 1)


def is_whole_number(value: object, least: int, most: float = math.inf) -> TypeGuard[int]:
    """Whether it is a whole number in this range. True and False are not, though Python takes them for 1 and 0."""
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def counts_allowed(setting: object) -> int | range:
    """A number of clusters as it is, or the range that "auto", "2-12" or a range stands for."""
    if is_whole_number(setting, 1, MOST_CLUSTERS):
        return int(setting)
    if isinstance(setting, str) and setting.strip().lower() == "auto":
        return _USUAL
    counts = setting
    if isinstance(setting, str) and (ends := re.fullmatch(r"\s*(\d{1,9})\s*(?:-|–|\.\.|:)\s*(\d{1,9})\s*", setting)):
        counts = range(int(ends[1]), int(ends[2]) + 1)
    if isinstance(counts, range) and counts.step == 1 and 2 <= counts.start < counts.stop <= MOST_TO_CHOOSE + 1:
        return counts
    raise InputError(
        f"The number of clusters must be from 1 to {MOST_CLUSTERS:,}, or 'auto', or a range such as '2-12' within "
        f"2-{MOST_TO_CHOOSE}; not {setting!r}."
    )


def least_size(setting: object, n_rows: int, total_weight: float | None = None) -> int:
    """From `min_size`, a number of rows or a share of them. Under weights, it is a weight or a share of all."""
    if setting is None:
        return 1
    if not isinstance(setting, Real) or isinstance(setting, bool) or not 0 < float(setting) < math.inf:
        raise InputError(f"min_size (--min-size) must be a number of rows, or a share under 1, not {setting!r}.")
    size = float(setting)
    if total_weight is not None and size >= 1:
        if size >= total_weight:
            raise InputError(
                f"min_size (--min-size) is {size:g}, and all the weights sum to {total_weight:g}. Lower it."
            )
        size /= total_weight
    return max(1, math.ceil(size * n_rows - 1e-9 if size < 1 else size))


def require_room(n_clusters: int, least: int, n_rows: int) -> None:
    if least > 1 and n_clusters * least > n_rows:
        raise InputError(
            f"{n_clusters:,} clusters of at least {least:,} rows need {n_clusters * least:,}, and there are "
            f"{n_rows:,}. Lower min_size (--min-size) to {n_rows // n_clusters:,}, or ask for fewer clusters."
        )
