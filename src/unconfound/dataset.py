"""The features of some rows, before any encoding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from unconfound.errors import InputError, listing

ONLY_VIEW = "X"
# Compared after trimming and lowering the case. "None" is left out: it is a common name for a control group.
MISSING_SPELLINGS = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", "?")


@dataclass(frozen=True)
class Source:
    """What a model remembers of its file, so that a later file is read the same way."""

    from_file: bool = False
    id_column: str | None = None
    numbered_width: int = 0  # the number of columns, if they had no names
    joined_views: list[str] = field(default_factory=list)  # those that came from files of their own


@dataclass(frozen=True)
class Dataset:
    """Named views of the same rows, each a DataFrame, an array or a CSR matrix."""

    views: dict[str, Any]
    source: Source = field(default_factory=Source)
    listed: int = 0  # the length of the list that the views came in, if they did; they then go by position

    def __post_init__(self) -> None:
        lengths = {name: view.shape[0] for name, view in self.views.items()}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
            raise InputError(
                f"The views differ in their number of rows: {found}. Give each view one row for every sample, "
                "in the same order, and transpose a view that has its samples in columns."
            )
        require_same_index({f"view {name!r}": view for name, view in self.views.items()})

    @classmethod
    def of(cls, X: Any) -> "Dataset":
        """Take whatever an estimator was given: one matrix, or a list or dict of them."""
        if isinstance(X, Dataset):
            return X
        if isinstance(X, list | tuple) and X and all(item is None or _is_table(item) for item in X):
            return replace(cls.of(dict(enumerate(X))), listed=len(X))
        if not isinstance(X, Mapping):
            return cls({ONLY_VIEW: _checked(X, "")})
        X = {name: view for name, view in X.items() if view is not None}
        if not X:
            raise InputError("X holds no views. Give at least one matrix.")
        return cls({str(name): _checked(view, f"View {str(name)!r}: ") for name, view in X.items()})

    @property
    def shape(self) -> tuple[int, int]:
        views = list(self.views.values())
        return views[0].shape[0], sum(view.shape[1] for view in views)

    @property
    def index(self) -> pd.Index | None:
        return next((view.index for view in self.views.values() if isinstance(view, pd.DataFrame)), None)


def require_same_index(named: Mapping[str, Any]) -> None:
    """Refuse to pair pandas objects by position when their indexes say otherwise."""
    indexes = [(name, each.index) for name, each in named.items() if isinstance(each, pd.Series | pd.DataFrame)]
    for (name, index), (other_name, other) in pairwise(indexes):
        if len(index) == len(other) and not index.equals(other):
            raise InputError(
                f"The index of {other_name} ({listing(other, 3)}) differs from that of {name} ({listing(index, 3)}) "
                "in its labels or their order. Align them with .loc[index], or pass .to_numpy() to pair by position."
            )


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], list | tuple)
    return len(getattr(item, "shape", ())) == 2


def _checked(view: Any, prefix: str) -> Any:
    if isinstance(view, pd.DataFrame):
        if view.empty:
            raise InputError(f"{prefix}The table is empty (shape {view.shape}). It needs rows and feature columns.")
        return view
    try:
        matrix = check_array(view, accept_sparse="csr", ensure_all_finite=False, dtype="numeric")
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64)
    except ValueError as error:
        remedy = ". Features must be numbers: leave out the columns of text." if "string" in str(error) else ""
        raise InputError(f"{prefix}{error}{remedy}") from error
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
