"""Dense and sparse matrices handled alike, a chunk at a time."""

import hashlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_CELLS_IN_A_CHUNK = 1_000_000  # 8 MB in float64
_LIFT = 3  # rows that vary evenly in this many directions, or fewer, are lifted by their whole typical length


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def side_by_side(matrices: list[Matrix]) -> Matrix:
    if len(matrices) == 1:
        return matrices[0]
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.hstack(matrices)


def chunks(n_rows: int, width: int, narrowest: int = 256) -> Iterator[slice]:
    """Runs of rows that are small enough to hold dense in float64."""
    step = max(1, _CELLS_IN_A_CHUNK // max(width, narrowest))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def some_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted numbers of at most `most` rows, drawn without replacement."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    origin = centres.mean(0)  # a far origin would cost the expansion its precision
    rows = rows - origin
    centres = centres - origin
    distances = rows @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(distances, 0, out=distances)


def most_wild(n_rows: int) -> int:
    """Up to this many rows that stand apart together are accidents. More are a class, as 0.1% of 5,000 rows is."""
    return max(4, n_rows // 2_000)


def indicators(labels: np.ndarray) -> sparse.csr_array:
    """Rows × labels, with a 1 at each row's own."""
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def leading_components(centred: np.ndarray, count: int) -> np.ndarray:
    """For rows that are already few columns wide."""
    _, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, ::-1][:, :count]


def cluster_means(rows: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """An empty cluster gets the mean of all rows."""
    n_rows = len(labels)
    members = sparse.csr_array((np.ones(n_rows), (labels, np.arange(n_rows))), shape=(n_clusters, n_rows))
    sizes = members.sum(1)[:, None]
    return np.where(sizes > 0, members @ rows / sizes.clip(min=1), rows.mean(0))


def column_medians(values: np.ndarray) -> np.ndarray:
    """Of the known cells, or NaN if there are none. One sort is several times faster than `nanmedian`."""
    ordered = np.full((values.shape[1], len(values) + 1), np.nan, np.result_type(values, np.float32))
    ordered[:, :-1] = values.T
    ordered.sort()
    counts, columns = np.isnan(ordered).argmax(1), np.arange(len(ordered))
    return ordered[columns, (counts - 1) // 2] / 2 + ordered[columns, counts // 2] / 2


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Scale each row to a length of 1. A row of zeros stays so."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def on_sphere(rows: np.ndarray) -> np.ndarray:
    """Centred rows as directions, in float32.

    In many dimensions a row's length is mostly noise, and makes short rows everyone's neighbours. In few it matters.
    So the rows are lifted off the origin first, by more the fewer directions they vary in.
    """
    rows = (rows / (typical_size(rows) * np.sqrt(rows.shape[1]))).astype(np.float32)
    covariance = rows.T @ rows / len(rows)
    concentration = float((covariance**2).sum())  # 1 over the effective number of directions
    height = min(1.0, _LIFT * concentration) or 1.0
    lifted = np.column_stack([rows, np.full(len(rows), height, np.float32)])
    return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)


def typical_size(matrix: np.ndarray) -> float:
    """The root mean square, or 1 for a matrix of zeros, so that it can always be divided by."""
    return float(np.sqrt(np.mean(matrix**2))) or 1.0


def has_gaps(matrix: Matrix) -> bool:
    return bool(np.isnan(matrix if isinstance(matrix, np.ndarray) else matrix.data).any())


def gap_counts(matrix: Matrix) -> np.ndarray:
    """The missing cells of each row."""
    if isinstance(matrix, np.ndarray):
        return np.concatenate([np.isnan(matrix[run]).sum(1) for run in chunks(*matrix.shape)])
    if not has_gaps(matrix):
        return np.zeros(matrix.shape[0], int)
    return np.diff(np.append(0, np.isnan(matrix.data).cumsum())[matrix.indptr])


def gap_shares(views: list[Matrix]) -> np.ndarray:
    """The share of each row's cells that is missing, with every view counting alike."""
    return np.mean([gap_counts(view) / view.shape[1] for view in views], axis=0)


def is_blank(matrix: Matrix) -> np.ndarray:
    """Whether each row has nothing but missing cells."""
    return np.asarray(gap_counts(matrix) == matrix.shape[1])


def fingerprint(matrices: list[Matrix]) -> str:
    """SHA-256 of their values."""
    digest = hashlib.sha256()
    for matrix in matrices:
        arrays = [matrix] if isinstance(matrix, np.ndarray) else [matrix.data, matrix.indices, matrix.indptr]
        for array in arrays:
            for run in chunks(len(array), array[:1].size, narrowest=1):
                digest.update(array[run].tobytes())
    return digest.hexdigest()
