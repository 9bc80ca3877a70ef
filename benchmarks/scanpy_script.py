"""What a scanpy user would run in place of the command: counts to Harmony, Leiden and a UMAP."""

import sys

import harmonypy
import scanpy

data = scanpy.read_h5ad(sys.argv[1])
scanpy.pp.normalize_total(data, target_sum=1e4)
scanpy.pp.log1p(data)
scanpy.pp.scale(data, max_value=10)
scanpy.pp.pca(data, 50)
corrected = harmonypy.run_harmony(data.obsm["X_pca"], data.obs, "c", verbose=False).Z_corr
data.obsm["X_harmony"] = corrected if len(corrected) == len(data) else corrected.T
scanpy.pp.neighbors(data, use_rep="X_harmony")
scanpy.tl.leiden(data, flavor="igraph", n_iterations=2)
scanpy.tl.umap(data)
data.obs["leiden"].to_csv("leiden.csv")
