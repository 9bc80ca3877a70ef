"""`audit` as a caller meets it."""

import html
import json

import anndata
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline

from tests.evaluation.test_leakage import kinds
from tests.support import customers, planted, quick
from unconfound import InputError, audit
from unconfound.report import maps


def test_a_model_is_audited_beside_plain_kmeans(data):
    model = quick().fit(data.frame, confounder=data.batch)
    result = audit(model, data.batch, X=data.frame)
    (evidence,) = result.to_dict()["confounders"]
    assert result.leakage < 0.02 < 0.9 < evidence["kmeans"]["leakage"]
    assert evidence["embedding"]["linear_probe"] < 0.5 < 0.99 < evidence["features"]["linear_probe"]
    assert result.verdict == "Ready to use: the clusters tell little or nothing about 'confounder'."
    assert result.to_dict() == audit(model, data.batch, X=data.frame).to_dict()
    with pytest.raises(InputError, match="not the 240 rows"):
        audit(model, data.batch[::-1], X=data.frame[::-1])


def test_a_bounded_model_is_audited_on_its_balanced_labels():
    X, people = customers()
    result = audit(quick(max_gap=0.02).fit(X, confounder=people.sex), people.sex, X=X, sensitive=True)
    assert result.max_gap <= 0.02 < result.to_dict()["bound"]["gap_before"]
    assert "max_gap=0.02 on 'sex' is met" in repr(result)


def test_a_bound_is_counted_and_not_taken_on_trust():
    X, people = customers()
    result = audit(quick(max_gap=0.02).fit(X, confounder=people.sex), people.kind == 0, X=X, sensitive=True)
    assert "broken-bound" in kinds(result)
    assert "is met" not in repr(result)


def test_columns_of_an_anndata_go_by_name(data):
    cells = anndata.AnnData(data.X, {"leiden": data.truth, "batch": data.batch})
    assert audit("leiden", "batch", X=cells).leakage == audit(data.truth, data.batch, X=data.X).leakage


def test_rows_that_lack_a_view_are_not_each_others_neighbours():
    data = planted(600, effect=0)
    views = [data.X.copy(), np.random.default_rng(0).normal(size=(600, 4))]
    views[0][:150] = views[1][150:300] = np.nan
    assert "lost-structure" not in kinds(audit(data.truth, data.batch, X=views))


def test_clear_clusters_are_stable_and_cuts_of_one_lump_are_not(data, small_forests):
    lump = np.random.default_rng(0).normal(size=data.X.shape)
    models = [quick().fit(X, confounder=data.batch) for X in (data.X, lump)]
    before = models[0].predict_proba(data.X)
    firm, shaky = (audit(m, data.batch, X=X, stability=3) for m, X in zip(models, (data.X, lump), strict=True))
    assert firm.row_stability.mean() > 0.98 > 0.8 > shaky.row_stability.mean()
    assert ("unstable" in kinds(firm), "unstable" in kinds(shaky)) == (False, True)
    np.testing.assert_array_equal(models[0].predict_proba(data.X), before)


def test_one_cluster_and_one_group(data):
    assert kinds(audit(np.zeros(240), data.batch, X=data.X)) == {"one-cluster", "stand-in"}
    assert kinds(audit(data.truth, ["a"] * 240)) == {"one-group"}


@pytest.mark.parametrize("noise", [-1, "-1", -1.0, None])
def test_noise_is_no_cluster_and_is_checked_for_balance(data, noise):
    labels = np.where((data.batch == "b0") & (np.arange(240) < 120), noise, data.truth.astype(object))
    result = audit(labels, data.batch, X=data.X)
    assert [each["cluster"] for each in result.to_dict()["profiles"]] == ["0", "1", "2"]
    assert {"noise", "uneven-noise"} <= kinds(result)


