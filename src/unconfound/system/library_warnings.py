"""Silencing a library's warnings, from any number of threads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from unconfound.system.shared import SharedSetting

filters_restored = SharedSetting(warnings.catch_warnings).held  # Python has one list of filters for the whole process


@contextmanager
def ignoring(**which: Any) -> Iterator[None]:
    """Ignore the warnings that these arguments of `warnings.filterwarnings` match. Other threads ignore them too."""
    with filters_restored():
        warnings.filterwarnings("ignore", **which)
        yield
