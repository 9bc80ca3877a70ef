"""Rows in the user's own terms, where no model has encoded them."""

from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import some_rows
from unconfound.encoding.readable import Readable
from unconfound.encoding.tables import read_columns
from unconfound.encoding.view import Choices, ViewEncoding, ready_to_encode, with_text_names

_ROWS_TO_JUDGE_A_MATRIX = 600  # only its kind is needed, and not its components


def readable_of(dataset: Dataset, confounder: Confounder, choices: Choices) -> Readable:
    """Read rows with no pretrained encoder, since text is described by its words."""
    readable = Readable()
    views = fitted_views(dataset, confounder, choices, readable)
    for view, data in views:
        readable.add_view(view, data, is_only=len(views) == 1)
    return readable


def fitted_views(
    dataset: Dataset, confounder: Confounder, choices: Choices, readable: Readable
) -> list[tuple[ViewEncoding, Any]]:
    """Find each view's kind, and pair it with its data. Texts are left out, and go to `readable`."""
    found = []
    for name, data in ready_to_encode(dataset, choices)[0].views.items():
        if isinstance(data, pd.DataFrame):
            data = _without_media(with_text_names(data), choices, readable)
            rows = np.arange(len(data))
        else:
            rows = some_rows(data.shape[0], _ROWS_TO_JUDGE_A_MATRIX, np.random.default_rng(0))
        if data.shape[1]:
            sample = Dataset({name: data})[rows].views[name]
            view, _ = ViewEncoding.fit(name, sample, confounder[rows], choices)
            found.append((view, data))
    return found


def _without_media(frame: pd.DataFrame, choices: Choices, readable: Readable) -> pd.DataFrame:
    """The columns that can be encoded at once. The texts go to `readable`."""
    kinds, _ = read_columns(frame, choices.kinds)
    for name, kind in kinds.items():
        if kind == "text":
            readable.add_text(frame[name])
    return frame[[name for name, kind in kinds.items() if kind in ("number", "date", "category")]]
