"""The numbers of clusters that may be asked for."""

import re
from numbers import Integral

from unconfound.errors import InputError

MOST_CLUSTERS = 1_000
MOST_TO_CHOOSE = 100
_USUAL = range(2, 21)


def counts_allowed(setting: object) -> int | range:
    """A number of clusters as it is, or the range that "auto", "2-12" or a range stands for."""
    if isinstance(setting, Integral) and not isinstance(setting, bool) and 1 <= int(setting) <= MOST_CLUSTERS:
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
