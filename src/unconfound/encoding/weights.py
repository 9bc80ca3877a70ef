"""The weights that a user gives to columns and views. A weight of 2 counts as two copies would."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from unconfound.data.matrices import Matrix
from unconfound.data.missing import matching
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding
from unconfound.errors import DataWarning
from unconfound.findings import notice, warn


def feature_factors(views: list[ViewEncoding], weights: Mapping[str, float]) -> np.ndarray | None:
    """What each encoded feature is multiplied by, or None if nothing is weighted."""
    if not weights:
        return None
    columns = [column for view in views for column in sources(view)]
    by_column = column_weights(weights, _weighable_columns(views), [view.name for view in views])
    by_view = np.repeat([weights.get(view.name, 1.0) for view in views], [view.width for view in views])
    return np.sqrt(by_view * [by_column.get(column, 1.0) for column in columns])


def view_factors(views: list[ViewEncoding], weights: Mapping[str, float]) -> np.ndarray | None:
    """The same for whole views, for methods that first give every view the same variance."""
    factors = np.sqrt([weights.get(view.name, 1.0) for view in views])
    return factors if np.ptp(factors) else None


def column_weights(weights: Mapping[str, float], columns: Collection[str], views: Collection[str]) -> dict[str, float]:
    """A view's name wins over a column's, and a column's own name over a pattern."""
    patterns = [pattern for pattern in weights if pattern not in views]
    patterns.sort(key=columns.__contains__)
    return {column: weights[pattern] for pattern in patterns for column in matching(pattern, columns)}


def announce_weights(weights: Mapping[str, float], views: list[ViewEncoding]) -> None:
    names = [*(view.name for view in views), *_weighable_columns(views)]
    for pattern in weights:
        if not matching(pattern, names):
            warn(
                f"The weight of {pattern!r} has no effect: it is set aside, or encoded with its view as a whole.",
                DataWarning,
            )
    if weights:
        notice(f"Weights: {', '.join(f'{name!r} {weight:g}' for name, weight in weights.items())}; all else 1.")


def scaled(matrix: Matrix, factors: np.ndarray) -> Matrix:
    if sparse.issparse(matrix):
        return matrix @ sparse.diags_array(factors)
    return matrix * factors.astype(np.result_type(np.float32, matrix.dtype))


def _weighable_columns(views: list[ViewEncoding]) -> dict[str, None]:
    return dict.fromkeys(column for view in views for column in sources(view) if column)


def sources(view: ViewEncoding) -> list[str]:
    """The column from which each encoded feature comes, or "" where there is no single one."""
    if isinstance(view.encoder, TableEncoder):
        blocks = view.encoder.blocks
        own = [block.columns if isinstance(block, Numbers) else [block.column] * block.width for block in blocks]
        return [column for columns in own for column in columns]
    if isinstance(view.encoder, Plain) and view.columns:
        return view.columns
    return [""] * view.width
