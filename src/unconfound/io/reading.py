"""Any supported file as a Table, by its ending."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unconfound.data.dataset import FOLDER, IMAGE_ENDINGS, require_few_columns, with_vectors_spread
from unconfound.errors import InputError
from unconfound.io import json_lines, parquet, single_cell, spreadsheet
from unconfound.io.arrays import read_arrays, read_rows
from unconfound.io.delimited import read_delimited
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import OPENERS, STANDARD_INPUT, read_text

_ARRAYS = (".npy", ".npz")
ENDINGS = (
    ".csv",
    ".tsv",
    ".txt",
    *OPENERS,
    *_ARRAYS,
    *parquet.ENDINGS,
    *json_lines.ENDINGS,
    *single_cell.ENDINGS,
    *spreadsheet.ENDINGS,
)
_FORMATS = "CSV, Excel, Parquet, JSON Lines, .npy, .npz, .h5ad, .h5mu or Zarr"
_NOT_READ = {".pkl", ".pickle", ".h5", ".json", ".zip", ".zst", ".rds", ".loom", ".mtx", *IMAGE_ENDINGS}


def read_table(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    if path.suffix.lower() == ".zarr" and path.is_dir():
        return single_cell.read_single_cell(path, reading) if (path / "obs").exists() else read_rows(path, slice(None))
    if parquet.files_in(path) and path.exists():
        return finished(parquet.read_parquet(path), path)
    if path.is_dir():
        return _read_image_folder(path)
    if path != STANDARD_INPUT and not path.exists():
        raise InputError(f"There is no file at {path}. Give a {_FORMATS} file, or a folder of images.")
    ending = (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()
    if ending in _NOT_READ:
        raise InputError(f"{ending} files such as {path} are not read. Give a {_FORMATS} file, or a folder of images.")
    if ending in single_cell.ENDINGS:
        return single_cell.read_single_cell(path, reading)
    if ending in _ARRAYS:
        return read_arrays(path)
    if ending in spreadsheet.ENDINGS:
        table = spreadsheet.read_spreadsheet(path, reading, roles)
    else:
        text = read_text(path, reading.encoding)
        is_json = ending in json_lines.ENDINGS or (path == STANDARD_INPUT and text.startswith("{"))
        table = json_lines.read_json_lines(text, path, roles) if is_json else read_delimited(text, path, reading, roles)
    return finished(table, path)


def finished(table: Table, path: Path) -> Table:
    """With its columns of lists spread out, and the folder from which its paths count."""
    require_few_columns(table.frame.shape[1], str(path))
    frame = with_vectors_spread(table.frame)
    frame.attrs[FOLDER] = str(path.parent)
    return replace(table, frame=frame)


def checksum(path: Path) -> str | None:
    """SHA-256 of a file, or of the names and checksums of a folder's files. A pipe cannot be read twice."""
    if path.is_dir():
        files = (
            [file for file in path.rglob("*") if file.is_file()]
            if path.suffix.lower() == ".zarr"
            else parquet.files_in(path)
        )
        names = sorted(file.relative_to(path) for file in files) or _images_in(path)
        lines = (f"{checksum(path / name)}  {name.as_posix()}\n" for name in names)
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
    if path == STANDARD_INPUT or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _images_in(folder: Path) -> list[Path]:
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in IMAGE_ENDINGS)
    return [file for file in files if not any(part.startswith((".", "__MACOSX")) for part in file.parts)]


def _read_image_folder(folder: Path) -> Table:
    """One row for each image at any depth: its `file`, the `name` without an ending, and the `folder` that holds it."""
    if not (files := _images_in(folder)):
        raise InputError(f"{folder} is a folder with no images in it. Give a {_FORMATS} file, or a folder of images.")
    rows = [(file.as_posix(), file.stem, file.parent.as_posix(), file.as_posix()) for file in files]
    frame = pd.DataFrame(rows, columns=["file", "name", "folder", "image"])
    frame.attrs[FOLDER] = str(folder)
    return Table(frame, row_names="file", annotations=["file", "name", "folder"])
