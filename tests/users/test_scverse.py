"""What scanpy, anndata and scikit-learn expect of a result."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scanpy

from tests.users.made_up import IDS, KIND, N_ROWS, assert_planted, cells, counts, measurements
from unconfound import PlainKMeans, cluster_anndata, load

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")


def test_the_most_lowered_markers_come_last():
    """scanpy's plots take them from the end of the list when n_genes is negative."""
    values = np.random.default_rng(0).normal(size=(N_ROWS, 20))
    values[:, :3] += 6 * (KIND == 0)[:, None]
    values[:, 3:6] -= 6 * (KIND == 0)[:, None]
    adata = cells(values, [f"gene{number}" for number in range(20)])
    cluster_anndata(adata, 2, confounder="batch", method="ruv")
    assert set(np.argsort(adata.uns["rank_genes_groups"]["scores"]["0"])[:3]) == {17, 18, 19}


def test_scanpy_can_filter_the_markers_when_x_is_scaled():
    """Without the shares of cells in the result, scanpy counts them in the scaled X and drops every marker."""
    adata = cells(np.random.default_rng(0).binomial(counts().astype(int), 0.2).astype(np.float32))
    adata.layers["counts"] = adata.X.copy()
    adata.raw = adata
    adata.X = scanpy.pp.scale(adata.X.toarray())
    cluster_anndata(adata, 3, confounder="batch", layer="counts", method="ruv")
    np.testing.assert_array_equal(adata.obs["unconfound_depth"], adata.layers["counts"].sum(1).A1)
    found = adata.layers["counts"][(adata.obs["unconfound"] == "1").to_numpy()].toarray() > 0
    np.testing.assert_allclose(adata.uns["rank_genes_groups"]["pts"]["1"][adata.var_names], found.mean(0), atol=1e-6)
    adata.write_h5ad("cells.h5ad")
    scanpy.tl.filter_rank_genes_groups(adata)
    assert pd.DataFrame(adata.uns["rank_genes_groups_filtered"]["names"]).notna().any().all()


def test_a_backed_anndata_is_clustered_into_a_copy():
    cells(counts()).write_h5ad("cells.h5ad")
    backed = anndata.read_h5ad("cells.h5ad", backed="r")
    assert_planted(cluster_anndata(backed, 3, confounder="batch", method="ruv", copy=True).obs["unconfound"])
    assert "unconfound" not in backed.obs
    backed.file.close()


def test_an_anndata_with_sparse_dask_chunks_is_clustered():
    """That is what anndata's lazy reading gives."""
    adata = cells(counts())
    adata.X = dask.array.from_array(adata.X, chunks=(50, -1), asarray=False)
    cluster_anndata(adata, 3, confounder="batch", method="ruv")
    assert_planted(adata.obs["unconfound"])


@pytest.mark.parametrize("other", [IDS, [[kind, -kind] for kind in KIND]], ids=["id", "vector"])
def test_feature_names_in_are_the_columns_that_fit_was_given(other):
    """A ColumnTransformer hands those names back to get_feature_names_out."""
    table = measurements().assign(other=other)
    model = PlainKMeans(3, random_state=0).fit(table)
    assert list(model.feature_names_in_) == list(table)
    assert len(model.get_feature_names_out(list(table))) == model.transform(table).shape[1]


def test_a_bound_that_is_set_after_the_fit_holds_in_predict_and_is_not_saved():
    table, group = measurements(shift=0), np.where(np.arange(N_ROWS) % 4, KIND == 0, KIND != 0)
    model = PlainKMeans(3, random_state=0).fit(table, confounder=group).set_params(max_gap=0.05)
    shares = pd.Series(group).groupby(model.predict(table, confounder=group)).mean()
    assert (shares - group.mean()).abs().max() <= 0.05 + 1e-9
    model.save("model")
    assert load("model").max_gap is None
    model.cut(2, table, confounder=group).save("model")
    assert load("model").max_gap == 0.05
