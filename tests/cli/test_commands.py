import errno
import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from unconfound import FairMVCRecipe, SCABRecipe, load, metrics
from unconfound.deep import checkpoints, trainer
from unconfound.io import model_file
from unconfound.methods.auto.recipe import EFFORTS, AutoRecipe
from unconfound.workflow import cluster

CLUSTER = "cluster in.csv --confounder batch --id name --truth kind --clusters 3 --out out"
PLAIN = "--method kmeans --no-report"  # for a test of neither the fit nor the report


def labels(path="out/labels.csv"):
    return pd.read_csv(path, dtype={"name": str})


def figures(outcome, pattern):
    return [float(figure) for figure in re.search(pattern, outcome.out).groups()]


def files():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_run_writes_its_files_and_compares_with_kmeans(run, table):
    outcome = run(CLUSTER)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "audit.json",
        "cluster_names.csv",
        "cluster_traits.csv",
        "embedding.parquet",
        "labels.csv",
        "levels.csv",
        "map_coordinates.csv",
        "model.safetensors",
        "report.html",
        "unconfound_files.json",
    ]
    assert list(labels()) == ["name", "cluster", "confidence", "cluster_name"]
    assert labels().name.tolist() == table.name.tolist()
    assert metrics.accuracy(table.kind, labels().cluster) > 0.97
    ours, kmeans = figures(outcome, r"leakage of 'batch' is (\S+) .* k-means leaks (\S+)\.")
    assert ours < 0.05 < 0.8 < kmeans
    assert f"0: {(labels().cluster == 0).sum()} rows" in outcome.out
    assert all(said in outcome.err for said in ("read as 3 groups", "is standardised", "100%"))

    model = load("out/model.safetensors")
    assert list(model.feature_names_in_) == list(table)[:8]
    np.testing.assert_array_equal(model.predict(table), labels().cluster)
    np.testing.assert_allclose(pd.read_parquet("out/embedding.parquet").iloc[:, 1:], model.transform(table), atol=1e-5)


def test_the_truth_column_only_scores(run, table):
    run(f"{CLUSTER} --no-report")
    run(CLUSTER.replace("--truth", "--drop") + "2 --no-report")
    assert Path("out/labels.csv").read_bytes() == Path("out2/labels.csv").read_bytes()


def test_predict_matches_columns_by_name_and_needs_no_confounder(run, table):
    run(f"{CLUSTER} --no-report")
    table.drop(columns="batch").iloc[::-1, ::-1].assign(note="x").to_csv("new.csv", index=False)
    run("predict out/model.safetensors new.csv --out new_labels.csv")
    pd.testing.assert_frame_equal(
        labels("new_labels.csv").drop(columns="novelty")[::-1].reset_index(drop=True), labels()
    )
    table[:1].to_parquet("one.parquet")
    run("predict out one.parquet --out one_label.parquet")
    assert pd.read_parquet("one_label.parquet").iloc[0].tolist()[:2] == labels().iloc[0].tolist()[:2]
    table.drop(columns="c_level").to_csv("short.csv", index=False)
    assert "'c_level'" in run("predict out short.csv --out x.csv", expect=2).err
    table.assign(a_level=table.a_level * 100).to_csv("far.csv", index=False)
    assert "lie far" in run("predict out far.csv --out x.csv").err
    assert "would be lost" in run("predict out far.csv --out far.csv --overwrite", expect=2).err
    assert "must name a .csv" in run("predict out in.csv --out x.xlsx", expect=2).err
    assert "model first" in run("predict in.csv out --out y.csv", expect=2).err


def test_every_format_gives_the_same_labels(run, table, data):
    how = "--clusters 3 --no-report --overwrite"
    run(f"cluster in.csv --confounder batch --id name --drop kind {how} --out out")
    numbered = np.column_stack([data.X, pd.factorize(data.batch)[0]])
    table.to_parquet("in.parquet")
    np.savez("in.npz", X=data.X, batch=data.batch.astype(str), kind=data.truth)
    np.save("in.npy", numbered)
    np.savetxt("bare.csv", numbered, delimiter=",")
    table.drop(columns=["name", "kind"]).to_csv("indexed.csv")
    for source, more in [
        ("in.parquet --confounder batch", "--drop name --drop kind"),
        ("in.npz --confounder batch", ""),
        ("in.npy --confounder 9", ""),
        ("bare.csv --no-header --confounder 9", ""),
        ("indexed.csv --confounder batch", ""),
    ]:
        run(f"cluster {source} {more} {how} --out other")
        assert labels("other/labels.csv").cluster.equals(labels().cluster), source
        run(f"predict other {source.split(' --confounder')[0]} --out again.csv --overwrite")
        assert labels("again.csv").cluster.equals(labels().cluster), source


