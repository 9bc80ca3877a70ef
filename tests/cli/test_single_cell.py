import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

from tests.support import planted, quick
from unconfound import SCAB, Auto, FairMVC, InputError, Inputs, UnconfoundWarning, cluster_anndata, load, metrics
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.encoding.count_detection import looks_like_counts
from unconfound.encoding.counts import Counts, variable_genes

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def cells(container=sparse.csr_matrix):
    rng = np.random.default_rng(0)
    kind, batch = np.arange(300) % 3, rng.integers(2, size=300)
    rates = rng.lognormal(-1, 0.7, (3, 200))[kind] * rng.lognormal(0, 0.9, (2, 200))[batch]
    counts = rng.poisson(rates * rng.lognormal(0.5, 0.5, (300, 1))).astype(np.float32)
    obs = pd.DataFrame({"kind": kind, "batch": np.take(["a", "b"], batch)}, [f"cell{row}" for row in range(300)])
    return anndata.AnnData(container(counts), obs, pd.DataFrame(index=[f"gene{number}" for number in range(200)]))


def test_the_preparation_equals_a_dense_naive_one():
    X = cells().X.toarray().astype(float)
    X[0, 0] = 1e4  # to be clipped
    logs = np.log1p(X / X.sum(1, keepdims=True) * 1e4)
    scaled = ((logs - logs.mean(0)) / logs.std(0)).clip(max=10)
    left, singular, _ = np.linalg.svd(scaled - scaled.mean(0), full_matrices=False)
    _, found = Counts.fit(NamedMatrix(sparse.csr_array(X)), Confounder.read(None, X.shape), "X")
    np.testing.assert_allclose(np.abs(found[:, :5]), np.abs(left[:, :5] * singular[:5]), atol=1e-3)


def test_a_gene_that_only_differs_between_batches_is_not_variable():
    rng, batch = np.random.default_rng(0), np.arange(400) % 2
    rates = np.full((400, 60), 5.0)
    rates[:, 0], rates[:, 1] = 1 + 8 * batch, rng.choice([2, 8], 400)
    rates[:, 2:30] *= np.where(batch, 1.8, 0.2)[:, None] ** np.resize([0, 0, 0, 0.01], 28)
    counts = sparse.csr_array(rng.poisson(rates).astype(float))
    assert list(variable_genes(counts, batch, 1)) == [1]
    assert list(variable_genes(counts, np.zeros(400, int), 1)) == [0]


@pytest.mark.parametrize(
    ("method", "container"), [(Auto, sparse.csr_matrix), (SCAB, sparse.csc_matrix), (FairMVC, np.array)]
)
def test_raw_counts_are_recognised_and_the_result_can_be_written(method, container, tmp_path):
    """A method sees only the components, so each is tried with one container."""
    adata, model = cells(container), quick(method)
    before = adata.X.copy()
    assert cluster_anndata(adata, 3, confounder="batch", method=model) is None
    assert metrics.accuracy(adata.obs.kind, adata.obs.unconfound) > 0.97
    assert metrics.accuracy(adata.obs.kind, KMeans(3, n_init=3, random_state=0).fit_predict(before)) < 0.7
    assert not (before != adata.X).sum()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert again.uns["unconfound"]["params"]["confounder"] == "batch"
    np.testing.assert_allclose(again.obsm["X_unconfound"], model.transform(adata[:, ::-1]), atol=1e-3)


def test_whole_numbers_with_a_ceiling_are_not_counts():
    counts = cells().X.toarray()
    assert looks_like_counts(counts)
    assert not any(looks_like_counts(other) for other in (counts.clip(max=6), np.log1p(counts), counts - 1))


def test_a_later_batch_may_lack_a_few_genes():
    adata = cells()
    model = quick().fit(adata, confounder=adata.obs.batch)
    with pytest.warns(UnconfoundWarning, match="195 of the model's 200 genes .* lacks 5"):
        assert np.mean(model.predict(adata[:, 5:]) == model.labels_) > 0.98
    with pytest.raises(InputError, match="lacks 170"):
        model.predict(adata[:, 170:])


