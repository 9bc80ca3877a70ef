"""Markers, neighbours and a map, in the slots of an AnnData where scanpy looks for them."""

from typing import Any

import numpy as np
from scipy import sparse

from unconfound.algorithms.graphs import neighbour_graph
from unconfound.algorithms.neighbours import nearest
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import chunks, some_rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.readable import Readable
from unconfound.encoding.unfitted import readable_of
from unconfound.encoding.view import Choices
from unconfound.evaluation.description import description
from unconfound.findings import withheld
from unconfound.model.fitted import OUTLIER
from unconfound.model.intake import as_dataset
from unconfound.model.labelling import Fit
from unconfound.report import maps

_NEIGHBOURS = 15  # scanpy's default, which counts the cell itself
_MOST_CELLS = 30_000  # that the markers come from
# scanpy's name for each of our columns
_MARKER_FIELDS = {
    "names": "column",
    "scores": "effect",
    "logfoldchanges": "log2_fold_change",
    "pvals": "p",
    "pvals_adj": "q",
}
_SHARE_FIELDS = {"pts": "share_inside", "pts_rest": "share_outside"}  # of the cells in which a gene is found


def hand_off(adata: Any, key: str, fit: Fit, dataset: Dataset) -> None:
    """Each goes under a name of its own, and also under scanpy's usual one unless another tool's result is there."""
    rows = fit.rows
    drawn = maps.rows_to_draw(rows.labels)
    plane = maps.every_row(rows.embedding, rows.labels, drawn, maps.flattened(rows.embedding[drawn]))
    if "X_tsne" not in adata.obsm or np.array_equal(adata.obsm["X_tsne"], adata.obsm.get(f"X_{key}_map")):
        adata.obsm["X_tsne"] = plane.copy()
    adata.obsm[f"X_{key}_map"] = plane

    graphs = _graphs(rows.embedding)
    slots = {f"{key}_neighbors": f"{key}_"}
    if _is_free(adata, "neighbors", key) and ("neighbors" in adata.uns or not set(graphs) & set(adata.obsp)):
        slots["neighbors"] = ""
    for slot, prefix in slots.items():
        params = {"n_neighbors": _NEIGHBOURS, "method": "umap", "metric": "euclidean", "use_rep": f"X_{key}"}
        adata.uns[slot] = {f"{name}_key": prefix + name for name in graphs} | {"params": params | {"unconfound": key}}
        for name, graph in graphs.items():
            adata.obsp[prefix + name] = graph.copy()

    adata.uns.pop(f"dendrogram_{key}", None)  # scanpy's plots keep one, of the clusters that were there before
    markers = _markers(fit, dataset, adata, key)
    for slot in (f"{key}_markers", *["rank_genes_groups"] * _is_free(adata, "rank_genes_groups", key)):
        adata.uns.pop(slot, None)
        if markers is not None:
            adata.uns[slot] = dict(markers)


def _is_free(adata: Any, slot: str, key: str) -> bool:
    """Or holds an earlier result of ours under the same key."""
    return slot not in adata.uns or adata.uns[slot].get("params", {}).get("unconfound") == key


def _graphs(embedding: np.ndarray) -> dict[str, sparse.csr_matrix]:
    neighbours = nearest(embedding, _NEIGHBOURS - 1)
    n_rows, count = neighbours.shape
    lengths = [
        np.linalg.norm(embedding[neighbours[run]] - embedding[run, None], axis=2)
        for run in chunks(n_rows, count * embedding.shape[1])
    ]
    arrays = (np.concatenate(lengths).ravel(), neighbours.ravel(), np.arange(n_rows + 1) * count)
    return {
        "connectivities": sparse.csr_matrix(neighbour_graph(neighbours) / 2),
        "distances": sparse.csr_matrix(arrays, (n_rows, n_rows), np.float32),
    }


def _markers(fit: Fit, dataset: Dataset, adata: Any, key: str) -> dict[str, Any] | None:
    """As `rank_genes_groups` stores them, from the most raised down. None if the features are not in `var`."""
    rows = np.flatnonzero(fit.rows.labels != OUTLIER)
    rows = rows[some_rows(len(rows), _MOST_CELLS, np.random.default_rng(0))]
    clusters, labels = np.unique(fit.rows.labels[rows], return_inverse=True)
    confounder = fit.rows.confounder[rows]
    if fit.fitted.encoding.source.obsm is None:
        features = Readable.of(dataset, fit.fitted.encoding, rows).features
    elif getattr(adata, "X", None) is None or not adata.n_vars:
        return None
    else:  # the clusters were found in components, and are known by their genes
        with withheld():
            features = readable_of(as_dataset(adata)[rows], confounder, Choices("none", Inputs(), {}, True)).features
    table = description(features, labels, len(clusters), confounder)
    table = table[table["column"].isin(adata.var_names)]
    if table.empty:
        return None
    # The raised ones keep their order, and the most lowered come last, where scanpy's plots look for them.
    best = table.iloc[np.lexsort((-table["effect"].fillna(0).clip(upper=0), ~(table["effect"] > 0), table["cluster"]))]

    def by_cluster(column: str) -> np.recarray:
        values = best[column].to_numpy(object if column == "column" else np.float64).reshape(len(clusters), -1)
        return np.rec.fromarrays(list(values), dtype=[(str(cluster), values.dtype) for cluster in clusters])

    params = {"groupby": key, "reference": "rest", "method": "within groups", "use_raw": False, "unconfound": key}
    markers = {"params": params, **{field: by_cluster(column) for field, column in _MARKER_FIELDS.items()}}
    for field, column in _SHARE_FIELDS.items():
        if table[column].notna().all():
            shares = table.pivot(index="column", columns="cluster", values=column).astype(float)
            markers[field] = shares.set_axis(clusters.astype(str), axis=1).rename_axis(index=None)
    return markers
