"""Names, `explain` and `score`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from tests.support import BARELY, STORED, mixed, quick, stored_rows
from unconfound import RUV, Auto, InputError, PlainKMeans, load


@pytest.fixture(scope="module")
def marked():
    """Each kind is high in a column of its own. The first is mostly in one batch, which moves `drift` even more."""
    rng = np.random.default_rng(0)
    kind = np.arange(300) % 3
    batch = rng.random(300) < np.where(kind == 0, 0.85, 0.3)
    signal = np.column_stack([8 * np.eye(3)[kind], 12 * batch, np.zeros(300)])
    return (
        pd.DataFrame(signal + rng.normal(size=(300, 5)), columns=["oak", "elm", "ash", "drift", "noise"]),
        kind,
        batch,
    )


@pytest.fixture
def model(marked):
    X, _, batch = marked
    return quick(Auto, scale="none").fit(X, confounder=batch)


def test_names_come_from_traits_within_groups_at_every_level(model, marked):
    X, kind, _ = marked
    for own in range(3):
        assert model.names_[model.labels_[own]].startswith(f"high {X.columns[kind[own]]}")
    assert not any("drift" in name for name in model.names_)
    for level, names in model.level_names_.groupby("level")["name"]:
        assert list(names) == model.cut(level).names_
        assert names.nunique() == level


def test_set_names_are_stored_and_follow_their_clusters(model, marked, tmp_path):
    X, _, batch = marked
    own = list(model.names_)
    model.names_ = {0: "first"}
    model.names_[2] = "third"
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.names_ == list(loaded.cluster_summary_["name"]) == ["first", own[1], "third"]
    assert set(loaded.map(X, confounder=batch)["name"]) == set(loaded.names_)
    assert loaded.cut(7).cut(3).names_ == loaded.names_
    divided = loaded.split(0, X, confounder=batch, n_clusters=2).names_
    assert "first" not in divided
    assert divided[2] == "third"
    loaded.names_ = ["", "", ""]
    assert loaded.names_ == own


@pytest.mark.parametrize("names", [["too", "few"], "abc", {3: "none"}, {0: 5}, {0: "x" * 201}])
def test_wrong_names_are_refused(marked, names):
    model = PlainKMeans(3).fit(marked[0])
    with pytest.raises(InputError, match="cluster"):
        model.names_ = names


def test_a_model_of_format_version_1_takes_names_and_explains(tmp_path):
    model = load(STORED / "1-auto.safetensors")
    model.names_ = {1: "kept"}
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").names_[:2] == ["0", "kept"]
    rows = stored_rows(STORED / "1-auto.safetensors", 5)
    assert list(model.explain(rows, most=1)["cluster"]) == list(model.predict(rows))


def test_a_row_is_explained_by_the_marks_of_its_cluster_and_the_runner_up(own_method, marked):
    X, kind, batch = marked
    X = X.rename(index="row {}".format)
    model = own_method(scale="none").fit(X, confounder=batch)
    found = model.explain(X[:30], most=1)
    marks = dict(zip(model.labels_, X.columns[kind], strict=True))
    assert list(found.index) == list(X.index[:30])
    assert list(found["runner_up"]) == list(np.argsort(-model.predict_proba(X[:30]), axis=1)[:, 1])
    assert np.mean([row.feature in (marks[row.cluster], marks[row.runner_up]) for row in found.itertuples()]) > 0.9


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
def test_every_method_explains_and_scores(any_method, data):
    model = any_method(changes=BARELY).fit(data.X + 30 * np.eye(8)[data.truth], confounder=data.batch)
    found = model.explain(data.X[:4], most=2)
    assert list(found["cluster"]) == list(model.predict(data.X[:4]).repeat(2))
    assert np.isfinite(found["contribution"]).all()
    assert -1 <= model.score(data.X) <= 1


def test_the_batch_explains_nothing(model, marked):
    sizes = model.explain(marked[0]).groupby("feature")["contribution"].apply(lambda each: each.abs().mean())
    assert sizes["drift"] < 0.2 * sizes[["oak", "elm", "ash"]].min()


def test_contributions_are_those_of_the_log_odds_of_k_means():
    X = np.random.default_rng(0).normal(size=(200, 3)) + np.outer(np.arange(200) % 2, [9, 3, 0])
    model = PlainKMeans(2, random_state=0).fit(X)
    row = X[[0]]
    moved = row + np.array([0.01, 0, 0])
    odds = [np.diff(np.log(model.predict_proba(each)[0]))[0] * (2 * model.labels_[0] - 1) for each in (row, moved)]
    parts = [model.explain(each).set_index("feature")["contribution"] for each in (row, moved)]
    assert (parts[1] - parts[0]).to_dict() == pytest.approx(
        {"column 1": odds[1] - odds[0], "column 2": 0, "column 3": 0}, abs=1e-6
    )


def test_explanations_name_a_tables_columns_genes_and_the_features_of_a_split():
    table, _, site = mixed()
    found = quick(RUV).fit(table, confounder=site).explain(table, most=9)
    assert set(found["feature"]) == set(table) - {"code"}
    assert (found.query("feature == 'spend'")["contribution"][table["spend"].isna()] == 0).all()

    kind = np.arange(300) % 3
    rates = np.full((3, 150), 1.0)
    rates[0, :20] = rates[1, 20:26] = rates[2, 26:32] = 15
    cells = anndata.AnnData(sparse.csr_matrix(np.random.default_rng(0).poisson(rates[kind]), dtype=np.float32))
    cells.var_names = [f"GENE{number}" for number in range(150)]
    model = PlainKMeans(2, random_state=0).fit(cells)
    found = model.split(int(model.labels_[1]), cells, n_clusters=2).explain(cells[kind == 1][:20], most=1)
    between_the_parts = found[found["runner_up"] != model.labels_[0]]
    assert len(between_the_parts) > 5
    assert between_the_parts["feature"].isin(cells.var_names[20:32]).all()


def test_a_search_finds_the_number_of_clusters_and_the_method_that_removes(data):
    search = GridSearchCV(quick(RUV), {"n_clusters": [2, 3, 6]}, cv=2).fit(data.X, confounder=data.batch)
    assert search.best_params_ == {"n_clusters": 3}
    plain = quick(PlainKMeans).fit(data.X, confounder=data.batch)
    for groups in (None, data.batch):
        assert search.best_estimator_.score(data.X, confounder=groups) > plain.score(data.X, confounder=groups) + 0.3
