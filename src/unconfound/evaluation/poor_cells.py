"""Clusters of cells that stand out by their quality: few counts, or many from mitochondria."""

from collections.abc import Mapping

import numpy as np

from unconfound.encoding.cell_quality import DEPTH, MITOCHONDRIAL_SHARE
from unconfound.model.fitted import OUTLIER

_SHALLOW = 0.25  # of the other cells' median depth; healthy types often differ by a factor of two or three
_DYING = 0.15  # of a cell's counts; the usual filters lie between a tenth and a fifth
_ABOVE_THE_REST = 2  # times their mitochondrial share, since in tissues such as muscle it is high in every cell


def poor_clusters(labels: np.ndarray, quality: Mapping[str, np.ndarray]) -> list[str]:
    """Describe each cluster whose median cell is far shallower, or far more mitochondrial, than that of the rest."""
    found = []
    for cluster in np.setdiff1d(labels, OUTLIER):
        members = labels == cluster
        others = ~members & (labels != OUTLIER)
        if DEPTH not in quality or not others.any():
            break
        depth, usual_depth = (np.median(quality[DEPTH][rows]) for rows in (members, others))
        if depth < _SHALLOW * usual_depth and members.sum() <= others.sum():  # the depth of most cells is the usual one
            found.append(f"cluster {cluster} has {depth:,.0f} counts a cell, against {usual_depth:,.0f} elsewhere")
        if MITOCHONDRIAL_SHARE in quality:
            share, usual = (np.median(np.nan_to_num(quality[MITOCHONDRIAL_SHARE][rows])) for rows in (members, others))
            if share > max(_DYING, _ABOVE_THE_REST * usual):
                found.append(f"cluster {cluster} is {share:.0%} mitochondrial, against {usual:.0%} elsewhere")
    return found
