"""A made-up table with a batch effect that is stronger than its structure."""

import numpy as np
import pandas as pd

KINDS = ("neuron", "glia", "immune", "vessel")
BATCHES = ("March", "June", "October")


def cells(n_rows: int = 1_500, n_markers: int = 24, seed: int = 0) -> pd.DataFrame:
    """Four kinds of cell, measured in three batches that each shift and stretch every marker."""
    rng = np.random.default_rng(seed)
    kind, batch = rng.integers(len(KINDS), size=n_rows), rng.integers(len(BATCHES), size=n_rows)
    markers = rng.normal(size=(len(KINDS), n_markers))[kind] + rng.normal(size=(n_rows, n_markers))
    markers *= rng.lognormal(0, 0.2, (len(BATCHES), n_markers))[batch]
    markers += rng.normal(10, 3, (len(BATCHES), n_markers))[batch]
    table = pd.DataFrame(markers.round(3), columns=[f"marker_{number + 1}" for number in range(n_markers)])
    names = [f"cell_{number + 1}" for number in range(n_rows)]
    return pd.DataFrame({"cell": names, "batch": np.take(BATCHES, batch), "kind": np.take(KINDS, kind)}).join(table)
