"""Any supported file, read whole as a Table."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from unconfound.data.dataset import FOLDER, IMAGE_ENDINGS, require_few_columns
from unconfound.data.vectors import with_vectors_spread
from unconfound.errors import InputError
from unconfound.io.readers import READERS, Reader, format_ending, members, reader_for
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.io.text import DECOMPRESSORS, STANDARD_INPUT
from unconfound.system.threads import each_at_once

# These mark the value of a flag as a file's name.
ENDINGS = (*DECOMPRESSORS, *(ending for reader in READERS.values() for ending in reader.endings))
# Refused by name while no reader has them, since taking them for CSV would give a baffling message.
_NOT_READ = {
    "R's": (".rds", ".rda", ".rdata", ".qs", ".h5seurat"),
    "Python's pickled": (".pkl", ".pickle", ".joblib"),
    "MATLAB's": (".mat",),
    "GEO's SOFT": (".soft",),
    "QIIME's and BIOM": (".qza", ".biom"),
    "Loom": (".loom",),
    "JSON": (".json",),
    "XML": (".xml", ".mzml", ".mzxml"),
    "Archive": (".zip", ".tar", ".tgz", ".7z", ".zst"),
    "Single image": tuple(IMAGE_ENDINGS),
}


def read_table(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    reader = reader_for(path)
    if not reader.recognises(path):
        _require_readable_file(path, reader)
    table = reader.read(path, reading, roles)
    return prepare_cells(table, path, roles) if reader.is_tabular else table


def prepare_cells(table: Table, path: Path, roles: Roles) -> Table:
    """Spread each column of vectors over columns of numbers, and note the folder that paths in cells start from."""
    require_few_columns(table.frame.shape[1], str(path))
    frame = with_vectors_spread(table.frame, {*roles.named, *table.annotations}, roles.unused)
    frame.attrs[FOLDER] = str(path.parent)
    return replace(table, frame=frame, nested={*table.nested, *table.frame.columns.difference(frame.columns)})


def checksum(path: Path) -> str | None:
    """SHA-256 of a file, or of the names and checksums of a folder's files. A pipe cannot be read twice."""
    if not isinstance(path, Path):  # it is read where it lies in a remote store, and one more pass would be dear
        return None
    if path.is_dir():
        files = members(path) or reader_for(path).files_in(path)
        names = sorted(file.relative_to(path) for file in files)
        lines = each_at_once(lambda name: f"{checksum(path / name)}  {name.as_posix()}\n", names)
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
    if path == STANDARD_INPUT or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_readable_file(path: Path, reader: Reader) -> None:
    formats = [name for name, each in READERS.items() if each.endings]
    remedy = f"Give a {', '.join(formats[:-1])} or {formats[-1]} file, or a folder of them or of images."
    if path.is_dir():
        raise InputError(f"{path} is a folder with no images in it, and no files that can be read. {remedy}")
    if not path.exists():
        raise InputError(f"There is no file at {path}. {remedy}")
    ending = format_ending(path)
    for kind, endings in _NOT_READ.items():
        if ending in endings and ending not in reader.endings:
            raise InputError(f"{kind} {ending} files such as {path} are not read. {remedy}")
