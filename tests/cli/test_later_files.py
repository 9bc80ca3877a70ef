"""A later file that is laid out otherwise than that of the fit."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from tests.support import planted
from unconfound import load


def test_a_layer_of_the_fit_may_be_the_main_matrix_of_one_new_batch(run):
    data = planted()
    names = [f"cell{row}" for row in range(240)]
    obs = pd.DataFrame({"batch": pd.Categorical(data.batch)}, names)
    anndata.AnnData(np.zeros_like(data.X), obs, layers={"values": data.X}).write_h5ad("old.h5ad")
    is_first = data.batch == "b0"
    anndata.AnnData(data.X[is_first], obs[is_first].assign(batch="June")).write_h5ad("new.h5ad")
    run("cluster old.h5ad --layer values --confounder batch -k 3 --no-report --out out")
    assert "pass --layer X" in run("predict out new.h5ad --out new.csv", expect=2).err
    said = run("predict out new.h5ad --layer X --adapt --out new.csv --report drift.html").err
    assert "1 new group: 'June'" in said
    assert "in one group of batch, June" in Path("drift.html").read_text("utf-8")
    np.testing.assert_array_equal(pd.read_csv("new.csv")["cluster"], pd.read_csv("out/labels.csv")["cluster"][is_first])


@pytest.fixture
def vectors(run):
    """The rows of a .npy file as a column of vectors, and a result of that file in `out`."""
    X = planted().X
    np.save("old.npy", X)
    run("cluster old.npy --method kmeans -k 3 --drop 2 --no-report --out out")
    return pd.DataFrame({"name": [f"row{row}" for row in range(len(X))], "site": "a", "vector": list(X)})


@pytest.mark.parametrize("flags", ["", "--id name --explain why.csv --report drift.html", "--partitioned"])
def test_a_column_of_vectors_stands_for_the_matrix_of_the_fit(run, vectors, flags):
    vectors.assign(place=[[0.5, 1.5]] * len(vectors)).to_parquet("new.parquet")
    run(f"predict out new.parquet --out labels.parquet {flags}")
    fitted = pd.read_csv("out/labels.csv")["cluster"]
    np.testing.assert_array_equal(pd.read_parquet("labels.parquet")["cluster"], fitted)
    np.testing.assert_array_equal(load("out").predict(vectors), fitted)


def test_a_table_that_cannot_stand_for_the_matrix_of_the_fit_is_told_what_can(run, vectors):
    column = vectors["vector"]
    tables = {
        "shorter": vectors.assign(vector=[vector[1:] for vector in column]),
        "longer": vectors.assign(vector=[np.append(vector, 1.0) for vector in column]),
        "two": vectors.assign(other=column),
        "named": pd.DataFrame(np.stack(column)).add_prefix("x"),
    }
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet")
        said = run(f"predict out {name}.parquet --out labels.csv", expect=2).err
        assert "columns without names" in said
        assert f"the only column of vectors of {len(column[0])} numbers" in said


def test_rules_cannot_name_the_numbers_in_a_column_of_vectors(run, vectors):
    vectors.to_parquet("new.parquet")
    assert "has none of those names" in run("export out new.parquet", expect=2).err
