"""NumPy's .npy and .npz files as tables. Pickled content is never loaded."""

import math
import re
import zlib
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import MOST_COLUMNS, ONLY_VIEW, checked_matrix, repeats
from unconfound.data.vectors import numbered_names
from unconfound.errors import InputError, listing
from unconfound.findings import notice
from unconfound.io.table import BYTES_PER_VALUE, ReadOptions, Roles, Slice, Table, row_ranges
from unconfound.system.extras import require


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    if path.is_dir():  # a Zarr array
        return _read_rows(path, slice(None))
    arrays = _loaded(path)
    if {"format", "shape", "data"} <= set(arrays):
        return _sparse_table(path)
    return _table(arrays, path)


def _sparse_table(path: Path) -> Table:
    """What `scipy.sparse.save_npz` wrote."""
    try:
        matrix = sparse.load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()  # indices out of range would crash whatever used them
    except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError) as error:
        raise InputError(f"{path} cannot be read as a sparse matrix ({error}). Save it again with SciPy.") from error
    return Table(pd.DataFrame(index=range(matrix.shape[0])), views={ONLY_VIEW: checked_matrix(matrix)})


def _read_rows(path: Path, rows: slice) -> Table:
    """Some rows of a .npy file or a Zarr array."""
    array = np.array(_lazy_array(path)[rows])
    return _table({"X": _native(array)}, path)


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    shape = _lazy_array(path).shape or (0,)  # a scalar has no rows
    ranges = row_ranges(shape[0], math.prod(shape), values_per_slice)
    return [Slice.of_rows(path, rows, partial(_read_rows, path, rows)) for rows in ranges]


def size(path: Path, reading: ReadOptions) -> int:
    return BYTES_PER_VALUE * math.prod(_lazy_array(path).shape)


def _lazy_array(path: Path) -> Any:
    """A .npy file or a Zarr array, of which nothing is read yet."""
    if path.is_dir():
        zarr = require("zarr", "anndata", "Reading Zarr")
        open_array = partial(zarr.open_array, mode="r")
    else:
        open_array = partial(np.load, mmap_mode="r", allow_pickle=False)
    try:
        return open_array(path)
    except (ValueError, EOFError, OSError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = str(error)
    if re.search("pickle|Python objects", cause):  # NumPy's message advises allowing pickles
        cause = "it holds pickled objects, or is no NumPy file"
    return InputError(f"{path} cannot be read: {cause}. Save arrays of numbers or text with numpy.")


def _table(arrays: dict[str, np.ndarray], path: Path) -> Table:
    if len(arrays) == 1:
        (only,) = arrays.values()
        if only.dtype.names and only.ndim == 1:  # a structured array names its own columns
            return Table(pd.DataFrame({name: list(only[name]) for name in only.dtype.names}))
    arrays = {name: array for name, array in arrays.items() if array.ndim and array.size}
    if not arrays:
        raise InputError(f"{path} holds no rows.")
    largest = max(arrays.values(), key=lambda array: (array.ndim > 1, array.size))  # any matrix before a vector
    n_rows = len(largest)
    if others := [name for name, array in arrays.items() if len(array) != n_rows]:
        notice(
            f"Set aside {listing(others)} of {path}, for not having the {n_rows:,} rows of its largest array. "
            "Rows are samples: transpose that array if they are its columns."
        )
    arrays = {name: array for name, array in arrays.items() if name not in others}
    if any(array.ndim > 2 or array[0].size > MOST_COLUMNS for array in arrays.values()):
        return _as_views(arrays, n_rows)
    return _as_columns(arrays, n_rows, path)


def _as_views(arrays: dict[str, np.ndarray], n_rows: int) -> Table:
    """Images, signals and very wide matrices stay arrays. Vectors describe their rows."""
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    views = {name: checked_matrix(array) for name, array in arrays.items() if array.ndim > 1}
    if len(views) == 1:
        (only,) = views.values()
        views = {ONLY_VIEW: only}
    frame = pd.DataFrame(vectors, index=range(n_rows))
    return Table(frame, annotations=list(frame), views=views)


def _as_columns(arrays: dict[str, np.ndarray], n_rows: int, path: Path) -> Table:
    """Matrices give the columns 1, 2, … (NAME.1, NAME.2, … when there are several). Vectors describe their rows."""
    arrays = {name: array.reshape(n_rows, -1) for name, array in arrays.items()}
    matrices = {name: array for name, array in arrays.items() if array.shape[1] > 1 or len(arrays) == 1}
    vectors = {name: array[:, 0] for name, array in arrays.items() if name not in matrices}

    frames = []
    for name, matrix in matrices.items():
        names = numbered_names(matrix.shape[1], name if len(matrices) > 1 else None)
        frames.append(pd.DataFrame(matrix, columns=names))
    frame = pd.concat([*frames, pd.DataFrame(vectors)], axis=1)
    if repeated := repeats(frame.columns):
        raise InputError(f"In {path}, {listing(repeated)} names both an array and a column. Rename the array.")
    annotations = list(vectors) if matrices else ()  # with no matrix, the vectors are the features
    return Table(frame, numbered=len(matrices) == 1, annotations=annotations)


def _loaded(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            arrays = {"X": content} if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise _unreadable(path, error) from error
    return {name: _native(array) for name, array in arrays.items() if isinstance(array, np.ndarray)}


def _native(array: np.ndarray) -> np.ndarray:
    """In a type that pandas can index and count."""
    if array.dtype.kind == "S":
        return np.strings.decode(array, errors="replace")
    is_half = array.dtype.kind == "f" and array.dtype.itemsize == 2
    return array.astype(np.float32 if is_half else array.dtype.newbyteorder("="), copy=False)
