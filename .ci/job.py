"""Cluster the demo's table in a way that needs one extra, label it again and review it: `job.py EXTRA TABLE`."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound import Review, cli, load, metrics


def prepared(extra: str, table: pd.DataFrame) -> list[str]:
    """The input file, and the flags for it."""
    if extra == "anndata":
        import anndata

        anndata.AnnData(table.filter(like="marker"), table[["batch"]]).write_h5ad("in.h5ad")
        return ["in.h5ad"]
    if extra == "pretrained":
        import transformers

        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *table["kind"].unique()]
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained("encoder")
        Path("encoder/vocab.txt").write_text("\n".join(words))
        table = table.assign(note=table["kind"])
    table.drop(columns="kind").to_csv("in.csv")
    return ["in.csv", "--id", "cell", *(["--workers", "1"] if extra == "dask" else [])]


def check_review(model: object, table: pd.DataFrame) -> None:
    markers, kinds = table.filter(like="marker"), table["kind"].to_numpy()
    review = Review(model, markers, confounder=table["batch"])
    review.answer({row: kinds[row] for row in review.questions(12)})
    reviewed = review.to_model()
    assert (np.array(reviewed.names_)[reviewed.predict(markers)] == kinds).mean() > 0.9


if __name__ == "__main__":
    extra, table, home = sys.argv[1], pd.read_csv(sys.argv[2], index_col="cell"), Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        file, *reading = prepared(extra, table)
        reading += ["--text", "note", "--text-encoder", "encoder"] if extra == "pretrained" else []
        how = ["--method", "scab"] if extra == "deep" else ["--effort", "quick"]
        job = ["--confounder", "batch", "--clusters", "4", *how, "--no-report", "--out", "out"]
        assert cli.run(["cluster", file, *reading, *job]) == 0
        assert cli.run(["predict", "out", file, "--out", "again.csv"]) == 0
        labels, again = (pd.read_csv(name)["cluster"].to_numpy() for name in ("out/labels.csv", "again.csv"))
        assert (labels == again).all()
        assert metrics.accuracy(table["kind"], labels) > 0.9
        if extra in ("none", "deep"):
            check_review(load("out"), table)
        os.chdir(home)
