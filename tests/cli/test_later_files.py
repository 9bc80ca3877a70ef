"""A later file that is laid out otherwise than that of the fit."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd

from tests.support import planted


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
    assert "largest gap" not in Path("drift.html").read_text("utf-8")
    np.testing.assert_array_equal(pd.read_csv("new.csv")["cluster"], pd.read_csv("out/labels.csv")["cluster"][is_first])
