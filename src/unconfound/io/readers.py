"""The table of file formats. A new format is one module and one entry in `READERS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from unconfound.io import (
    arrays,
    cell_ranger,
    delimited,
    delta,
    fcs,
    folders,
    image_folder,
    json_lines,
    parquet,
    single_cell,
    spreadsheet,
    standard_input,
    statistical,
    text_slices,
    zarr_store,
)
from unconfound.io.table import ReadOptions, Roles, Slice, Table
from unconfound.io.text import DECOMPRESSORS


@dataclass(frozen=True)
class Reader:
    """One format. Only its endings and `read` are required."""

    endings: tuple[str, ...]
    read: Callable[[Path, ReadOptions, Roles], Table]
    # Claims a path that an ending does not identify, such as a folder.
    recognises: Callable[[Path], bool] = lambda path: False
    # The files of such a folder, which its checksum covers.
    files_in: Callable[[Path], list[Path]] = lambda folder: []
    # Divides a large file into slices of about the given number of values. Without it, a file is read whole.
    slices: Callable[[Path, ReadOptions, Roles, int], list[Slice]] | None = None
    # Rules out slices for some files of the format.
    can_slice: Callable[[Path, ReadOptions], bool] = lambda path, reading: True
    # Roughly the bytes in memory once it is read, found without reading the values.
    size: Callable[[Path, ReadOptions], int] = lambda path, reading: path.stat().st_size
    # Whether the file is one array, whose rows have no names.
    is_bare: bool = False
    # Whether cells may hold lists, or paths of images. Not so for matrices, which are used as they come.
    is_tabular: bool = True


_ARRAY = Reader((".npy",), arrays.read, slices=arrays.slices, size=arrays.size, is_bare=True, is_tabular=False)
_ANNDATA = Reader(
    (".h5ad",),
    single_cell.read,
    slices=single_cell.slices,
    can_slice=single_cell.can_slice,
    size=single_cell.size,
    is_tabular=False,
)
# The names appear in messages. Of two entries that recognise a path, the earlier wins.
READERS = {
    "CSV": Reader(delimited.ENDINGS, delimited.read, slices=text_slices.slices, can_slice=text_slices.can_slice),
    "Excel": Reader(spreadsheet.ENDINGS, spreadsheet.read),
    "Delta": Reader(
        (), delta.read, recognises=delta.is_table, files_in=delta.files_in, slices=delta.slices, size=delta.size
    ),
    "Parquet": Reader(
        parquet.ENDINGS,
        parquet.read,
        recognises=parquet.recognises,
        files_in=parquet.files_in,
        slices=parquet.slices,
        size=parquet.size,
    ),
    "Stata, SPSS, SAS": Reader(statistical.ENDINGS, statistical.read),
    "FCS": Reader(fcs.ENDINGS, fcs.read),
    "JSON Lines": Reader(json_lines.ENDINGS, json_lines.read),
    ".npy": _ARRAY,
    ".npz": Reader((".npz",), arrays.read, is_tabular=False),
    ".h5ad": _ANNDATA,
    # Only some of a .h5mu is read, so its size on disk says nothing.
    ".h5mu": Reader((".h5mu",), single_cell.read, size=lambda path, reading: 0, is_tabular=False),
    "Zarr array": replace(_ARRAY, endings=(), recognises=zarr_store.is_array, files_in=zarr_store.files_in),
    "Zarr": replace(_ANNDATA, endings=zarr_store.ENDINGS, recognises=zarr_store.is_store, files_in=zarr_store.files_in),
    "Cell Ranger": Reader(
        cell_ranger.ENDINGS,
        cell_ranger.read,
        recognises=cell_ranger.is_folder,
        files_in=cell_ranger.files_in,
        is_tabular=False,
    ),
    "images": Reader(
        (), image_folder.read, recognises=image_folder.has_images, files_in=image_folder.files_in, is_tabular=False
    ),
    "standard input": Reader((), standard_input.read, recognises=standard_input.is_named_by),
}


def reader_for(path: Path) -> Reader:
    """The reader that recognises the path, or else has its ending. Anything unknown is taken for CSV."""
    for reader in READERS.values():
        if reader.recognises(path):
            return reader
    if not path.is_dir():
        for reader in READERS.values():
            if format_ending(path) in reader.endings:
                return reader
    return READERS["CSV"]


def members(path: Path) -> list[Path]:
    """The inputs in a folder that is not itself one input. For any other path, none."""
    if not path.is_dir() or _is_one_input(path):
        return []
    endings = {ending for reader in READERS.values() for ending in reader.endings}
    entries = folders.walk(path, _is_one_input)
    found = [entry for entry in entries if entry.is_dir() or format_ending(entry) in endings]
    # A folder of images may hold a few tables about them, and a folder of tables a few plots.
    n_images = len(image_folder.files_in(path))
    are_notes = all(format_ending(entry) in (".txt", ".json") for entry in found)  # as some keep for every image
    if n_images and (are_notes or n_images >= len(found)):
        return []
    return found


def _is_one_input(folder: Path) -> bool:
    return any(reader.recognises(folder) for name, reader in READERS.items() if name != "images")


def format_ending(path: Path) -> str:
    """The ending in lower case, looking past that of compression: `.csv` for `rows.CSV.gz`."""
    if path.suffix.lower() in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.suffix.lower()
