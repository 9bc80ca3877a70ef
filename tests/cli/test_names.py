import json
from pathlib import Path

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scanpy
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from tests.support import quick
from unconfound import RUV, cluster_anndata, describe, load

LINE = "cluster in.csv --id name --confounder batch --drop kind -k 3 --out out"


def test_a_result_has_traits_names_and_a_map(run, table):
    run(f"{LINE} --method ruv --no-report")
    labels, traits = pd.read_csv("out/labels.csv"), pd.read_csv("out/cluster_traits.csv")
    expected = describe(labels["cluster"], table.filter(like="level"), confounder=table["batch"])
    best = [
        each.groupby("cluster").head(2)[["feature", "effect", "q"]].reset_index(drop=True)
        for each in (traits, expected)
    ]
    pd.testing.assert_frame_equal(*best, check_dtype=False)
    assert list(labels["cluster_name"]) == [load("out").names_[cluster] for cluster in labels["cluster"]]
    assert list(pd.read_csv("out/map_coordinates.csv")["name"]) == list(labels["name"])


def test_rows_that_are_not_drawn_lie_among_their_own_cluster(run, table, monkeypatch):
    monkeypatch.setattr("unconfound.report.maps._MOST_POINTS", 60)
    monkeypatch.setattr("unconfound.report.maps._FEWEST_FOR_TSNE", 10)
    run(f"{LINE} --method ruv --no-report")
    places = pd.read_csv("out/map_coordinates.csv")[["x", "y"]]
    labels = pd.read_csv("out/labels.csv")["cluster"]
    centres = places.groupby(labels).mean().to_numpy()
    assert list(np.linalg.norm(places.to_numpy()[:, None] - centres, axis=2).argmin(1)) == list(labels)


def test_names_from_a_file_reach_every_output(run, table):
    table.rename(columns={"name": "id"}).to_csv("in.csv", index=False)
    run(f"{LINE.replace('--id name', '--id id')} --method ruv --shareable")
    before = pd.read_csv("out/labels.csv", dtype=str)
    Path("names.csv").write_text('Cluster;Name\n0;NA\n2;"=1+1 </script>, \\1"\n')
    run("name out names.csv")
    names = load("out").names_
    assert (names[0], names[2]) == ("NA", "=1+1 </script>, \\1")
    assert "Cluster sizes: 0 (NA): " in run("predict out in.csv --out again.csv --explain why.csv").out
    run("cut out -k 3 --out same")
    for path in ("out/labels.csv", "out/cluster_traits.csv", "again.csv", "same/labels.csv"):
        assert set(pd.read_csv(path, keep_default_na=False)["name"]) == {"NA", names[1], f"'{names[2]}"}
    pd.testing.assert_frame_equal(pd.read_csv("out/labels.csv", dtype=str).iloc[:, :3], before.iloc[:, :3])
    assert [each["name"] for each in json.loads(Path("out/audit.json").read_text())["profiles"]] == names
    for page in ("report", "report_shareable"):
        assert "=1+1 &lt;/script&gt;, \\1" in Path(f"out/{page}.html").read_text()
    assert len(pd.read_csv("why.csv")) == 5 * len(table)
    run("name out out/cluster_names.csv")
    assert load("out").names_ == names


def test_names_from_an_older_copy_change_only_what_was_typed(run, table):
    run(f"{LINE} --method ruv --no-report")
    older, own = pd.read_csv("out/cluster_names.csv"), load("out").names_
    Path("newer.csv").write_text("level,cluster,name\n3,0,newer\n")
    run("name out newer.csv")
    older.loc[(older["level"] == 3) & (older["cluster"] == 1), "name"] = "typed"
    older.to_csv("older.csv", index=False)
    run("name out older.csv")
    assert load("out").names_ == ["newer", "typed", own[2]]
    Path("back.csv").write_text('level,cluster,name\n3,0,""\n')
    run("name out back.csv")
    assert load("out").names_ == [own[0], "typed", own[2]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n0,x\n", "needs the columns"),
        ("cluster,name\n7,x\n", "Row 1"),
        ("cluster,name\n0,x\n0,y\n", "second name"),
    ],
)
def test_a_wrong_file_of_names_changes_nothing(run, table, content, cause):
    run(f"{LINE} --method ruv --no-report")
    before = Path("out/model.safetensors").read_bytes()
    Path("names.csv").write_text(content)
    assert cause in run("name out names.csv", expect=2).err
    assert Path("out/model.safetensors").read_bytes() == before


