"""The names of the preparations, apart so that --help needs no heavy library."""

from typing import Literal

MatrixKind = Literal[
    "auto",
    "counts",
    "bulk",
    "microbiome",
    "intensities",
    "cytometry",
    "antibodies",
    "signals",
    "pixels",
    "numbers",
    "table",
]
