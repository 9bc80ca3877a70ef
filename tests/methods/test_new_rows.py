"""Confidence, novelty, mapping and known labels."""

import anndata
import dask
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.support import STORED, never, quick, stored_rows
from unconfound import (
    RUV,
    Auto,
    InputError,
    PlainKMeans,
    UnconfoundWarning,
    audit,
    cluster_anndata,
    load,
    map_anndata,
    metrics,
)
from unconfound.fitting.patches import input_space

KINDS = np.array(["ant", "bee", "cod", "doe", "eel"], object)  # no fit sees an eel
COLUMNS = [f"m{number}" for number in range(12)]
SHIFT = np.array([5.0, -5, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0])  # it carries a bee most of the way to the ants
FAR = "far from everything"


def animals(n_rows, kinds=(0, 1, 2, 3), *, shift=None, seed=1):
    """Features, kinds and batches. The rows are of the three training batches, or with a shift of the new one, z."""
    rng = np.random.default_rng(seed)
    kind, batch = np.resize(kinds, n_rows), rng.integers(3, size=n_rows)
    effects = 2 * np.random.default_rng(9).normal(size=(3, 12))
    X = 8 * np.eye(12)[kind] + rng.normal(size=(n_rows, 12))
    X += (effects - effects.mean(0))[batch] if shift is None else shift
    batch = np.take(["a", "b", "c"], batch) if shift is None else np.full(n_rows, "z")
    return pd.DataFrame(X, columns=COLUMNS), KINDS[kind], batch


def some(labels, every=7):
    return np.where(np.arange(len(labels)) % every == 0, labels, None)


def predicted_names(model, X):
    return model.cluster_summary_["name"].to_numpy()[model.predict(X)]


def as_anndata(X, **obs):
    X = X.rename(index="cell{}".format)
    return anndata.AnnData(X, pd.DataFrame(obs, X.index))


@pytest.fixture(scope="module")
def model():
    X, kind, batch = animals(600, seed=0)
    return quick(RUV, 4).fit(X, confounder=batch, known=some(kind))


def test_confidence_is_low_between_two_clusters_and_blind_to_novelty(model):
    X, _, _ = animals(200)
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_array_equal(probabilities.argmax(1), model.predict(X))
    assert probabilities.max(1).mean() > 0.95

    ant, bee = X[0::4].mean(), X[1::4].mean()
    line = pd.DataFrame([ant + share * (bee - ant) for share in np.linspace(-2, 1, 601)])
    with pytest.warns(UnconfoundWarning, match=FAR):
        confidence = model.predict_proba(line).max(1)
    assert confidence.min() < 0.6
    assert confidence[0] > 0.99
    assert model.novelty(line)[0] > 0.99


def test_the_summaries_agree_with_the_rows(model):
    summary = model.cluster_summary_
    assert summary["rows"].tolist() == np.bincount(model.labels_).tolist()
    mean = np.average(summary["confidence"], weights=summary["rows"])
    assert model.level_summary_.loc[4, "confidence"] == pytest.approx(mean, abs=1e-3)


@pytest.mark.filterwarnings("ignore:Only .* of the chosen labels follow")  # as is right for a lump
@pytest.mark.filterwarnings("ignore:.* seems to hold all the structure")
@pytest.mark.parametrize("has_clusters", [True, False])
def test_the_slices_of_one_lump_are_doubtful(has_clusters):
    X, _, batch = animals(240, (0, 1, 2, 3) if has_clusters else (0,))
    fitted = quick(Auto, 4).fit(X, confounder=batch)
    result = audit(fitted, batch, X=X)
    assert ("doubtful" in [flag["kind"] for flag in result.to_dict()["flags"]]) != has_clusters
    assert (", but " in result.verdict) != has_clusters
    assert (fitted.level_summary_.loc[4, "confidence"] > 0.8) == has_clusters


def test_one_ordinary_row_in_a_hundred_is_a_false_alarm(model):
    X, _, _ = animals(3000)
    novelty = model.novelty(X)
    assert 0.002 < (novelty > 0.99).mean() < 0.025
    assert 0.4 < np.median(novelty) < 0.6
    model.predict(X)  # a warning would be an error


