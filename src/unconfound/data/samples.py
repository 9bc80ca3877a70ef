"""The sample, such as a donor, that each row came from. Samples are the replicates of a study, and rows are not."""

from typing import Any

import numpy as np

from unconfound.data.dataset import Dataset, one_per_row
from unconfound.data.groups import group_codes


def read_names(values: Any, role: str, dataset: Dataset) -> np.ndarray:
    """Read one name for each row, with None where it is unknown. `role` is the argument, for messages."""
    codes, names = group_codes(one_per_row(values, role, dataset))
    return np.array([*names, None], object)[codes]


def read_samples(values: Any, dataset: Dataset) -> np.ndarray | None:
    return None if values is None else read_names(values, "sample", dataset)


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether each group of `inner` lies within one group of `outer`. Both are codes, in which -1 is unknown."""
    known = (inner >= 0) & (outer >= 0)
    homes = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    homes[inner[known]] = outer[known]
    return bool((homes[inner[known]] == outer[known]).all())
