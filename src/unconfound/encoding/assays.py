"""Genes, antibodies and whatever else one matrix or table holds, told apart."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import ONLY_VIEW, Dataset, NamedMatrix
from unconfound.data.gene_names import assay_of, means_antibodies
from unconfound.data.matrices import dense
from unconfound.data.numbers import parse_numbers
from unconfound.encoding.counts import FEWEST_GENES
from unconfound.encoding.matrix_kinds import MatrixKind
from unconfound.errors import listing
from unconfound.findings import notice

# What scanpy, Seurat and sample sheets put beside the genes. None of it is a gene's symbol.
_ABOUT_THE_CELL = re.compile(
    r"(log1p_)?(n_?(counts?|genes?|umis?|features?)|total_counts|pct_|percent[._]).*|(umap|tsne|pc)_\d+"
    r"|.*_(id|score|clusters?|res\.[\d.]+)|leiden|louvain|cluster|batch|donor|sample|plate|age|sex|id|index|barcode",
    re.IGNORECASE,
)
MOST_STRAYS = 0.05  # the share of a table's columns that may be something other than its counts
_ROWS_TO_INSPECT = 1_000
_LARGEST_PANEL = 500  # of antibodies; more proteins come from a mass spectrometer


def as_numbers(frame: pd.DataFrame) -> NamedMatrix:
    """pandas' nullable and sparse columns too. Text that is no number becomes a gap, which is then named."""
    if not _is_numeric(frame).all():
        frame = frame.apply(parse_numbers)
    return NamedMatrix(frame.to_numpy(np.float32, na_value=np.nan), list(frame), frame.index)


def without_text(frame: pd.DataFrame, genes: Collection[str]) -> pd.DataFrame:
    """New data for a model of counts may still have its ids and groups beside them."""
    return frame.loc[:, _is_numeric(frame) | frame.columns.isin(genes)]


def _is_numeric(frame: pd.DataFrame) -> np.ndarray:
    return np.array([dtype.kind in "iuf" for dtype in frame.dtypes])


def measured_columns(frame: pd.DataFrame) -> np.ndarray:
    """Marks the numeric columns that do not describe the rows.

    In a wide table, a few columns with negative values, or with fractions among whole numbers, are of another kind.
    """
    is_count = _is_numeric(frame) & [not _ABOUT_THE_CELL.fullmatch(name) for name in frame.columns]
    if frame.shape[1] < FEWEST_GENES:
        return is_count
    sample = frame.iloc[:: len(frame) // _ROWS_TO_INSPECT + 1, is_count].to_numpy(np.float64, na_value=np.nan)
    sample = np.where(np.isfinite(sample), sample, 0)
    fractions = (sample % 1 > 0).sum(0)
    is_fractional = 2 * fractions > len(sample)
    if fractions[~is_fractional].any():  # the counts are estimated ones
        is_fractional[:] = False
    is_stray = np.zeros(sample.shape[1], bool)
    for is_odd in ((sample < 0).sum(0) > 0, is_fractional):
        if is_odd.sum() <= MOST_STRAYS * len(is_odd):
            is_stray |= is_odd
    is_count[is_count] = ~is_stray
    return is_count


def are_antibodies(view_name: str, data: NamedMatrix) -> bool:
    """By their types or names, or as the whole numbers of a modality that is named for them."""
    if set(_assays(data)) - {"other"} == {"antibodies"}:
        return True
    is_named_so = means_antibodies(view_name) and data.columns is not None and data.shape[1] <= _LARGEST_PANEL
    return is_named_so and bool((np.nan_to_num(dense(data.matrix)) % 1 == 0).all())


def separated(dataset: Dataset, requested: MatrixKind) -> Dataset:
    """With the antibodies that lie among genes as a view of their own, and without guides, hashtags and peaks."""
    if requested not in ("auto", "counts"):
        return dataset
    views = {}
    for name, view in dataset.views.items():
        views[name] = view
        assays = _assays(view)
        if dataset.listed or len(set(assays)) < 2 or antibodies_of(name) in dataset.views:
            continue
        if not _types(view) and (assays == "genes").sum() < FEWEST_GENES:
            continue  # names alone tell little in a narrow table
        if (assays == "other").any():
            others = np.array(_names(view))[assays == "other"]
            notice(f"Set aside {listing(others, 4)}, which are neither genes nor antibodies that mark a cell's type.")
        if not (assays == "genes").any():
            views[name] = _columns(view, assays == "antibodies")
            continue
        views[name] = _columns(view, assays == "genes")
        if (assays == "antibodies").any():
            views[antibodies_of(name)] = _antibodies(view, assays == "antibodies")
    return replace(dataset, views=views)


def as_separated(given: Mapping[str, Any], fitted: Mapping[str, list[str] | None]) -> dict[str, Any]:
    """New data, with antibodies apart where the fit took them apart, and None where it has none.

    `fitted` holds the columns of each of the model's views.
    """
    views = dict(given)
    for name, view in given.items():
        own_name = antibodies_of(name)
        if name not in fitted or own_name not in fitted or own_name in given or not _names(view):
            continue
        is_antibody = np.isin(_names(view), fitted[own_name] or [])
        if _types(view):
            is_antibody &= _assays(view) == "antibodies"  # CD4 is also a gene
        views[own_name] = _columns(view, is_antibody) if is_antibody.any() else None
        views[name] = _columns(view, ~is_antibody)
    return views


def antibodies_of(view_name: str) -> str:
    return "antibodies" if view_name == ONLY_VIEW else f"{view_name} antibodies"


def _names(view: Any) -> list[str]:
    columns = getattr(view, "columns", None)
    return [] if columns is None else [str(name) for name in columns]


def _types(view: Any) -> Mapping[str, str]:
    return (view.feature_types if isinstance(view, NamedMatrix) else None) or {}


def _assays(view: Any) -> np.ndarray:
    types = _types(view)
    return np.array([assay_of(name, types.get(name)) for name in _names(view)], object)


def _antibodies(view: Any, chosen: np.ndarray) -> NamedMatrix:
    part = _columns(view, chosen)
    return as_numbers(part.rename(columns=str)) if isinstance(part, pd.DataFrame) else part


def _columns(view: Any, chosen: np.ndarray) -> Any:
    if isinstance(view, pd.DataFrame):
        return view.loc[:, chosen]
    return view.with_columns(np.flatnonzero(chosen))