def test_a_class_that_was_left_out_is_novel(model):
    X, kind, _ = animals(250, range(5))
    is_novel = model.novelty(X) > 0.99
    assert is_novel[kind == "eel"].mean() > 0.9
    assert is_novel[kind != "eel"].mean() < 0.04
    with pytest.warns(UnconfoundWarning, match="differ most in 'm4'"):
        model.predict(X)


@pytest.mark.parametrize("column", ["m7", "m10"])
def test_other_units_are_novel_and_only_their_column_is_named(model, column):
    X, _, _ = animals(200)
    X[column] *= 100
    assert (model.novelty(X) > 0.99).mean() > 0.9
    with pytest.warns(UnconfoundWarning, match=rf"differ most in '{column}'\. Check their units"):
        model.predict(X)


def test_mostly_empty_rows_are_novel_and_one_gap_is_not(model):
    X, _, _ = animals(200)
    order = np.random.default_rng(0).random(X.shape).argsort(1)
    assert (model.novelty(X.mask(order < 1)) > 0.99).mean() < 0.05
    assert (model.novelty(X.mask(order < 9)) > 0.99).all()
    with pytest.warns(UnconfoundWarning, match="lack many more cells"):
        model.predict(X.mask(order < 9))


def test_map_takes_out_a_shift_that_misleads_predict(model):
    X, kind, batch = animals(200, shift=SHIFT)
    X.index += 1000
    with pytest.warns(UnconfoundWarning, match=FAR):
        assert (predicted_names(model, X) == kind).mean() < 0.85
    result = model.map(X, confounder=batch)
    assert list(result) == ["cluster", "name", "confidence", "novelty", "label", "likeliest", "new_class"]
    assert result.index.equals(X.index)
    assert (result["name"] == kind).mean() > 0.99
    assert (result["likeliest"] == kind).mean() > 0.99
    assert (result["novelty"] > 0.99).mean() < 0.04
    assert (result["label"] == result["likeliest"].mask(result["novelty"] > 0.99, "unassigned")).all()
    pd.testing.assert_frame_equal(model.map(X), result)


def test_predict_warns_of_a_shift_that_moves_rows_and_makes_none_novel():
    """As in cells of uneven depth, some rows are so noisy that a shifted one does not stand out."""

    def rows(seed, shift=0.0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 12))
        X[::25, 4:] *= 5
        X[:, :4] += 8 * np.eye(4)[np.arange(600) % 4] + [shift, -shift, 0, 0]
        return X

    fitted = quick(PlainKMeans, 4, scale="none").fit(rows(0))
    ordinary, shifted = rows(1), rows(1, 4.8)
    assert (fitted.novelty(shifted) > 0.99).mean() < 0.04
    with pytest.warns(UnconfoundWarning, match=r"share a shift .* about [12]\d% of them"):
        assert (fitted.predict(shifted) == fitted.labels_).mean() < 0.9
    assert (fitted.map(shifted)["cluster"] == fitted.labels_).mean() > 0.99
    fitted.predict(ordinary)  # a warning would be an error
    fitted.predict(rows(1, 2))
    fitted.predict(shifted[1::4])  # one kind alone cannot show a shift


@pytest.mark.parametrize("is_in_a_line", [False, True])
def test_the_classifier_has_intercepts_only_if_a_label_lies_between_others(is_in_a_line):
    rng = np.random.default_rng(0)
    kind = np.arange(300) % 3
    centres = 6 * np.outer([-1, 0, 1], [1, 0, 0]) if is_in_a_line else 6 * np.eye(3)
    old, new = centres[kind] + rng.normal(size=(2, 300, 3))
    fitted = quick(PlainKMeans, 3, scale="none").fit(old, known=kind)
    assert fitted.__fitted__.reference.bias.any() == is_in_a_line
    assert (fitted.map(new + 1)["likeliest"] == kind.astype(str)).mean() > 0.97


def test_each_new_group_has_its_own_shift_and_an_old_group_none(model):
    parts = [animals(120, shift=SHIFT), animals(120, shift=-SHIFT, seed=2), animals(120, seed=3)]
    X, kind = pd.concat([part[0] for part in parts], ignore_index=True), np.concatenate([part[1] for part in parts])
    batch = np.concatenate([["y"] * 120, ["z"] * 120, parts[2][2]])
    result = model.map(X, confounder=batch)
    assert (result["name"] == kind).mean() > 0.99
    np.testing.assert_array_equal(result["cluster"][240:], model.predict(X[240:], confounder=batch[240:]))
    with pytest.warns(UnconfoundWarning, match="even without their group's effect"):
        assert (model.map(X)["name"] == kind).mean() < 0.9


