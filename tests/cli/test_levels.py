import json
from pathlib import Path

import pandas as pd
import pytest

from tests.methods.test_levels import is_nested, with_junk
from tests.support import customers, shares
from unconfound import load, metrics
from unconfound.workflow import large_files


def test_a_file_alone_is_enough(run, table):
    table[table.batch == "b0"].drop(columns=["batch", "kind"]).to_csv("in.csv", index=False)
    outcome = run("cluster in.csv --out out --id name")
    assert "Warning" not in outcome.err
    assert "`unconfound cut` gives other numbers of clusters" in outcome.out
    assert metrics.ari(table.kind[table.batch == "b0"].to_numpy(), pd.read_csv("out/labels.csv").cluster) == 1


@pytest.mark.parametrize("large", [False, True])
def test_a_result_is_cut_with_or_without_its_input(run, table, monkeypatch, large):
    monkeypatch.setattr(large_files, "LARGE", 0 if large else 2**40)
    run("cluster in.csv --id name --confounder batch --drop kind -k 3 --out out --no-report")
    levels, labels = (pd.read_csv(f"out/{name}.csv", dtype={"name": str}) for name in ("levels", "labels"))
    assert levels.name.equals(table.name)
    assert levels.k3.equals(labels.cluster)
    assert "There is no audit" in run("cut out -k 7 --out bare").err
    run("cut out in.csv -k 7 --out whole")
    run("predict bare in.csv --out again.csv")
    files = ("bare/labels.csv", "whole/labels.csv", "again.csv")
    bare, whole, again = (pd.read_csv(file, dtype={"name": str})[["name", "cluster"]] for file in files)
    assert bare.equals(whole)
    assert bare.equals(again)
    assert is_nested(labels.cluster, bare.cluster)
    assert load("whole").n_clusters_ == bare.cluster.nunique() == 7
    assert Path("whole/report.html").exists()
    assert "can be cut into 1 to" in run("cut out in.csv -k 700 --out other", 2).err
    assert "would be lost" in run("cut out -k 2 --out out --overwrite", 2).err


def test_a_bounded_result_asks_for_its_input(run):
    X, people = customers()
    pd.DataFrame(X, columns=list("abcdef")).assign(sex=people.sex).to_csv("in.csv", index=False)
    run("cluster in.csv --sensitive sex --max-gap 0.03 -k 3 --method kmeans --out out --no-report")
    assert "give the input file" in run("cut out -k 4 --out cut", 2).err
    assert "is met, as verified by counting" in run("cut out in.csv -k 4 --out cut --no-report").out
    within, overall = shares(pd.read_csv("cut/labels.csv").cluster, people.sex)
    assert (within - overall).abs().max(axis=None) <= 0.03 + 1e-12


@pytest.mark.parametrize("large", [False, True])
def test_outliers_and_a_least_size(run, monkeypatch, large):
    monkeypatch.setattr(large_files, "LARGE", 0 if large else 2**40)
    data = with_junk()
    data.frame.assign(batch=data.batch).to_csv("in.csv", index=False)
    run("cluster in.csv --confounder batch -k 4 --outliers --min-size 300 --scale none --out out")
    labels = pd.read_csv("out/labels.csv").cluster
    assert (labels[:45] == -1).mean() >= 0.9
    assert labels[labels >= 0].value_counts().min() >= 300
    assert "Cluster sizes: -1: " in run("predict out in.csv --out again.csv").out


def test_a_cut_remembers_that_the_attribute_is_sensitive(run, table):
    run("cluster in.csv --id name --sensitive batch --drop kind -k 3 --method ruv --out out --no-report")
    run("cut out in.csv -k 2 --out cut --no-report")
    assert json.loads(Path("cut/audit.json").read_text())["sensitive"] is True
