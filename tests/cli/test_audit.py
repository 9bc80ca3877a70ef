import hashlib
import json
from pathlib import Path

import anndata
import pandas as pd
import pytest

CLUSTER = "cluster in.csv --id name --confounder batch --drop kind --out out"


def record(folder):
    return json.loads(Path(folder, "audit.json").read_text())


def test_a_run_records_how_to_repeat_it(run, table):
    run(f"{CLUSTER} --clusters auto --stability 2")
    found = record("out")
    assert found["run"]["command"] == f"unconfound {CLUSTER} --clusters auto --stability 2"
    assert found["run"]["checksums"] == {"in.csv": hashlib.sha256(Path("in.csv").read_bytes()).hexdigest()}
    assert (found["count"]["chosen"], found["stability"]["refits"]) == (3, 2)
    assert pd.read_csv("out/labels.csv").stability.mean() > 0.9
    assert found["run"]["checksums"]["in.csv"] in Path("out/report.html").read_text("utf-8")
    run(f"{CLUSTER} --clusters 3 --method kmeans --no-report --overwrite")
    assert record("out")["count"] is None
    assert not Path("out/report.html").exists()


def test_a_result_audits_the_same_from_its_files(run, table):
    run(f"{CLUSTER} --clusters 3 --no-report")
    run(
        "audit in.csv --id name --confounder batch --drop kind --no-report --out again "
        "--metadata out/labels.csv --labels cluster --embedding out/embedding.parquet"
    )
    first, again = (record(folder)["confounders"][0] for folder in ("out", "again"))
    assert first["shares"] == again["shares"]
    assert first["embedding"]["mixing"] == pytest.approx(again["embedding"]["mixing"], abs=0.01)


def test_a_sorted_labels_file_is_put_back_in_order(run, table):
    table.drop(columns="name").to_csv("plain.csv", index=False)
    pd.DataFrame({"row": range(1, 241), "cluster": table.kind}).sort_values("cluster").to_csv("labels.csv", index=False)
    run("audit plain.csv --metadata labels.csv --labels cluster --truth kind --confounder batch --out out --no-report")
    assert record("out")["truth"]["accuracy"]["clusters"] == 1


def test_the_report_repeats_the_warnings_of_the_run(run, table):
    table.assign(batch=table.batch.mask(table.index < 20)).to_csv("in.csv", index=False)
    run(f"{CLUSTER} --clusters 3 --method kmeans")
    assert "is unknown (empty" in Path("out/report.html").read_text("utf-8")


def test_labels_and_groups_alone_are_enough(run, table):
    table[["kind", "batch"]].to_csv("two.csv", index=False)
    out = run("audit two.csv --labels kind --sensitive batch --out out").out
    assert "Largest gap in 'batch'" in out
    assert "k-means" not in out
    assert "already holds" in run("audit two.csv --labels kind --sensitive batch --out out", 2).err


def test_the_labels_and_the_embedding_are_no_features(run, table):
    run("audit in.csv --id name --labels kind --confounder batch --embedding a_level,b_level --no-report --out out")
    names = {trait["name"] for profile in record("out")["profiles"] for trait in profile["traits"]}
    assert names
    assert not names & {"kind", "a_level", "b_level"}


def test_single_cell_files_bring_their_embedding(run, data):
    obs = pd.DataFrame({"leiden": data.truth.astype(str), "batch": data.batch}, index=map(str, range(240)))
    anndata.AnnData(data.X, obs, obsm={"X_pca": data.X[:, :4]}).write_h5ad("in.h5ad")
    run("audit in.h5ad --labels leiden --confounder batch --embedding X_pca --no-report --out out")
    assert record("out")["confounders"][0]["embedding"]["linear_probe"] > 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit in.csv --labels knid --confounder batch --out out", "Did you mean 'kind'"),
        ("audit in.csv --labels name --confounder batch --out out", "identifiers"),
        ("audit in.csv --labels kind --out out", "--confounder"),
        (f"{CLUSTER} --clusters 12-2", "or a range"),
        (f"{CLUSTER} --clusters 3 --stability 1000", "refits from 0 to"),
    ],
)
def test_bad_input_writes_nothing(run, table, line, message):
    assert message in run(line, 2).err
    assert not Path("out").exists()
