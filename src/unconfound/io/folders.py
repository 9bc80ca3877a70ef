"""Which of a folder's entries may be data, and what their places say."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from unconfound.errors import InputError

DELTA_LOG = "_delta_log"
_RESULT_MARKS = ("model.safetensors", "audit.json", "compare.csv")  # of a folder that a run of ours wrote
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PADDED_DIGITS = 20  # enough for any 64-bit number in a file's name


def walk(folder: Path, is_one_input: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """The files at any depth in natural order, without hidden ones, a writer's own, or results of ours.

    A folder for which `is_one_input` holds is given itself. Links are followed, but not back into the way here.
    """
    return _walk(folder, is_one_input, {folder.resolve()})


def natural_key(path: Path | str) -> str:
    """So that part 10 follows part 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_PADDED_DIGITS), Path(path).as_posix())


def short_names(paths: list[Path]) -> dict[Path, str]:
    """Their own names if those differ, or else their paths from the folder that holds them all."""
    whole = {path: Path(os.path.normpath(str(path.absolute()))) for path in paths}
    if len({each.name for each in whole.values()}) == len(paths):
        return {path: each.name for path, each in whole.items()}
    root = os.path.commonpath(list(whole.values()))
    return {path: each.relative_to(root).as_posix() for path, each in whole.items()}


def hive_partitions(file: Path, root: Path) -> dict[str, str | None]:
    """A folder called NAME=VALUE between the root and the file stands for a column."""
    columns = {}
    for folder in file.relative_to(root).parent.parts:
        name, equals_sign, value = folder.partition("=")
        if equals_sign:
            columns[unquote(name)] = None if value == _NULL_PARTITION else unquote(value)
    return columns


def require_no_log(root: Path, files: list[Path]) -> None:
    """A table with a log keeps its deleted rows on disk, so its files cannot be read as they lie."""
    within = {folder for file in files for folder in file.absolute().parents if folder.is_relative_to(root.absolute())}
    for folder in sorted({*within, *root.resolve().parents}):
        if (folder / DELTA_LOG).is_dir():
            raise InputError(f"{folder} is a Delta table, whose files may hold deleted rows. Give that folder itself.")
        if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
            raise InputError(
                f"{folder} is an Iceberg or Hudi table, whose files may hold deleted rows. Export it as Parquet."
            )


def _walk(folder: Path, is_one_input: Callable[[Path], bool], way: set[Path]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir(), key=_place):
        if _is_hidden(entry.name):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() in way or any((entry / name).exists() for name in _RESULT_MARKS):
            continue
        elif is_one_input(entry):
            yield entry
        else:
            yield from _walk(entry, is_one_input, {*way, entry.resolve()})


def _place(entry: Path) -> str:
    """Entries are in the order that their files' whole paths would have."""
    return natural_key(entry.name) + ("/" if entry.is_dir() else "")


def _is_hidden(name: str) -> bool:
    """Also _SUCCESS, _temporary and Excel's ~$ files. A partition's column may start with an underscore."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)
