"""One fit gives a tree: levels, cut, split, outliers and a least size."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from tests.support import STORED, customers, never, planted, quick, shares
from unconfound import Auto, InputError, PlainKMeans, UnconfoundWarning, cluster_anndata, load, metrics
from unconfound.fitting import tree


def nested(n_rows=900, seed=0):
    """Three families of three kinds, in two batches."""
    rng, kind, batch = np.random.default_rng(seed), np.arange(n_rows) % 9, np.arange(n_rows) // 9 % 2
    X = 9 * np.eye(14)[kind // 3] + 4.5 * np.eye(14)[3 + kind] + 15 * np.eye(14)[12 + batch]
    return X + rng.normal(size=X.shape), batch, kind


@pytest.fixture(scope="module")
def family_model():
    X, batch, _ = nested()
    return quick(Auto, 3).fit(X, confounder=batch)


def is_nested(coarse, fine):
    return (pd.Series(np.asarray(coarse)).groupby(np.asarray(fine)).nunique() == 1).all()


def test_the_levels_hold_both_truths(family_model):
    kind, levels = nested()[2], family_model.levels_
    assert metrics.ari(kind // 3, levels[3]) == 1
    assert metrics.ari(kind, levels[9]) > 0.95
    clarity = family_model.level_summary_.clarity
    assert (
        clarity[clarity.index <= 9].min() > 0.8 > 0.6 > clarity[clarity.index > 9].max()
    )  # none cuts a kind, or all do


def test_a_fine_level_does_not_shut_out_a_much_finer_one():
    support = dict.fromkeys(range(2, 200), 0.0) | {30: 2.0, 150: 1.0}
    assert {4, 30, 150} <= set(tree._levels(support, own=4, n_leaves=200))


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
@pytest.mark.parametrize("shape", [(60, 3), (300, 2), (600, 20)])
@pytest.mark.parametrize("draw", ["normal", "uniform", "exponential"])
def test_no_level_of_noise_is_clear(shape, draw):
    X = getattr(np.random.default_rng(0), draw)(size=shape)
    model = Auto(effort="quick", random_state=0).fit(X, confounder=np.arange(len(X)) % 2)
    assert model.__fitted__.tree.clarity.max() < 0.6


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
def test_a_level_is_not_clear_because_it_splits_off_one_row():
    X = pd.DataFrame(np.random.default_rng(5).standard_t(4, size=(600, 15)), columns=list("abcdefghijklmno"))
    X.iloc[0] = 8
    assert Auto(3, effort="quick", random_state=0).fit(X).level_summary_.clarity.max() < 0.6


def test_every_method_has_nested_levels_and_cuts_that_predict_and_save(any_method, tmp_path):
    data = planted(330, 4, effect=2)
    model = any_method(4).fit(data.X, confounder=data.batch)
    levels = model.levels_
    assert 1 < levels.shape[1] <= 8
    np.testing.assert_array_equal(levels[4], model.labels_)
    assert all(is_nested(levels[coarse], levels[fine]) for coarse, fine in pairwise(levels))
    for count in (1, 2, min(64, model.__fitted__.tree.n_leaves)):
        model.cut(count).save(tmp_path / "model")
        other = load(tmp_path / "model")
        assert other.n_clusters == len(set(other.labels_)) == len(other.cluster_centers_) == count
        np.testing.assert_array_equal(other.predict(data.X, confounder=data.batch), other.labels_)
        np.testing.assert_array_equal(other.predict_proba(data.X).argmax(1), other.predict(data.X))
        np.testing.assert_array_equal(other.transform(data.X), model.transform(data.X))
        np.testing.assert_array_equal(other.cut(4).labels_, model.labels_)
    assert model.n_clusters == model.n_clusters_ == 4


def test_new_rows_are_nested_too(family_model):
    X, _, kind = nested(seed=1)
    labels = [family_model.cut(count).predict(X) for count in (2, 3, 9, 30)]
    assert all(is_nested(*pair) for pair in pairwise(labels))
    assert metrics.ari(kind, labels[2]) > 0.9


@pytest.mark.parametrize("count", [0, 10_000, 2.5, "auto", True])
def test_a_cut_that_the_tree_lacks_is_refused(family_model, count):
    with pytest.raises(InputError, match=r"can be cut into 1 to \d+ clusters"):
        family_model.cut(count)


def test_a_model_of_format_1_has_one_level_and_says_why():
    model = load(STORED / "1-auto.safetensors")
    assert list(model.levels_) == [model.n_clusters_]
    with pytest.raises(InputError, match="Fit it again"):
        model.cut(2)


def test_a_split_divides_one_cluster_and_leaves_the_rest(family_model, tmp_path):
    X, batch, kind = nested()
    is_split = family_model.labels_ == 1
    family_model.split(1, X, confounder=batch).save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_array_equal(model.labels_[~is_split], family_model.labels_[~is_split])
    assert set(model.labels_[is_split]) == {1, 3, 4}
    assert metrics.ari(kind[is_split], model.labels_[is_split]) > 0.95
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    again = model.cut(4).split(0, X, confounder=batch, n_clusters=2)
    np.testing.assert_array_equal(again.predict(X), again.labels_)
    np.testing.assert_array_equal(again.levels_[5], again.labels_)
    for arguments, message in [((7, X), "from 0 to 2"), ((1, X[::-1]), "not the 900 rows")]:
        with pytest.raises(InputError, match=message):
            family_model.split(*arguments, confounder=batch)
    with pytest.raises(InputError, match="Pass confounder="):
        family_model.split(1, X)


def test_a_split_of_counts_has_its_own_genes():
    rng, kind = np.random.default_rng(0), np.arange(240) % 3
    levels = rng.lognormal(-1, 1, (3, 2_300))
    levels[2] = levels[1] * np.where(np.arange(2_300) < 100, 6, 1)
    cells = AnnData(rng.poisson(levels[kind]).astype(np.float32))
    model = quick(PlainKMeans, 2).fit(cells)
    split = model.split(model.labels_[1], cells, n_clusters=2)
    assert metrics.ari(kind, split.labels_) == 1
    genes = [set(each.encoding.views[0].encoder.genes) for each in (split.__fitted__, *split.__fitted__.splits)]
    assert genes[0] != genes[1]


def test_a_bound_is_solved_again_for_a_cut_or_a_split():
    X, people = customers()
    model = quick(PlainKMeans, max_gap=0.03).fit(X, confounder=people.sex)
    np.testing.assert_array_equal(model.levels_[3], model.labels_)
    with pytest.raises(InputError, match="Pass confounder= with 'sex'"):
        model.cut(5)
    split = model.split(0, X, confounder=people.sex, n_clusters=2)
    np.testing.assert_array_equal(split.labels_[model.labels_ != 0], model.labels_[model.labels_ != 0])
    for other in (model.cut(5, confounder=people.sex), model.cut(5, X, confounder=people.sex), split):
        within, overall = shares(other.labels_, people.sex)
        assert len(within) == other.n_clusters_
        assert (within - overall).abs().max(axis=None) <= 0.03 + 1e-12 < other.balance_.gap_before


def with_junk():
    data = planted(1_500, width=12, effect=2)
    data.X[:45] = np.random.default_rng(0).uniform(data.X.min(0), data.X.max(0), (45, 12))
    return data


def test_junk_gets_no_cluster_at_the_fit_and_later(own_method, tmp_path):
    data = with_junk()
    own_method(outliers=True).fit(data.X, confounder=data.batch).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.mean(model.labels_[:45] == -1) >= 0.9
    assert metrics.ari(data.truth[45:], model.labels_[45:]) > 0.95
    np.testing.assert_array_equal(model.predict(data.X), model.labels_)
    np.testing.assert_array_equal(model.cut(2).labels_ == -1, model.labels_ == -1)
    assert (model.levels_[model.labels_ == -1] == -1).all(axis=None)
    assert np.mean(own_method(outliers=True).fit(data.X[45:], confounder=data.batch[45:]).labels_ == -1) < 0.01


@pytest.mark.parametrize(("min_size", "max_gap"), [(150, None), (0.25, None), (150, 0.02)])
def test_a_least_size_holds_by_counting(min_size, max_gap):
    X, people = customers()
    X[:20] += 9
    sex = people.sex if max_gap else None
    assert np.bincount(quick(PlainKMeans).fit(X).labels_).min() == 20
    model = quick(PlainKMeans, min_size=min_size, max_gap=max_gap).fit(X, confounder=sex)
    for each in (model, model.cut(4, confounder=sex)):
        assert np.bincount(each.labels_, minlength=each.n_clusters_).min() >= 150
        within, overall = shares(each.labels_, people.sex)
        assert max_gap is None or (within - overall).abs().max(axis=None) <= max_gap + 1e-12
    with pytest.raises(InputError, match="need 750"):
        model.cut(5, confounder=sex)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_size": 81}, "need 243, and there are 240"),
        ({"min_size": -1}, "a number of rows"),
        ({"min_size": "ten"}, "a number of rows"),
        ({"outliers": "yes"}, "True or False"),
    ],
)
def test_what_cannot_be_met_is_refused_before_training(data, settings, message):
    with pytest.raises(InputError, match=message):
        quick(progress=never, **settings).fit(data.X, confounder=data.batch)


def test_anndata_gets_the_levels_and_loses_those_of_an_earlier_run(data, caplog):
    cells = AnnData(data.X, {"batch": data.batch, "unconfound_k999": 0})
    with caplog.at_level("INFO", "unconfound"):
        cluster_anndata(cells, confounder="batch", method=quick(Auto))
    assert "pass n_clusters=3" in caplog.text
    assert cells.obs["unconfound_k3"].equals(cells.obs["unconfound"].rename("unconfound_k3"))
    assert "unconfound_k999" not in cells.obs


def test_a_wild_row_takes_no_part_in_the_tree():
    X = np.random.default_rng(0).normal(size=(600, 6)) + 8 * np.eye(6)[np.arange(600) % 4]
    X[5] = 99_999
    with pytest.warns(UnconfoundWarning, match="Training leaves out 1 row"):
        model = PlainKMeans(4, scale="none", random_state=0).fit(X)
    assert np.abs(model.cut(3).cluster_centers_).max() < 10


def test_a_least_size_alone_reports_the_real_gap():
    X, people = customers()
    model = PlainKMeans(3, min_size=0.33, random_state=0).fit(X, confounder=people.sex)
    within, overall = shares(model.labels_, people.sex)
    assert model.balance_.gap_after == pytest.approx((within - overall).abs().max(axis=None))
    assert model.balance_.gap_after > 0.02
