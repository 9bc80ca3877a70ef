"""Cell Ranger's counts, of version 2 and later: a folder with a Matrix Market file in it, or an .h5 file."""

import re
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import distinct_names
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn
from unconfound.io import single_cell
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.system.extras import require

ENDINGS = (".mtx", ".h5")
_MATRIX_FILE = re.compile(r"(?!\.)(.*?)(?:matrix|counts)?\.mtx(?:\.gz)?", re.IGNORECASE)  # the group is the prefix
_FILTERED = ("filtered_feature_bc_matrix", "sample_filtered_feature_bc_matrix", "filtered_gene_bc_matrices")
_FEATURE_COLUMNS = ("gene_ids", "gene_symbols", "feature_types")
_FEWEST_COUNTS_IN_A_CELL = 10  # far below any filter's threshold; most barcodes of a raw matrix have fewer


def is_folder(path: Path) -> bool:
    return path.is_dir() and bool(_matrix_files(path))


def files_in(folder: Path) -> list[Path]:
    matrix = _only_matrix_file(folder)
    if matrix.suffix == ".h5":
        return [matrix]
    return [matrix, _beside(matrix, "features", "genes"), _beside(matrix, "barcodes")]


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    if path.is_dir():
        path = _only_matrix_file(path)
    if path.suffix.lower() == ".h5":
        with single_cell.opened(path) as file:
            if "obs" in file:  # an AnnData under another ending
                return single_cell.read(path, reading, roles)
            matrix, features, barcodes = _from_h5(file, path)
    else:
        matrix, features, barcodes = _from_matrix_market(path)
    if np.median(matrix.sum(1)) < _FEWEST_COUNTS_IN_A_CELL:
        warn(
            f"Most barcodes of {path} have hardly any counts, like empty droplets. Give the filtered matrix.",
            DataWarning,
        )
    var = features.set_index("gene_symbols" if "gene_symbols" in features else "gene_ids")
    var.index = pd.Index(distinct_names(list(var.index)), name=var.index.name)
    obs = pd.DataFrame(index=pd.Index(barcodes, name="barcode"))
    cells = SimpleNamespace(X=matrix, obs=obs, var=var, layers={}, obsm={})
    return single_cell.as_table(cells, reading)


def _matrix_files(folder: Path) -> list[Path]:
    """In the folder itself, or in the filtered part of a run's output, where version 2 has a folder for each genome."""
    if found := sorted(file for file in folder.iterdir() if _MATRIX_FILE.fullmatch(file.name)):
        return found
    for name in ("outs", *_FILTERED):
        if (folder / name).is_dir():
            return _matrix_files(folder / name)
    if folder.name.endswith("gene_bc_matrices"):
        return [file for genome in sorted(folder.iterdir()) if genome.is_dir() for file in _matrix_files(genome)]
    return [file for name in _FILTERED if (file := folder / f"{name}.h5").is_file()]


def _only_matrix_file(folder: Path) -> Path:
    # A file that was unpacked beside its archive counts once.
    files = list({str(file).removesuffix(".gz"): file for file in _matrix_files(folder)}.values())
    if len(files) > 1:
        names = [file.relative_to(folder).as_posix() for file in files]
        raise InputError(f"{folder} holds several matrices: {listing(names)}. Name the .mtx files that are meant.")
    if files[0].parent != folder:
        notice(f"Reading {files[0].parent}.")
    return files[0]


def _beside(matrix: Path, *titles: str) -> Path:
    """The list with one of these titles that has the matrix's prefix, as GEO's files do."""
    match = _MATRIX_FILE.fullmatch(matrix.name)
    prefix = match[1] if match else matrix.stem
    pattern = re.compile(rf"{re.escape(prefix)}[._-]?({'|'.join(titles)})\.(tsv|txt)(\.gz)?", re.IGNORECASE)
    for file in sorted(matrix.parent.iterdir()):
        if pattern.fullmatch(file.name):
            return file
    raise InputError(f"{matrix} needs {prefix}{titles[0]}.tsv or {prefix}{titles[0]}.tsv.gz beside it. Put it there.")


def _from_matrix_market(path: Path) -> tuple[sparse.csr_array, pd.DataFrame, list[str]]:
    from scipy.io import mmread  # slow to import

    features = _list(_beside(path, "features", "genes")).iloc[:, : len(_FEATURE_COLUMNS)]
    features.columns = _FEATURE_COLUMNS[: features.shape[1]]
    barcodes = _list(_beside(path, "barcodes"))[0].tolist()
    try:
        matrix = sparse.coo_array(mmread(path))
    except (ValueError, OSError, EOFError, OverflowError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a Matrix Market file ({error}). Copy it again.") from error
    if matrix.shape == (len(features), len(barcodes)):
        matrix = matrix.T
    _require_shape(matrix, features, barcodes, path)
    return sparse.csr_array(matrix, dtype=np.float32), features, barcodes


def _list(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a list of names ({error}). Copy it again.") from error


def _from_h5(file: Any, path: Path) -> tuple[sparse.csr_array, pd.DataFrame, list[str]]:
    """Version 2 has a group for each genome, and later versions have one called "matrix"."""
    h5py = require("h5py", "anndata", "Reading .h5 files")
    groups = [
        group for group in file.values() if isinstance(group, h5py.Group) and {"indptr", "barcodes"} <= set(group)
    ]
    if not groups:
        raise InputError(f"{path} holds no matrix of Cell Ranger's. Give its filtered_feature_bc_matrix.h5, or .h5ad.")
    barcodes = _texts(groups[0]["barcodes"])
    if any(_texts(group["barcodes"]) != barcodes for group in groups[1:]):
        raise InputError(f"The genomes of {path} have different cells. Give the folder of one genome.")
    matrix = sparse.hstack([_h5_matrix(group, path) for group in groups], format="csr")
    features = pd.concat([_h5_features(group) for group in groups], ignore_index=True)
    _require_shape(matrix, features, barcodes, path)
    return matrix, features, barcodes


def _h5_matrix(group: Any, path: Path) -> sparse.csr_array:
    """Genes × cells in compressed columns is cells × genes in compressed rows."""
    arrays = (group["data"][:].astype(np.float32), group["indices"][:], group["indptr"][:])
    try:
        matrix = sparse.csr_array(arrays, shape=tuple(group["shape"][:][::-1]))
        matrix.check_format()
    except ValueError as error:
        raise InputError(f"The matrix in {path} is damaged ({error}). Copy it again.") from error
    return matrix


def _h5_features(group: Any) -> pd.DataFrame:
    titles = (
        ("features/id", "features/name", "features/feature_type") if "features" in group else ("genes", "gene_names")
    )
    return pd.DataFrame({column: _texts(group[title]) for column, title in zip(_FEATURE_COLUMNS, titles, strict=False)})


def _texts(entry: Any) -> list[str]:
    return list(entry.asstr("utf-8", "replace")[:])


def _require_shape(matrix: Any, features: pd.DataFrame, barcodes: list[str], path: Path) -> None:
    if matrix.shape != (len(barcodes), len(features)):
        raise InputError(
            f"{path} has a matrix of {matrix.shape[0]:,} × {matrix.shape[1]:,}, but "
            f"{counted(len(features), 'feature')} and {counted(len(barcodes), 'barcode')}. Give the lists of the same "
            "run, with no header line."
        )
