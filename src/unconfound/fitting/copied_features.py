"""Features that are the confounder by another name."""

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, chunks, dense, side_by_side, some_rows
from unconfound.encoding.views import Encoding
from unconfound.errors import DataWarning, listing
from unconfound.findings import warn

_SAMPLE = 2_000


def warn_of_copies(views: list[Matrix], encoding: Encoding, confounder: Confounder, rng: np.random.Generator) -> None:
    """Name the features that a confounder determines entirely."""
    rows = some_rows(len(confounder.codes), _SAMPLE, rng)
    joined = side_by_side([view[rows] for view in views])
    names = [name for view in encoding.views for name in view.names]
    for variable, codes in zip(confounder.variables, confounder.codes[rows].T, strict=True):
        known = np.flatnonzero(~np.isnan(codes))
        if len(known) < 2 * variable.width + 2:
            continue
        order = known[np.argsort(codes[known])]
        codes, copies = codes[order], []
        for run in chunks(joined.shape[1], len(order)):
            values = dense(joined[:, run][order]).astype(np.float64)
            values -= values.mean(0)
            if variable.groups is None:
                centred = codes - codes.mean()
                left = values - np.outer(centred, centred @ values) / (centred @ centred or 1)
                is_copy = (left**2).sum(0) < 1e-6 * (values**2).sum(0)
            else:
                changes = np.diff(values, axis=0) != 0
                is_copy = changes.any(0) & ~changes[np.diff(codes) == 0].any(0)
            copies += [names[run.start + column] for column in np.flatnonzero(is_copy & (np.ptp(values, axis=0) > 0))]
        if copies:
            warn(
                f"These features are copies of {variable.name!r}: {listing(copies)}. Leave them out (--drop).",
                DataWarning,
            )