def test_columns_without_names_go_by_position_between_python_and_the_command(run, table, data):
    np.savetxt("bare.csv", np.column_stack([pd.factorize(data.batch)[0], data.X]), delimiter=",")
    run("cluster bare.csv --no-header --confounder 1 --clusters 3 --no-report --out out")
    model = load("out/model.safetensors")
    np.testing.assert_array_equal(model.predict(pd.read_csv("bare.csv", header=None)), labels().cluster)
    model.set_params(categorical=None).fit(data.X, confounder=data.batch).save("array.safetensors")
    np.save("new.npy", data.X)
    run("predict array.safetensors new.npy --out new.csv")
    np.testing.assert_array_equal(labels("new.csv").cluster, model.labels_)


@pytest.mark.parametrize(
    ("change", "flags", "said"),
    [
        (lambda t: t.assign(batch=["lonely", *t.batch[1:]]), "", "groups of one row: 'lonely'"),
        (lambda t: t.assign(batch=["", "NA", *t.batch[2:]]), "", "in 2 of 240 rows"),
        (lambda t: t.assign(batch=t.index / 7), "", "read as continuous"),
        (lambda t: t.assign(batch=t.index % 3 / 2), f"--categorical batch {PLAIN}", "3 groups: '0.0', '0.5', '1.0'"),
        (lambda t: t.assign(batch=t.index), f"--continuous batch {PLAIN}", "read as continuous"),
        (lambda t: t.assign(site=t.batch == "b0"), "--confounder site", "'site' is read as 2 groups"),
        (lambda t: t.assign(twin=t.batch.str[1]), "--no-report", "copies of 'batch': 'twin'"),
        (lambda t: t.assign(name="same", constant=1), "--no-report", "240 rows and 9 features"),
        (lambda t: t.iloc[[0, 1, 2] * 5].assign(batch=list("aaabbbaaabbbaaa")), "-k 5", "of 5 got any rows"),
        (lambda t: t.assign(batch="[bold]" + t.batch), PLAIN, "'[bold]b0'"),
    ],
)
def test_odd_tables_are_labelled_and_the_oddity_is_told(run, table, change, flags, said):
    changed = change(table)
    changed.to_csv("in.csv", index=False)
    assert said in run(f"{CLUSTER.replace('--clusters 3', '') if '-k' in flags else CLUSTER} {flags}").err
    assert labels().name.tolist() == changed.name.tolist()
    assert np.isfinite(labels().confidence).all()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "batch",
            "bacth",
            "no column 'bacth'. Did you mean 'batch'? If it is in another file, pass that as --metadata",
        ),
        ("name", "Name", "Did you mean 'name'?"),
        ("batch", "name", "240 different values"),
        ("batch", "3", "--no-header"),
        ("--truth kind", "--continuous batch", "cannot be continuous"),
        ("--clusters 3", "--clusters many", "many"),
        ("--clusters 3", "--clusters 500", "n_samples=240"),
        ("--clusters 3", "--clusters 3 --method scap", "Did you mean 'scab'"),
        ("--clusters 3", "--clusters 3 --sed 1", "--sed"),
        ("in.csv", "absent.csv", "no file at absent.csv"),
        ("--out out", "--out in.csv/out", "in.csv is no folder"),
    ],
)
def test_a_bad_command_exits_with_2_before_training(run, table, old, new, said):
    before, outcome = files(), run(CLUSTER.replace(old, new), expect=2)
    assert said in outcome.err
    assert "Training" not in outcome.err
    assert files() == before


@pytest.mark.parametrize(("cell", "said"), [("inf", "inf"), ("12 kg", "'12 kg'")])
def test_a_bad_cell_is_named(run, table, cell, said):
    table.assign(b_level=table.b_level.astype(str).mask(table.index == 6, cell)).to_csv("in.csv", index=False)
    assert f"row 7, column 'b_level' holds {said}" in run(CLUSTER, expect=2).err


def test_an_earlier_result_is_replaced_only_on_request(run, table):
    run(f"{CLUSTER} --overwrite")
    before = files()
    assert "--overwrite" in run(f"{CLUSTER} --seed 1", expect=2).err
    assert files() == before
    run(f"{CLUSTER} --method kmeans --overwrite")
    assert files().keys() == before.keys()
    assert files() != before
    run(f"{CLUSTER} --overwrite")
    assert files() == before


