"""The public functions that are not estimators: `audit`, `compare` and `cluster_anndata`."""
