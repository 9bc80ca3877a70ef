"""`describe` beside scanpy's Wilcoxon test, on made-up sparse counts: `python -m benchmarks.markers`."""

import time

import anndata
import numpy as np
import pandas as pd
import scanpy
from scipy import sparse

from unconfound import describe

N_CELLS, N_GENES, N_CLUSTERS, N_BATCHES = 100_000, 2_000, 12, 4
N_MARKERS = 20  # of each cluster


def cells() -> anndata.AnnData:
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(N_CLUSTERS, size=N_CELLS), rng.integers(N_BATCHES, size=N_CELLS)
    rates = rng.lognormal(-3, 1.2, N_GENES) * np.where(np.arange(N_GENES) // N_MARKERS == np.c_[:N_CLUSTERS], 6, 1)
    effects = rng.lognormal(0, 0.3, (N_BATCHES, N_GENES))
    blocks = np.array_split(np.arange(N_CELLS), 20)
    counts = [sparse.csr_matrix(rng.poisson(rates[kind[rows]] * effects[batch[rows]]), dtype="f4") for rows in blocks]
    obs = pd.DataFrame({"kind": kind, "batch": batch}, np.arange(N_CELLS).astype(str)).astype(str).astype("category")
    return anndata.AnnData(sparse.vstack(counts), obs, pd.DataFrame(index=[f"gene{n}" for n in range(N_GENES)]))


def ours(adata: anndata.AnnData) -> pd.DataFrame:
    return describe("kind", adata, confounder="batch")[["cluster", "feature"]]


def wilcoxon(adata: anndata.AnnData) -> pd.DataFrame:
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    scanpy.tl.rank_genes_groups(adata, "kind", method="wilcoxon")
    return scanpy.get.rank_genes_groups_df(adata, None)[["group", "names"]].set_axis(["cluster", "feature"], axis=1)


def main() -> None:
    adata = cells()
    print(f"{adata.X.nnz / N_CELLS / N_GENES:.1%} of the counts are over 0")
    for method in (ours, wilcoxon):
        method(adata[:2_000].copy())  # imports and compiles
        start = time.perf_counter()
        table = method(adata.copy())
        seconds = time.perf_counter() - start
        best = table.groupby("cluster", observed=True).head(10)
        is_marker = best["feature"].str[4:].astype(int) // N_MARKERS == best["cluster"].astype(int)
        print(f"{method.__name__}: {seconds:.1f} s; {is_marker.mean():.0%} of each cluster's first ten are its markers")


if __name__ == "__main__":
    main()
