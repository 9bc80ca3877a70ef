"""cluster --known, and predict with --adapt, --report and --annotated."""

import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from tests.methods.test_new_rows import FAR, KINDS, SHIFT, animals, as_anndata, some
from tests.support import STORED, quick
from unconfound import RUV, PlainKMeans, load, metrics
from unconfound.io import slices
from unconfound.workflow import large_files


@pytest.fixture
def query(run):
    """Saves a model, and a new batch as new.csv. Gives the kinds of its rows."""
    X, kind, batch = animals(600, seed=0)
    quick(RUV, 4).fit(X, confounder={"batch": batch}, known=some(kind)).save("model.safetensors")
    X, kind, batch = animals(200, shift=SHIFT)
    X.assign(batch=batch).to_csv("new.csv", index=False)
    return kind


def in_parts(monkeypatch):
    monkeypatch.setattr(large_files, "LARGE", 0)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 800)


def text_of(page):
    return " ".join(re.sub(r"<[^>]*>", " ", Path(page).read_text("utf-8").partition("<h1>")[2]).split())


@pytest.mark.parametrize("is_large", [False, True])
def test_known_labels_name_the_clusters_and_are_no_feature(run, monkeypatch, is_large):
    if is_large:
        in_parts(monkeypatch)
    X, kind, batch = animals(300)
    X.assign(batch=batch, kind=some(kind)).to_csv("in.csv", index=False)
    line = "cluster in.csv --confounder batch --method ruv -k 4 --no-report"
    run(f"{line} --known kind --out named")
    assert (pd.read_csv("named/labels.csv")["name"] == kind).all()
    assert "kind" not in load("named/model.safetensors").feature_names_in_
    run(f"{line} --drop kind --out plain")
    assert pd.read_csv("plain/labels.csv")["name"].str.startswith(("high", "low")).all()
    assert "Did you mean 'kind'" in run(f"{line} --known kinds --out none", expect=2).err


