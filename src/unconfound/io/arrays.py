"""NumPy's .npy and .npz files as tables. Pickled content is never loaded."""

import re
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from unconfound.data.dataset import MOST_COLUMNS, ONLY_VIEW, checked_matrix, repeats
from unconfound.errors import InputError, listing, notice
from unconfound.io.table import Table
from unconfound.system.extras import require


def read_arrays(path: Path) -> Table:
    return _table(_loaded(path), path)


def lazy_array(path: Path) -> Any:
    """A .npy file or a Zarr array, of which nothing is read yet."""
    opener = require("zarr", "anndata", "Reading Zarr").open_array if path.is_dir() else None
    try:
        return np.load(path, "r", allow_pickle=False) if opener is None else opener(path, mode="r")
    except (ValueError, EOFError, OSError) as error:
        raise _unreadable(path, error) from error


def read_rows(path: Path, rows: slice) -> Table:
    return _table({"X": _native(np.array(lazy_array(path)[rows]))}, path)


def _unreadable(path: Path, error: Exception) -> InputError:
    cause = "it holds pickled objects, or is no NumPy file" if re.search("pickle|Python objects", str(error)) else error
    return InputError(f"{path} cannot be read: {cause}. Save arrays of numbers or text with numpy.")


def _table(arrays: dict[str, np.ndarray], path: Path) -> Table:
    """Matrices give the columns 1, 2, … (NAME.1, NAME.2, … when there are several). Vectors describe their rows."""
    if len(arrays) == 1 and (records := next(iter(arrays.values()))).dtype.names and records.ndim == 1:
        return Table(pd.DataFrame({name: list(records[name]) for name in records.dtype.names}))
    arrays = {name: array for name, array in arrays.items() if array.ndim and array.size}
    if not arrays:
        raise InputError(f"{path} holds no rows.")
    n_rows = len(max(arrays.values(), key=lambda array: (array.ndim > 1, array.size)))
    if others := [name for name, array in arrays.items() if len(array) != n_rows]:
        notice(
            f"Set aside {listing(others)} of {path}, for not having the {n_rows:,} rows of its largest array. "
            "Rows are samples: transpose that array if they are its columns."
        )
    arrays = {name: array for name, array in arrays.items() if name not in others}
    if any(array.ndim > 2 or array[0].size > MOST_COLUMNS for array in arrays.values()):
        frame = pd.DataFrame({name: array for name, array in arrays.items() if array.ndim == 1}, range(n_rows))
        views = {name: checked_matrix(array) for name, array in arrays.items() if array.ndim > 1}
        return Table(
            frame, annotations=list(frame), views={ONLY_VIEW: views.popitem()[1]} if len(views) == 1 else views
        )
    arrays = {name: array.reshape(n_rows, -1) for name, array in arrays.items()}
    matrices = {name: array for name, array in arrays.items() if array.shape[1] > 1 or len(arrays) == 1}
    vectors = {name: array[:, 0] for name, array in arrays.items() if name not in matrices}

    frames = []
    for name, matrix in matrices.items():
        prefix = f"{name}." if len(matrices) > 1 else ""
        frames.append(pd.DataFrame(matrix, columns=[f"{prefix}{number + 1}" for number in range(matrix.shape[1])]))
    frame = pd.concat([*frames, pd.DataFrame(vectors)], axis=1)
    if repeated := repeats(frame.columns):
        raise InputError(f"In {path}, {listing(repeated)} names both an array and a column. Rename the array.")
    return Table(frame, numbered=len(matrices) == 1, annotations=list(vectors) if matrices else ())


def _loaded(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            arrays = {"X": content} if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise _unreadable(path, error) from error
    if {"format", "shape", "data"} <= set(arrays):
        raise InputError(
            f"{path} is a SciPy sparse matrix, which the command does not read. Give it to SCAB in Python."
        )
    return {name: _native(array) for name, array in arrays.items() if isinstance(array, np.ndarray)}


def _native(array: np.ndarray) -> np.ndarray:
    """In a type that pandas can index and count."""
    if array.dtype.kind == "S":
        return np.strings.decode(array, errors="replace")
    is_half = array.dtype.kind == "f" and array.dtype.itemsize == 2
    return array.astype(np.float32 if is_half else array.dtype.newbyteorder("="), copy=False)
