"""The features of some rows, before any encoding."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from unconfound.data.vectors import with_vectors_spread
from unconfound.errors import InputError, listing
from unconfound.system.library_warnings import ignoring

ONLY_VIEW = "X"
UNNAMED_TEXT = "text"  # the column that a bare list of texts becomes
# Compared after trimming and lowering the case. "None" is left out: it is a common name for a control group.
MISSING_SPELLINGS = ("", "na", "nan", "n/a", "#n/a", "<na>", "null", "?")
IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
FOLDER = "folder"  # the key, in a frame's attrs, of the folder from which its relative paths count
MOST_CHANNELS = 4  # of an image; a longer axis is one of its sides
MOST_COLUMNS = 100_000  # of a table; a matrix may have any number


@dataclass(frozen=True)
class NamedMatrix:
    """A dense or sparse matrix with names. If `present` is given, the matrix holds only the rows that it marks."""

    matrix: Any
    columns: list[str] | None = None
    index: pd.Index | None = None
    present: np.ndarray | None = None
    other_names: list[list[str]] | None = None  # each list names all the columns, with "" where it has no name
    feature_types: Mapping[str, str] | None = None  # by the column's name, such as "Antibody Capture"

    @classmethod
    def of(cls, view: Any) -> "NamedMatrix":
        return view if isinstance(view, NamedMatrix) else cls(view)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape if self.present is None else (len(self.present), *self.matrix.shape[1:])

    def flattened(self) -> Any:
        """The matrix with each row, such as an image, as one vector."""
        return self.matrix if self.matrix.ndim == 2 else self.matrix.reshape(self.matrix.shape[0], -1)

    def with_columns(self, positions: np.ndarray) -> "NamedMatrix":
        """Only those, under all their names."""
        columns = self.columns and [self.columns[position] for position in positions]
        other_names = self.other_names and [[names[position] for position in positions] for names in self.other_names]
        return replace(self, matrix=self.matrix[:, positions], columns=columns, other_names=other_names)


@dataclass(frozen=True)
class Source:
    """What a model remembers of its file, so that a later file is read the same way."""

    from_file: bool = False
    id_column: str | None = None
    layer: str | None = None
    obsm: str | None = None
    numbered_width: int = 0  # the number of columns, if they had no names
    joined_views: list[str] = field(default_factory=list)  # those that came from files of their own


@dataclass(frozen=True)
class Dataset:
    """Named views of the same rows, each a DataFrame, an array, a CSR matrix or a NamedMatrix."""

    views: dict[str, Any]
    source: Source = field(default_factory=Source)
    listed: int = 0  # the length of the list that the views came in, if they did; they then go by position
    notes: pd.DataFrame | None = None  # columns beside the features, whose texts may describe the rows

    def __post_init__(self) -> None:
        lengths = {name: view.shape[0] for name, view in self.views.items()}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
            raise InputError(
                f"The views differ in their number of rows: {found}. Give each view one row for every sample, "
                "in the same order, and transpose a view that has its samples in columns."
            )
        require_same_index(self.views_in_words)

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

    @classmethod
    def joined(cls, chunks: Sequence["Dataset"]) -> "Dataset":
        """Their rows, one after the other."""
        first = chunks[0]
        views = {name: stacked_views([chunk.views[name] for chunk in chunks]) for name in first.views}
        notes = None if first.notes is None else stacked_tables([chunk.notes for chunk in chunks])
        return replace(first, views=views, notes=notes)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        views = {name: _taken(view, rows) for name, view in self.views.items()}
        return replace(self, views=views, notes=None if self.notes is None else self.notes.iloc[rows])

    @property
    def shape(self) -> tuple[int, int]:
        views = list(self.views.values())
        n_features = sum(math.prod(view.shape[1:]) for view in views)
        return views[0].shape[0], n_features

    @property
    def views_in_words(self) -> dict[str, Any]:
        """The views, by what a message calls them."""
        return {f"view {name!r}": view for name, view in self.views.items()}

    @property
    def index(self) -> pd.Index | None:
        """The names of the rows, from the first view that has any."""
        indexes = map(_index, self.views.values())
        return next((index for index in indexes if index is not None), None)


def require_same_index(named: Mapping[str, Any]) -> None:
    """Refuse to pair pandas objects by position when their indexes say otherwise."""
    indexes = [(name, index) for name, each in named.items() if (index := _index(each)) is not None]
    for (name, index), (other_name, other) in pairwise(indexes):
        if len(index) == len(other) and not index.equals(other):
            raise InputError(
                f"The index of {other_name} ({listing(other, 3)}) differs from that of {name} ({listing(index, 3)}) "
                "in its labels or their order. Align them with .loc[index], or pass .to_numpy() to pair by position."
            )


def stacked_tables(tables: Sequence[Any], **options: Any) -> Any:
    """pandas 2 warns that it will infer other types for a column that is empty in some. Either type will do."""
    with ignoring(category=FutureWarning):
        return pd.concat(tables, **options)


def _taken(view: Any, rows: np.ndarray) -> Any:
    if isinstance(view, NamedMatrix):
        index = None if view.index is None else view.index[rows]
        if view.present is None:
            return replace(view, matrix=view.matrix[rows], index=index)
        stored = (view.present.cumsum() - 1)[rows][view.present[rows]]
        return replace(view, matrix=view.matrix[stored], index=index, present=view.present[rows])
    return view.iloc[rows] if isinstance(view, pd.DataFrame) else view[rows]


def stacked_views(views: list[Any]) -> Any:
    """Put the rows of views with the same columns one after the other."""
    first = views[0]
    if isinstance(first, NamedMatrix):
        index = None if first.index is None else first.index.append([view.index for view in views[1:]])
        present = np.concatenate(
            [np.ones(view.shape[0], bool) if view.present is None else view.present for view in views]
        )
        matrix = stacked_views([view.matrix for view in views])
        return replace(first, matrix=matrix, index=index, present=None if present.all() else present)
    if isinstance(first, pd.DataFrame):
        return stacked_tables(views)
    if not any(map(sparse.issparse, views)):
        return np.concatenate(views)
    joined = sparse.vstack([sparse.csr_array(view) for view in views], format="csr")
    joined.sort_indices()  # choosing columns leaves them in the file's order
    return joined


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and isinstance(item[0], list | tuple)
    return len(getattr(item, "shape", ())) >= 2


def _index(item: Any) -> pd.Index | None:
    return item.index if isinstance(item, pd.Series | pd.DataFrame | NamedMatrix) else None


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table or column in pandas, and anything else as it is."""
    library = type(data).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow"):
        return data
    if hasattr(data, "collect"):  # a lazy frame
        data = data.collect()
    return data.to_pandas()


