"""A folder of images, at any depth, as a table of their paths."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from unconfound.data.dataset import FOLDER, IMAGE_ENDINGS
from unconfound.io.table import ReadOptions, Roles, Table

_HIDDEN = (".", "__MACOSX")  # the second is what macOS adds to a zip file


def has_images(path: Path) -> bool:
    return path.is_dir() and any(_images(path))


def files_in(folder: Path) -> list[Path]:
    return sorted(_images(folder))


def read(folder: Path, reading: ReadOptions, roles: Roles) -> Table:
    """One row for each image: its `file`, the `name` without an ending, and the `folder` that holds it."""
    files = [file.relative_to(folder) for file in files_in(folder)]
    rows = [(file.as_posix(), file.stem, file.parent.as_posix(), file.as_posix()) for file in files]
    frame = pd.DataFrame(rows, columns=["file", "name", "folder", "image"])
    frame.attrs[FOLDER] = str(folder)
    return Table(frame, row_names="file", annotations=["file", "name", "folder"])


def _images(folder: Path) -> Iterator[Path]:
    for file in folder.rglob("*"):
        is_hidden = any(part.startswith(_HIDDEN) for part in file.relative_to(folder).parts)
        if file.suffix.lower() in IMAGE_ENDINGS and not is_hidden:
            yield file
