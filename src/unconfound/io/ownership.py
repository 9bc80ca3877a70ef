"""Which files a result owns and which a run reads, so that no other file is ever replaced."""

import json
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from unconfound.errors import InputError
from unconfound.io import folders, results, stores
from unconfound.io.text import STANDARD_INPUT

# By an input's ending, the files beside it that are read with it.
_COMPANIONS = {".mtx": r"(features|genes|barcodes)\.(tsv|txt)", ".sas7bdat": r"\.sas7bcat$"}
_OPENING_BYTES = 200  # enough for the first keys of a model file or an audit


def own_files(folder: Any) -> set[str]:
    """The names that the result in a folder lists as its own."""
    if not stores.existing(folder, [results.FILE_LIST]):
        return _of_an_earlier_release(folder)
    try:
        return set(json.loads((folder / results.FILE_LIST).read_bytes())["files"]) | {results.FILE_LIST}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / results.FILE_LIST} is damaged. Restore it, or delete it.") from error


def file_list(names: set[str]) -> bytes:
    """The content of the list that `own_files` reads."""
    return json.dumps({"files": sorted(names - {results.FILE_LIST})}, indent=1).encode() + b"\n"


def _of_an_earlier_release(folder: Any) -> set[str]:
    """Those results have no list. They own the usual names, and the files that their command asked for."""
    has_audit = b'"verdict"' in _opening(folder, results.AUDIT)
    if b'"unconfound"' not in _opening(folder, results.MODEL):
        return set(stores.existing(folder, results.AUDIT_FILES if has_audit else []))
    audit = (folder / results.AUDIT).read_bytes() if has_audit else b""
    unasked = {name for flag, names in results.ON_REQUEST.items() if flag.encode() not in audit for name in names}
    return set(stores.existing(folder, results.NAMES)) - unasked


def _opening(folder: Any, name: str) -> bytes:
    if not (folder / name).is_file():
        return b""
    with (folder / name).open("rb") as file:
        return bytes(file.read(_OPENING_BYTES))


def require_unread(leaving: list[Any], inputs: Sequence[Path], model: Path | None) -> None:
    """Refuse to replace any file that the run reads, under any of its names."""
    if not leaving:
        return
    read = [file for each in inputs for file in _files_read(stores.origin_of(each))]
    if model is not None:
        source = stores.origin_of(model)
        read += [source / name for name in {results.MODEL, *own_files(source)}] if source.is_dir() else [source]
    identities = set(map(identity, read))
    for path in leaving:
        parts = [path / name for name in stores.names_in(path)] if path.is_dir() else []
        if not identities.isdisjoint(map(identity, [path, *parts])):
            raise InputError(
                f"{path} is an input of this run, and would be lost. Choose another name for what is written."
            )


def _files_read(path: Any) -> Iterator[Any]:
    """An input, and all that is read with it."""
    yield path
    if path.is_dir():
        yield from folders.walk(path)
    for ending, pattern in _COMPANIONS.items():
        if ending in path.name.lower() and path.exists():
            yield from (file for file in path.parent.iterdir() if re.search(pattern, file.name, re.IGNORECASE))


def identity(path: Any) -> Hashable:
    """What is the same under all the names of one file."""
    if not isinstance(path, Path):
        return str(path.fs.protocol), path.path
    with suppress(OSError):
        found = os.fstat(0) if path == STANDARD_INPUT else path.stat()
        return found.st_dev, found.st_ino
    return os.path.realpath(path)