def test_the_shareable_report_holds_no_id_or_cell(run, table):
    table = table.assign(name=[f"person-{row}" for row in range(240)])
    table.loc[7, "a_level"] = 1e7  # a warning names this row
    table.to_csv("in.csv", index=False)
    run(f"{LINE} --method ruv --shareable")
    whole, shareable = (
        Path(f"out/{page}.html").read_text().partition("</main>")[0] for page in ("report", "report_shareable")
    )
    typical = json.loads(Path("out/audit.json").read_text())["profiles"][0]["typical"][0]
    for private in ("person-", '"places"', "in.csv", "row 8", *typical["cells"].values()):
        assert private in whole
        assert private not in shareable


def test_auto_corrects_the_features(run, table):
    run(f"{LINE} --correct-to b1 --no-report")
    given = table.filter(like="level")
    corrected = pd.read_parquet("out/corrected.parquet")[list(given)]
    is_target = table["batch"] == "b1"
    np.testing.assert_allclose(corrected[is_target], given[is_target], atol=1e-6)
    expected = given[is_target].groupby(table["kind"]).mean().loc[table["kind"]].to_numpy()
    assert (corrected - expected).abs().mean().mean() < 1 < (given - expected).abs().mean().mean()
    run(f"{LINE.replace('--out out', '--out plain')} --no-report")
    assert Path("plain/labels.csv").read_text() == Path("out/labels.csv").read_text()
    table[~is_target].to_csv("others.csv", index=False)
    run("predict out others.csv --out a.csv --corrected b.csv --correct-to b1")
    assert (pd.read_csv("b.csv")[list(given)] - expected[~is_target]).abs().mean().mean() < 1


def test_scanpy_plots_what_cluster_anndata_leaves(tmp_path):
    matplotlib.use("agg")
    kind = np.arange(120) % 3
    rates = np.where(np.arange(150) // 10 == kind[:, None], 15.0, 1.0)
    cells = anndata.AnnData(sparse.csr_matrix(np.random.default_rng(0).poisson(rates), dtype=np.float32))
    cells.var_names = [f"GENE{number}" for number in range(150)]
    cells.obs["batch"] = pd.Categorical(np.arange(120) // 60)
    for n_clusters in (2, 3):  # the second takes the place of the first
        cluster_anndata(cells, n_clusters, confounder="batch", method=quick(RUV))
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    markers = scanpy.get.rank_genes_groups_df(cells, cells.obs["unconfound"].iloc[1])
    assert set(markers["names"][:10]) == set(cells.var_names[10:20])
    scanpy.pl.rank_genes_groups_dotplot(cells, n_genes=2, dendrogram=False, show=False)
    scanpy.pl.tsne(cells, color="unconfound_name", edges=True, show=False)
    nearest = kneighbors_graph(cells.obsm["X_unconfound"], 14, mode="distance")
    np.testing.assert_allclose(scanpy.Neighbors(cells).distances.toarray(), nearest.toarray(), rtol=1e-4)

    cells.obsm["X_tsne"], cells.uns["rank_genes_groups"] = np.ones((120, 2)), {"params": {"method": "theirs"}}
    cluster_anndata(cells, 3, confounder="batch", method=quick(RUV))
    assert (cells.obsm["X_tsne"] == 1).all()
    assert cells.uns["rank_genes_groups"] == {"params": {"method": "theirs"}}


@pytest.mark.parametrize("weights", ["", "--weights weight"])
def test_an_array_is_named_by_the_texts_in_its_metadata_and_rare_words_are_not_shared(run, weights):
    rng, kind = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 60, 4])
    np.save("emb.npy", rng.normal(size=(3, 64))[kind] + rng.normal(0, 0.2, (124, 64)))
    sentences = ["when does my flight land", "how do i bake the bread", "is my dropsy a grave illness"]
    texts = [f"{sentences[own]} {row}" for row, own in enumerate(kind)]
    pd.DataFrame({"text": texts, "weight": rng.uniform(1, 3, 124)}).to_csv("rows.csv", index=False)
    run(f"cluster emb.npy --metadata rows.csv {weights} -k 3 --method kmeans --no-report --shareable --out out")
    names = pd.read_csv("out/labels.csv")["name"]
    assert "flight" in names[0]
    assert "bread" in names[60]
    page = Path("out/report_shareable.html").read_text("utf-8")
    assert "flight" in page
    assert not any(word in page for word in ("dropsy", "illness"))
    run("cluster emb.npy --metadata rows.csv --drop text -k 3 --method kmeans --no-report --out dropped")
    assert "flight" not in Path("dropped/audit.json").read_text("utf-8")