def as_column(values: Any, name: str) -> Any:
    """Take a vector of any library, or a table's only column. Refuse one with a list or the like in a cell."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame):
        values = values.squeeze("columns")
    holds_objects = isinstance(values, pd.Series | np.ndarray) and values.ndim == 1 and values.dtype == object
    if holds_objects or isinstance(values, list | tuple):
        for row, value in enumerate(values):
            if pd.api.types.is_list_like(value):
                raise InputError(
                    f"{name} needs one value for each row, but row {row} (counting from 0) holds {str(value)[:60]}."
                )
    return values


def one_per_row(values: Any, name: str, dataset: Dataset, hint: str = "") -> Any:
    """Take a column that must have the dataset's rows, in their order."""
    values = as_column(values, name)
    n_rows, shape = dataset.shape[0], np.asarray(values).shape
    if shape != (n_rows,):
        raise InputError(f"{name} needs one value for each of the {n_rows:,} rows{hint}; it has the shape {shape}.")
    require_same_index({name: values, **dataset.views_in_words})
    return values


def repeats(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def distinct_names(names: Collection[str], joint: str = "-") -> list[str]:
    """Number the repeats of a name from 1, passing over any name that is already taken, as anndata does."""
    taken = set(names)
    last_number: dict[str, int] = {}
    distinct = []
    for name in names:
        number = last_number.get(name, -1) + 1
        while number and f"{name}{joint}{number}" in taken:
            number += 1
        last_number[name] = number
        distinct.append(f"{name}{joint}{number}" if number else name)
    return distinct


def require_few_columns(count: int, where: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{where} has {count:,} columns, and a table may have {MOST_COLUMNS:,}. Rows are samples: transpose it "
            "if they are its columns, or give it as a matrix."
        )


class _CellTypeError(InputError, TypeError):
    """scikit-learn's contract asks for a TypeError when a cell is neither a number nor text."""


def require_numeric_columns(frame: pd.DataFrame, prefix: str) -> None:
    """For a table that stands in for a matrix. Gaps pass, and so does text that spells numbers."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "biuf":
            continue
        for cell in frame.iloc[:, position].dropna():
            try:
                float(cell)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"{prefix}Column {str(frame.columns[position])!r} holds {str(cell)[:60]!r}, which is not a "
                    "number. Drop the column, or convert it to numbers."
                ) from error


def checked_matrix(data: Any, prefix: str = "") -> Any:
    if isinstance(data, pd.DataFrame):
        require_numeric_columns(data, prefix)
    try:
        matrix = check_array(data, accept_sparse="csr", ensure_all_finite=False, dtype="numeric", allow_nd=True)
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64)
    except ValueError as error:
        remedy = ""
        if "string" in str(error):
            remedy = ". An array must hold numbers: give text and categories in a DataFrame."
        raise InputError(f"{prefix}{error}{remedy}") from error
    except TypeError as error:
        raise _CellTypeError(
            f"{prefix}{error}. An array must hold numbers: give dates and other values in a DataFrame."
        ) from error
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix


def _checked(view: Any, prefix: str) -> Any:
    view = as_pandas(view)
    if isinstance(view, list) and view and all(isinstance(item, str) for item in view):
        view = pd.Series(view)
    if isinstance(view, pd.Series) and view.dtype.kind == "O":
        view = view.to_frame(UNNAMED_TEXT if view.name is None else view.name)
    if isinstance(view, pd.DataFrame):
        if view.empty:
            raise InputError(f"{prefix}The table is empty (shape {view.shape}). It needs rows and feature columns.")
        require_few_columns(view.shape[1], f"{prefix}The table")
        return with_vectors_spread(view)
    return view if isinstance(view, NamedMatrix) else checked_matrix(view, prefix)