def test_thousands_of_groups_and_many_clusters_give_a_small_page(monkeypatch, small_forests):
    monkeypatch.setattr(maps, "_FEWEST_FOR_TSNE", np.inf)
    rng = np.random.default_rng(0)
    groups, X = rng.integers(2_000, size=100_000).astype(str), rng.normal(size=(100_000, 2))
    result = audit(rng.integers(60, size=100_000), groups, X=X, categorical=[0])
    assert len(result.to_html().encode()) < 6e6
    assert result.leakage < 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.full(240, -1)}, "no row has a cluster"),
        ({"labels": np.arange(240)}, "look like identifiers"),
        ({"labels": np.zeros((240, 2))}, "must be a vector"),
        ({"labels": pd.Series(np.arange(240) % 2)[::-1], "X": planted().frame}, "index"),
        ({"X": np.zeros((8, 240))}, r"\(8, 240\).*240 labels"),
        ({"embedding": np.zeros((10, 2))}, "one row for each"),
        ({"embedding": np.full((240, 2), np.inf)}, "the embedding, row 0"),
        ({"confounder": None}, "needs the confounder"),
        ({"confounder": ["a", "b"]}, "one value for each row"),
        ({"stability": 3}, "fitted unconfound model"),
        ({"stability": -1}, "from 0 to"),
    ],
)
def test_bad_input_is_refused(data, change, message):
    with pytest.raises(InputError, match=message):
        audit(**{"labels": data.truth, "confounder": data.batch, **change})


def test_the_page_is_written_and_shows_in_a_notebook(data, tmp_path):
    result = audit(data.truth, data.batch)
    page = result.to_html(tmp_path / "new" / "report.html")
    assert (tmp_path / "new" / "report.html").read_text("utf-8") == page
    assert f'srcdoc="{html.escape(page)}"' in result._repr_html_()


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")
@settings(max_examples=15)
@given(st.integers(5, 40), st.integers(1, 4), st.integers(1, 3), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_any_small_input_gives_json_and_a_page(n_rows, width, n_clusters, n_values, measured, seed):
    rng = np.random.default_rng(seed)
    X, labels = rng.integers(n_values, size=(n_rows, width)), rng.integers(-(seed % 2), n_clusters, size=n_rows)
    confounder = rng.random(n_rows) if measured else rng.integers(3, size=n_rows).astype(float)
    labels[0], confounder[1] = 0, np.nan
    X = [X, sparse.csr_array(X), pd.DataFrame(X)][seed % 3]
    result = audit(labels, confounder, X=X, embedding=X, sensitive=seed < 50)
    assert 0 <= result.leakage <= 1
    assert sum(each["rows"] for each in json.loads(json.dumps(result.to_dict(), allow_nan=False))["profiles"]) == sum(
        labels >= 0
    )
    assert html.unescape(result.to_html()[:20_000]).count(result.verdict) >= 1


def test_it_says_whether_a_kept_factor_survived(data):
    treated = np.arange(len(data.X)) % 2
    X = np.column_stack([data.X, 8 * treated])
    kept, erased = (audit(data.truth, data.batch, X=X, embedding=each, keep=treated) for each in (X, data.X))
    assert kept.to_dict()["kept"] == [{"name": "keep", "features": 1.0, "embedding": 1.0}]
    assert "1.00 from the embedding" in repr(kept)
    assert "faded" not in kept.verdict
    assert "faded" in erased.verdict


def test_scikit_learns_pandas_output_changes_nothing(own_method, data, small_forests, monkeypatch):
    monkeypatch.setattr(maps, "_MOST_POINTS", 40)

    def found():
        model = own_method().fit(data.X, confounder=data.batch)
        return audit(model, data.batch, X=data.X).to_html()

    expected = found()
    with sklearn.config_context(transform_output="pandas"):
        assert found() == expected


def test_an_embedding_goes_by_its_name_and_a_pipeline_is_no_labels(data):
    adata = anndata.AnnData(data.X, {"batch": data.batch}, obsm={"clean": np.eye(3)[data.truth]})
    assert (
        audit(data.truth, "batch", X=adata, embedding="clean").to_dict()["confounders"][0]["embedding"]["mixing"] > 0.8
    )
    with pytest.raises(InputError, match="Give its labels"):
        audit(make_pipeline(quick()), data.batch, X=data.X)
