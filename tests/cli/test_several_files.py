"""Several inputs, or a folder of them, as one table."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from unconfound import InputError, UnconfoundWarning
from unconfound.data.dataset import FOLDER
from unconfound.io.assembly import Columns, for_fit
from unconfound.io.table import ReadOptions

FIT = "--confounder file --id name --drop batch,kind --method kmeans -k 3 --no-report"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(first, *more, **flags):
    return for_fit(
        Path(first), ReadOptions(), Columns(**{"confounders": ["file"], **flags}, more_inputs=[*map(Path, more)])
    )


def save(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(columns)
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)


def save_cells(name, genes, values):
    Path(name).parent.mkdir(exist_ok=True)
    matrix = sparse.csr_matrix(np.array(values, np.float32))
    cells = anndata.AnnData(matrix, pd.DataFrame(index=["AA", "CC"]), pd.DataFrame(index=list(genes)))
    cells.obsm["pca"] = np.array(values, float)[:, :2]
    cells.write_h5ad(name)


def test_the_commands_take_files_or_their_folder(run, table):
    Path("sites").mkdir()
    table[:100].to_csv("sites/2.csv", index=False)
    table[100:].iloc[:, ::-1].to_csv("sites/10.csv", index=False, sep=";")
    Path("sites/README.txt").write_text("Two sites.")
    run(f"cluster sites/2.csv sites/10.csv {FIT} --out sites/out")
    assert "'README.txt'" in run(f"cluster sites {FIT} --out again").err
    labels = pd.read_csv("sites/out/labels.csv", dtype={"name": str})
    assert labels["name"].tolist() == table["name"].tolist()
    assert Path("again/labels.csv").read_text() == Path("sites/out/labels.csv").read_text()
    shares = json.loads(Path("again/audit.json").read_text())["confounders"][0]["shares"]
    assert dict(zip(shares["groups"], np.sum(shares["counts"], 0), strict=True)) == {"2.csv": 100, "10.csv": 140}
    run("predict again sites/2.csv sites/10.csv --out new.csv")
    assert pd.read_csv("new.csv")["cluster"].tolist() == labels["cluster"].tolist()
    assert "one file" in run(f"cluster a.h5ad b.h5ad {FIT} --annotated --out no", 2).err


def test_formats_mix_and_columns_go_by_name():
    save("a.csv", x=[1, 2], y=[3, 4], lot=[1, 2], note=["p", "q"])
    save("b.parquet", y=[7, 8], lot=[1, 2], x=[5, 6])
    data = read("a.csv", "b.parquet", confounders=["lot"], drop=["note"])
    assert data.dataset.views["X"].to_dict("list") == {"x": [1, 2, 5, 6], "y": [3, 4, 7, 8]}
    assert data.confounder["lot"].tolist() == ["1", "2", "1", "2"]
    for inputs, message in [(["a.csv", "b.parquet"], "Only one of.*'note'"), (["a.csv", "./a.csv"], "twice")]:
        with pytest.raises(InputError, match=message):
            read(*inputs)


def test_folders_name_files_and_columns_and_a_sheet_describes_them():
    save("in/day=1/rows.csv", x=[1, 2])
    save("in/day=2/rows.csv", x=[3])
    save("in/sheet.csv", file=["day=2/rows.csv", "day=1/rows.csv"], donor=["bo", "al"])
    data = read("in", confounders=["day", "donor"], metadata=Path("in/sheet.csv"))
    assert data.confounder.to_dict("list") == {"day": ["1", "1", "2"], "donor": ["al", "al", "bo"]}


def test_cells_are_matched_by_gene_and_keep_distinct_names():
    save_cells("in/a.h5ad", "pqr", [[1, 2, 3], [4, 5, 6]])
    save_cells("in/b.h5ad", "rsp", [[7, 8, 9], [10, 11, 12]])
    data = read("in", embedding="pca")
    view = data.dataset.views["X"]
    assert view.columns == ["p", "r"]
    assert view.matrix.toarray().tolist() == [[1, 3], [4, 6], [9, 7], [12, 10]]
    assert data.ids.tolist() == ["a.h5ad:AA", "a.h5ad:CC", "b.h5ad:AA", "b.h5ad:CC"]
    assert data.embedding[:, 0].tolist() == [1, 4, 7, 10]
    save_cells("c.h5ad", "pxy", np.ones((2, 3)))
    with pytest.warns(UnconfoundWarning, match="named alike"):
        read("in", "c.h5ad")
    save("in/about.csv", x=[1])
    with pytest.raises(InputError, match=r"several kinds.*\*\.h5ad"):
        read("in")


def test_images_are_found_from_each_input(tmp_path):
    for site in "ab":
        save(f"{site}/t.csv", photo=["p.png"])
        Image.new("L", (2, 2)).save(f"{site}/p.png")
    view = read("a/t.csv", "b/t.csv").dataset.views["X"]
    assert [Path(view.attrs[FOLDER], each) for each in view["photo"]] == [Path("a/p.png"), Path("b/p.png")]
    assert read("a", confounders=[]).ids.tolist() == ["p.png"]  # a folder of images with a table about them