@pytest.mark.parametrize("earlier", [False, True])
def test_ctrl_c_or_a_full_disk_while_writing_changes_nothing(run, table, monkeypatch, earlier):
    if earlier:
        run(f"{CLUSTER} {PLAIN}")
    before = files()
    for fault, code in [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 1)]:
        monkeypatch.setattr(model_file, "to_bytes", Mock(side_effect=fault))  # the last of the three files
        run(f"{CLUSTER} {PLAIN} --seed 1 --overwrite", expect=code)
        assert files() == before


@pytest.mark.parametrize(("step", "fault", "code"), [("assess_fit", MemoryError, 1), ("write_audit", OSError, 1)])
def test_a_fit_is_not_lost_to_a_later_step(run, table, monkeypatch, step, fault, code):
    def fail(*_, **__):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
        patch.setattr(cluster, step, fail)
        assert "kept in" in run(f"{CLUSTER} --method scab --no-report", expect=code).err
    assert not Path("out").exists()
    run("predict out.unfinished.safetensors in.csv --out rescued.csv")
    assert "Going on from" in run(f"{CLUSTER} --method scab --no-report --resume").err
    assert pd.read_csv("rescued.csv").cluster.tolist() == labels().cluster.tolist()
    assert not list(Path().glob("out.*"))


def test_an_effort_reaches_the_model(run, table):
    run(f"{CLUSTER} --effort quick --no-report")
    assert load("out").recipe_ == AutoRecipe(**EFFORTS["quick"])


@pytest.mark.parametrize(("method", "recipe"), [("scab", SCABRecipe.paper()), ("fair-mvc", FairMVCRecipe.paper())])
def test_the_papers_recipe_reaches_the_model(run, table, monkeypatch, method, recipe):
    advance = trainer._Run.__init__

    def two_steps_of_its_thousand_epochs(self, *arguments):
        advance(self, *arguments)
        self.total = 2

    monkeypatch.setattr(trainer._Run, "__init__", two_steps_of_its_thousand_epochs)
    run(f"{CLUSTER} --method {method} --recipe paper --no-report")
    assert load("out").recipe_ == recipe
    assert load("out").cluster_centers_.shape[1] == recipe.code


def test_ids_stay_text_in_a_spreadsheet(run, table):
    table.assign(name=["=1+1", "@x", "-5", "-a", *table.name[4:]]).to_csv("in.csv", index=False)
    assert "3 cells of labels.csv got a leading apostrophe" in run(f"{CLUSTER} {PLAIN}").err
    assert labels().name[:4].tolist() == ["'=1+1", "'@x", "-5", "'-a"]
    assert pd.read_parquet("out/embedding.parquet").name[0] == "=1+1"


def test_a_damaged_model_is_refused_by_name(run, table):
    Path("cut.safetensors").write_bytes(b"\x10\0\0\0")
    assert "cut.safetensors" in run("predict cut.safetensors in.csv --out x.csv", expect=2).err


def test_the_demo_repeats_but_spares_other_results(run, table):
    run("demo")
    ours, kmeans = figures(run("demo"), r"accuracy (\S+) \((\S+)\)")
    assert kmeans < 0.5 < 0.9 < ours
    run(f"{CLUSTER} {PLAIN}")
    run("demo --out out", expect=2)


def test_unnamed_columns_must_match_the_model_in_number(run, data):
    np.save("in.npy", np.column_stack([pd.factorize(data.batch)[0], data.X]))
    run(f"cluster in.npy --confounder 1 --clusters 3 {PLAIN} --out out")
    np.save("features.npy", data.X)
    run("predict out features.npy --out again.csv")
    assert labels("again.csv").cluster.equals(labels().cluster)
    for wrong in (data.X.T, np.column_stack([data.X, data.X])):
        np.save("wrong.npy", wrong)
        assert "the model takes 8 features" in run("predict out wrong.npy --out x.csv", expect=2).err


@pytest.mark.parametrize(("name", "values"), [("number", range(1, 241)), ("customer_id", range(9000, 8280, -3))])
def test_a_forgotten_numeric_id_is_not_a_feature(run, table, name, values):
    table.assign(**{name: values}).to_csv("in.csv", index=False)
    assert f"Set aside '{name}'" in run(f"{CLUSTER} {PLAIN}").err
    assert load("out").n_features_in_ == 8