def test_adapt_takes_out_a_shift_with_or_without_the_confounder_column(run, query):
    assert FAR in run("predict model.safetensors new.csv --out blind.csv").err
    blind = pd.read_csv("blind.csv")
    assert list(blind) == ["row", "cluster", "confidence", "novelty", "name"]
    assert metrics.accuracy(query, blind["cluster"]) < 0.85

    said = run("predict model.safetensors new.csv --adapt --out adapted.csv").err
    assert "1 new group: 'z'" in said
    assert FAR not in said
    adapted = pd.read_csv("adapted.csv")
    assert (adapted["likeliest"] == query).mean() > 0.99
    assert (adapted["label"] == adapted["likeliest"].mask(adapted["novelty"] > 0.99, "unassigned")).all()

    pd.read_csv("new.csv").drop(columns="batch").to_csv("bare.csv", index=False)
    assert "1 new group: 'all rows'" in run("predict model.safetensors bare.csv --adapt --out bare-adapted.csv").err
    pd.testing.assert_frame_equal(pd.read_csv("bare-adapted.csv"), pd.read_csv("adapted.csv"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:distributed")
@pytest.mark.parametrize("flags", ["", "--workers 1"])
def test_parts_give_the_labels_and_the_report_of_the_whole(run, query, monkeypatch, flags):
    line = "predict model.safetensors new.csv --adapt"
    run(f"{line} --out whole.csv --report whole.html")
    in_parts(monkeypatch)
    run(f"{line} --out parts.csv --report parts.html {flags}")
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"), atol=1e-5)
    assert text_of("parts.html") == text_of("whole.html")


def test_the_report_tells_drift_from_none(run, query):
    X, _, batch = animals(200)
    X.assign(batch=batch).to_csv("same.csv", index=False)
    run("predict model.safetensors same.csv --confounder batch --out same-labels.csv --report same.html")
    same = text_of("same.html")
    assert all(f"({kind}) 25.0% 25.0%" in same for kind in KINDS[:4])
    assert same.startswith("No change was found")
    assert "more than false alarms" not in same
    assert "The largest gap for batch is" in same

    X.assign(m9=X["m9"] - 12).to_csv("moved.csv", index=False)
    run("predict model.safetensors moved.csv --out moved-labels.csv --report moved.html")
    moved = text_of("moved.html")
    assert f"novelty over 0.99: {(pd.read_csv('moved-labels.csv')['novelty'] > 0.99).sum()} (" in moved
    assert "more than false alarms" in moved
    assert moved.startswith("Fit again")
    assert re.findall(r"(\w+) went from a mean of \S+ to -1[12]", moved) == ["m9"]
    assert "came with no groups" in moved


def test_the_report_escapes_what_the_user_wrote(run):
    X, kind, _ = animals(200, shift=0)
    X = X.rename(columns={"m9": "<i>column"}).assign(plan=np.resize(["basic", "gold", "gold"], 200))
    quick(PlainKMeans, 4).fit(X, known="<i>" + kind).save("model.safetensors")
    X["<i>column"] += 12
    X.loc[:20, "plan"] = "<i>plan"
    X.assign(**{"<i>group": np.resize(["north", "south"], 200)}).to_csv("new.csv", index=False)
    run("predict model.safetensors new.csv --confounder '<i>group' --out labels.csv --report drift.html")
    page = Path("drift.html").read_text("utf-8")
    assert "<i>" not in page
    assert all(f"&lt;i&gt;{word}" in page for word in ("ant", "column", "plan", "group"))


def test_annotated_writes_a_copy_with_no_stale_labels(run, query):
    table = pd.read_csv("new.csv")
    as_anndata(table.drop(columns="batch"), batch=table["batch"].to_numpy()).write_h5ad("new.h5ad")
    before = Path("new.h5ad").read_bytes()
    run("predict model.safetensors new.h5ad --adapt --out labels.csv --annotated copy.h5ad")
    copy = anndata.read_h5ad("copy.h5ad")
    assert Path("new.h5ad").read_bytes() == before
    assert (copy.obs["unconfound_likeliest"] == query).mean() > 0.99
    np.testing.assert_allclose(copy.obs["unconfound_novelty"], pd.read_csv("labels.csv")["novelty"], atol=1e-4)
    np.testing.assert_array_equal(copy.X, anndata.read_h5ad("new.h5ad").X)
    assert "X_unconfound" in copy.obsm

    run("predict model.safetensors copy.h5ad --out blind.csv --annotated blind.h5ad")
    assert anndata.read_h5ad("blind.h5ad").obs.filter(regex="label|likeliest|new_class").columns.empty


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--adapt --max-gap 0.1", "do not go together"),
        ("--adapt --confounder site", "no column 'site'"),
        ("--report drift.pdf", "ends in .html"),
        ("--annotated copy.h5ad", "the input is neither"),
    ],
)
def test_flags_that_do_not_suit_are_refused(run, query, flags, message):
    assert message in run(f"predict model.safetensors new.csv --out labels.csv {flags}", expect=2).err
    assert not Path("labels.csv").exists()


@pytest.mark.parametrize("name", ["1-auto", "1-ruv", "2-auto", "2-kmeans-blind", "2-kmeans-split", "2-scab-cut"])
def test_an_earlier_model_reports_no_change_on_its_own_rows(run, name):
    run(f"predict '{STORED}/{name}.safetensors' '{STORED}/table.parquet' --out labels.csv --report drift.html")
    assert text_of("drift.html").startswith("The clusters&#39; shares give no reason")


def test_a_model_of_version_1_predicts_and_reports_but_does_not_adapt(run):
    line = f"predict '{STORED}/1-kmeans.safetensors' '{STORED}/table.parquet'"
    run(f"{line} --out labels.csv --report drift.html")
    assert "novelty" not in pd.read_csv("labels.csv")
    assert "needs a new fit" in text_of("drift.html")
    assert "needs a new fit" in run(f"{line} --out adapted.csv --adapt", expect=2).err