def test_a_copy_and_mistyped_names():
    adata = cells()
    assert "c" in cluster_anndata(adata, 3, confounder="batch", method=quick(), key_added="c", copy=True).obs
    assert "c" not in adata.obs
    adata.layers["counts"] = adata.X
    for wrong, meant in (({"confounder": "bacth"}, "batch"), ({"layer": "count"}, "counts")):
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            cluster_anndata(adata, 3, **wrong)


@pytest.mark.parametrize("place", ["", "--layer raw", "--obsm X_pca"])
def test_the_command_reads_h5ad_and_writes_a_copy(run, tmp_path, place):
    adata = cells()
    adata.layers["raw"], adata.obsm["X_pca"] = (
        adata.X.copy(),
        8.0 * np.eye(3)[adata.obs.kind] + planted(300, effect=0).X[:, :3] / 9,
    )
    adata.X = adata.X * (not place)
    adata.write_h5ad("cells.h5ad")
    before = (tmp_path / "cells.h5ad").read_bytes()
    run(f"cluster cells.h5ad --confounder batch -k 3 --out out --annotated --correct-to a {place}")
    run("predict out cells.h5ad --out again.csv")
    assert (tmp_path / "cells.h5ad").read_bytes() == before
    labels, copy = pd.read_csv("out/labels.csv", index_col=0), anndata.read_h5ad("out/annotated.h5ad")
    assert metrics.accuracy(adata.obs.kind, labels.cluster) > 0.97
    assert (
        copy.obs.unconfound.astype(int).tolist() == labels.cluster.tolist() == pd.read_csv("again.csv").cluster.tolist()
    )
    assert pd.read_parquet("out/corrected.parquet").shape == (300, 4 if "obsm" in place else 201)
    np.testing.assert_array_equal(load("out").predict(adata), labels.cluster)
    if not place:
        run("cluster cells.h5ad --confounder batch -k 3 --out out --overwrite --method kmeans")
        assert len(list((tmp_path / "out").iterdir())) == 10


def test_modalities_are_views(run):
    data = planted(effect=0)
    views = {"rna": data.X[:, :5], "protein": data.X[:, 5:]}

    def modalities():
        return {
            name: anndata.AnnData(pd.DataFrame(view).add_prefix("c", axis=0).add_prefix(name))
            for name, view in views.items()
        }

    mudata.MuData(modalities()).write("both.h5mu")
    run("cluster both.h5mu -k 3 --out out --annotated")
    with pytest.warns(UnconfoundWarning, match="No confounder"):
        expected = quick(Auto).fit_predict(views)
    np.testing.assert_array_equal(mudata.read_h5mu("out/annotated.h5mu").obs.unconfound.astype(int), expected)

    parts = modalities()
    parts["rna"].obs["batch"] = data.batch
    partial = mudata.MuData({"rna": parts["rna"], "protein": parts["protein"][:40:-1].copy()})
    cluster_anndata(partial, 3, confounder="batch", method=quick(FairMVC))
    assert metrics.accuracy(data.truth, partial.obs.unconfound[parts["rna"].obs_names]) > 0.95


def test_shuffled_metadata_is_joined_on_the_cell_names(run):
    adata = cells()
    adata.obs[::-1].rename_axis("cell").to_csv("about.csv")
    adata.write_h5ad("whole.h5ad")
    del adata.obs["batch"], adata.obs["kind"]
    adata.write_h5ad("bare.h5ad")
    run("cluster whole.h5ad --confounder batch -k 3 --method ruv --no-report --out whole")
    run("cluster bare.h5ad --metadata about.csv --confounder batch -k 3 --method ruv --no-report --out joined")
    pd.testing.assert_frame_equal(pd.read_csv("whole/labels.csv"), pd.read_csv("joined/labels.csv"))


def test_a_layer_of_counts_that_goes_unused_is_pointed_out(data):
    adata = anndata.AnnData(data.X, {"batch": data.batch}, layers={"counts": np.ones_like(data.X)})
    with pytest.warns(UnconfoundWarning, match="layer='counts'"):
        cluster_anndata(adata, 3, confounder="batch", method=quick())
    cluster_anndata(adata, 3, confounder="batch", method=quick(inputs=Inputs(matrix="numbers")))
