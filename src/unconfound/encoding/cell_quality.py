"""The usual measures of a cell's quality: its depth, and the share of that from mitochondrial genes."""

import re

import numpy as np

from unconfound.data.dataset import NamedMatrix
from unconfound.encoding.empty_rows import for_every_row

DEPTH = "depth"
MITOCHONDRIAL_SHARE = "mitochondrial_share"
# MT-CO1, mt-Co1 or mt:CoI; or Ensembl's id of a human's or a mouse's 13 proteins and two ribosomal RNAs.
_MITOCHONDRIAL = re.compile(
    r"(.*_)?(mt[-:]"  # a genome's name may come first
    r"|ensg00000(198(695|712|727|763|786|804|840|886|888|899|938)|212907|228253|210082|211459)"
    r"|ensmusg000000(643(37|39|41|45|51|54|56|57|58|60|63|67|68|70)|65947))",
    re.IGNORECASE,
)


def depths(counts: NamedMatrix) -> np.ndarray:
    """Sum each row's counts. A row that lacks the view has none."""
    return for_every_row(counts.matrix.sum(1, dtype=np.float64), counts.present, absent=0.0)


def cell_quality(counts: NamedMatrix) -> dict[str, np.ndarray]:
    """Give each cell's depth and, if any gene is named as mitochondrial, their share of it."""
    depth = depths(counts)
    namings = [counts.columns or [], *(counts.other_names or [])]
    genes = sorted({gene for names in namings for gene, name in enumerate(names) if _MITOCHONDRIAL.match(name)})
    if not genes:
        return {DEPTH: depth}
    mitochondrial = depths(counts.with_columns(np.array(genes)))
    return {DEPTH: depth, MITOCHONDRIAL_SHARE: mitochondrial / np.where(depth > 0, depth, np.nan)}