@pytest.mark.parametrize(
    "kinds",
    [
        [2] * 9 + [3],
        [1] * 9 + [2],
    ],
)
def test_a_batch_of_two_classes_is_mapped_where_centring_fails(model, kinds):
    X, kind, _ = animals(200, kinds, shift=SHIFT)
    result = model.map(X)
    assert (result["name"] == kind).mean() > 0.99
    assert (result["novelty"] > 0.99).mean() < 0.04
    with pytest.warns(UnconfoundWarning, match=FAR):
        assert (predicted_names(model, X - X.mean() + animals(600, seed=0)[0].mean()) == kind).mean() < 0.8


def test_a_class_that_only_the_new_batch_has_stays_novel(model):
    X, kind, _ = animals(250, range(5), shift=SHIFT)
    with pytest.warns(UnconfoundWarning, match="a class that it never saw"):
        result = model.map(X)
    is_old = kind != "eel"
    assert (result["novelty"][~is_old] > 0.99).mean() > 0.9
    assert (result["novelty"][is_old] > 0.99).mean() < 0.04
    assert (result["likeliest"] == kind)[is_old].mean() > 0.99
    assert (result["label"][~is_old] == "unassigned").mean() > 0.9
    assert (result["new_class"] == ~is_old).mean() > 0.97
    assert (model.novelty(X)[is_old] > 0.99).mean() > 0.5


def test_a_group_of_few_rows_is_warned_of(model):
    X, _, batch = animals(30, shift=SHIFT)
    model.map(X, confounder=batch)
    with pytest.warns(UnconfoundWarning, match="under 30 rows.*'z'"):
        model.map(X[:29], confounder=batch[:29])


def test_map_changes_neither_the_model_nor_the_rows(model, tmp_path):
    X, _, _ = animals(200, shift=SHIFT)
    before = X.copy()
    model.save(tmp_path / "before")
    model.map(X)
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    pd.testing.assert_frame_equal(X, before)


def test_a_few_known_labels_name_the_clusters(model):
    X, kind, batch = animals(600, seed=0)
    assert (model.cluster_summary_["name"].to_numpy()[model.labels_] == kind).all()
    plain = quick(RUV, 4).fit(X, confounder=batch)
    assert plain.cluster_summary_["name"].str.startswith("high m").all()
    assert "label" not in plain.map(X, confounder=batch)


@pytest.mark.parametrize("blank", [None, np.nan, -1])
def test_a_cluster_without_a_known_label_says_so(blank):
    X, _, _ = animals(200, shift=0)
    known = [row if row < 3 else blank for row in range(200)]
    assert sorted(quick(PlainKMeans, 4).fit(X, known=known).cluster_summary_["name"]) == ["0", "1", "2", "unlabelled"]


def test_labels_that_are_finer_than_the_clusters_are_handed_on():
    X, kind, _ = animals(300, shift=0, seed=0)
    fitted = quick(PlainKMeans, 2).fit(X, known=some(kind))
    X, kind, _ = animals(200, shift=SHIFT / 2)
    result = fitted.map(X)
    assert (result["likeliest"] == kind).mean() > 0.99
    assert (result["name"] == kind).mean() <= 0.5


def test_known_labels_guide_auto_under_a_confounder():
    """Four kinds can be halved in three ways, and the labels say which."""
    X, kind, batch = animals(240)
    for half in (["ant", "bee"], ["ant", "cod"]):
        side = np.where(np.isin(kind, half), "in", "out")
        fitted = quick(Auto, 2).fit(X, confounder=batch, known=some(side))
        assert metrics.accuracy(side, fitted.labels_) > 0.98


def test_known_labels_leave_room_for_finer_clusters_and_for_classes_that_they_do_not_name():
    X, kind, batch = animals(240)
    known = np.select([np.isin(kind, ["ant", "bee"]), kind == "cod"], ["insect", "fish"], None)
    fitted = quick(Auto, "auto").fit(X, confounder=batch, known=some(known))
    assert metrics.accuracy(kind, fitted.labels_) > 0.98
    assert sorted(name.split(" (")[0] for name in fitted.names_) == ["fish", "insect", "insect", "unlabelled"]


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (["ant"] * 5, "one value for each of the 60 rows"),
        ([None] * 60, "no label for any row"),
        (np.arange(60), "looks like an identifier"),
        (some(np.arange(60) + 0.5), "or a measurement"),
    ],
)
def test_bad_known_labels_are_refused(known, message):
    with pytest.raises(InputError, match=message):
        quick(Auto, progress=never).fit(animals(60)[0], known=known)


@pytest.mark.filterwarnings("error")
def test_one_row_of_each_of_many_labels_is_taken_quietly():
    known = [f"kind {row}" if row < 25 else None for row in range(100)]
    quick(PlainKMeans, 4).fit(animals(100)[0], known=known)


def test_a_saved_model_judges_and_maps_alike(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, X = load(tmp_path / "model"), animals(200, shift=SHIFT)[0]
    pd.testing.assert_frame_equal(loaded.map(X), model.map(X))
    pd.testing.assert_frame_equal(loaded.cluster_summary_, model.cluster_summary_)
    np.testing.assert_array_equal(loaded.novelty(animals(200)[0]), model.novelty(animals(200)[0]))


def test_a_model_of_version_1_predicts_and_asks_for_a_new_fit():
    file = STORED / "1-kmeans.safetensors"
    old, rows = load(file), stored_rows(file)
    assert len(old.predict(rows)) == len(rows)
    with pytest.raises(InputError, match="needs a new fit"):
        old.novelty(rows)
    with pytest.raises(InputError, match="Fit it again"):
        old.map(rows)


def test_dask_gives_what_memory_gives(model):
    X, _, batch = animals(200, shift=SHIFT)
    ordinary = animals(200)[0]
    with dask.config.set(scheduler="synchronous"):
        parts = dask.dataframe.from_pandas(X.assign(batch=batch), npartitions=3)
        result = model.map(parts[COLUMNS], confounder=parts["batch"].rename("confounder"))
        novelty = model.novelty(dask.dataframe.from_pandas(ordinary, npartitions=3))
    pd.testing.assert_frame_equal(result, model.map(X, confounder=batch), atol=1e-6)
    np.testing.assert_allclose(novelty, model.novelty(ordinary), atol=1e-6)


def test_a_query_anndata_gets_the_labels_of_a_reference():
    X, kind, batch = animals(400, seed=0)
    reference, fitted = as_anndata(X, batch=batch, kind=some(kind)), quick(RUV)
    cluster_anndata(reference, 4, confounder="batch", known="kind", method=fitted)
    assert (reference.obs["unconfound_name"] == kind).all()

    X, kind, batch = animals(200, shift=SHIFT)
    query = as_anndata(X, batch=batch)
    copy = map_anndata(query, fitted, confounder=None, key_added="atlas", copy=True)
    assert list(query.obs) == ["batch"]
    assert map_anndata(query, fitted, confounder="batch") is None
    assert (query.obs["unconfound_likeliest"] == kind).mean() > 0.99
    assert (copy.obs["atlas_likeliest"] == kind).mean() > 0.99
    np.testing.assert_allclose(query.obs["unconfound_novelty"], fitted.map(query, confounder="batch")["novelty"])
    assert len(query.obsm["X_unconfound"]) == 200
    np.testing.assert_array_equal(query.X, X)


def test_map_anndata_says_what_it_takes(model):
    X, _, batch = animals(40)
    with pytest.raises(InputError, match=r"Try model\.map"):
        map_anndata(X, model)
    with pytest.raises(InputError, match=r"unconfound\.load"):
        map_anndata(as_anndata(X), "model.safetensors")
    with pytest.raises(InputError, match="Did you mean 'batch'"):
        map_anndata(as_anndata(X, batch=batch), model, confounder="bach")


@pytest.mark.parametrize("width", [6, 80])
def test_sparse_rows_have_the_coordinates_of_their_dense_copy(width):
    rng = np.random.default_rng(0)
    views = [sparse.random_array((200, width), density=0.2, format="csr", random_state=rng) for _ in range(2)]
    space = input_space(views, rng)
    np.testing.assert_allclose(space(views), space([view.toarray() for view in views]), atol=1e-9)
