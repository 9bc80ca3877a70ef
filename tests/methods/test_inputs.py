"""Accidents that users have. Those that are dealt with before a method sees the rows are tried on the default one."""

import logging
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.support import BARELY, SHARED, never, peak_bytes, planted, quick
from unconfound import RUV, SCAB, Auto, InputError, TrainingError, UnconfoundWarning, metrics
from unconfound.estimator.classes import ESTIMATORS


@pytest.fixture
def fingerprint():
    """Fits barely, and gives numbers that any difference between two fits would change."""

    def fit(X, confounder):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Only .* (got any rows|follow from)")
            model = quick(Auto, changes=BARELY).fit(X, confounder=confounder)
        return np.concatenate([model.cluster_centers_.ravel(), model.transform(X).ravel(), model.labels_])

    return fit


def test_a_group_of_one_row(any_method, data):
    with pytest.warns(UnconfoundWarning, match="groups of one row: 'c'"):
        model = any_method(2).fit(data.X[:6], confounder=list("aaabbc"))
    assert np.isfinite(model.transform(data.X[:6])).all()


def test_groups_as_integers_give_the_result_of_strings(fingerprint, data, caplog):
    numbers = pd.Series(data.batch).map({"b0": 10, "b1": 2, "b2": 7}).to_numpy()
    with caplog.at_level(logging.INFO, "unconfound"):
        coded = fingerprint(data.X, numbers)
    assert "is read as 3 groups" in caplog.text
    np.testing.assert_array_equal(coded, fingerprint(data.X, data.batch))


def test_measurements_are_continuous_unless_overridden(data):
    dose = pd.Series(data.batch, name="dose").map({"b0": 0.13, "b1": 0.58, "b2": 0.91})
    assert quick(Auto).fit(data.X, confounder=dose).groups_ == {"dose": None}
    groups = quick(Auto, categorical=["dose"]).fit(data.X, confounder=dose).groups_["dose"]
    assert sorted(groups) == ["0.13", "0.58", "0.91"]


@pytest.mark.parametrize("ids", [np.arange(240), [f"row{number}" for number in range(240)]])
def test_identifiers_are_refused_as_a_confounder(any_method, data, ids):
    with pytest.raises(InputError, match="240 different values"):
        any_method(progress=never).fit(data.X, confounder=ids)


@pytest.mark.filterwarnings("ignore:Only .* (got any rows|follow from)")
def test_missing_confounder_values_are_counted_and_never_a_group(any_method, data):
    data.batch[10:40] = np.nan
    with pytest.warns(UnconfoundWarning, match="30 of 240 rows"):
        model = any_method(changes=BARELY).fit(data.X, confounder=data.batch)
    assert sorted(model.groups_["confounder"]) == ["b0", "b1", "b2"]


def test_every_kind_of_gap_in_the_confounder_gives_the_same_result(fingerprint, data):
    results = []
    for gaps in ([np.nan] * 3, [None, pd.NA, ""]):
        data.batch[10:40] = gaps * 10
        with pytest.warns(UnconfoundWarning, match="30 of 240 rows"):
            results.append(fingerprint(data.X, data.batch))
    np.testing.assert_array_equal(*results)


def test_a_category_with_no_rows_is_ignored(fingerprint, data):
    padded = pd.Categorical(data.batch, categories=["ghost", "b2", "b1", "b0"])
    np.testing.assert_array_equal(fingerprint(data.X, padded), fingerprint(data.X, data.batch))


def test_a_transposed_matrix(any_method, data):
    with pytest.raises(InputError, match=r"\(8, 240\).*\(240, 1\).*transpose"):
        any_method().fit(data.X.T, confounder=data.batch)


@pytest.mark.parametrize("wrap", [lambda series: series, pd.DataFrame, lambda series: {"batch": series}])
def test_differently_ordered_indexes_are_refused(any_method, data, wrap):
    with pytest.raises(InputError, match="index of the confounder"):
        any_method().fit(data.frame, confounder=wrap(pd.Series(data.batch)[::-1]))


def test_repeated_row_names(fingerprint, data):
    index = ["same", "other"] * 120
    named = fingerprint(data.frame.set_axis(index), pd.Series(data.batch, index))
    np.testing.assert_array_equal(named, fingerprint(data.frame, data.batch))


@pytest.mark.parametrize("n_rows", [33, 12])
def test_a_last_batch_of_one_row_or_fewer_rows_than_a_batch(any_method, n_rows):
    data = planted(n_rows, effect=0)
    model = any_method(changes={"batch_size": 32}).fit(data.X, confounder=data.truth.argsort().argsort() % 2)
    assert metrics.accuracy(data.truth, model.labels_) > (
        0.6 if model.__method__.name == "pica" else 0.9
    )  # its optima are local


def test_a_constant_column_and_an_all_zero_row(any_method, data):
    frame = data.frame.assign(constant=0.0, tenth=0.1)
    frame.iloc[0, :-1] = 0
    assert np.isfinite(any_method().fit(frame, confounder=data.batch).transform(frame)).all()


@pytest.mark.parametrize("continuous", [False, True])
def test_a_copy_of_the_confounder_is_flagged(data, continuous):
    values = np.random.default_rng(0).normal(size=240) if continuous else pd.factorize(data.batch)[0]
    frame = data.frame.assign(twin=3 * values + 1)
    with pytest.warns(UnconfoundWarning, match=r"copies of 'confounder': 'twin'\."):
        model = quick(Auto).fit(frame, confounder=values)
    assert np.isfinite(model.transform(frame)).all()


def test_one_confounder_nested_in_another(any_method):
    data = planted(n_batches=4, effect=0.3)
    table = pd.DataFrame({"donor": data.batch, "site": np.isin(data.batch, ["b0", "b1"])})
    assert metrics.accuracy(data.truth, any_method().fit(data.X, confounder=table).labels_) > 0.95


def with_long_indices(values):
    matrix = sparse.csr_array(values)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def test_every_container_gives_the_same_clusters_and_is_left_untouched(any_method):
    data = planted(effect=0.3)
    values = (4 * (data.X - data.X.min())).round()
    expected = any_method().fit(values, confounder=data.batch).predict(values)
    others = [np.int64, np.float32, np.asfortranarray, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
    for convert in [np.uint8, with_long_indices, *(others if any_method.args == (RUV,) else [])]:
        X = convert(values)
        labels = any_method().fit(X, confounder=data.batch).predict_proba(X).argmax(1)
        assert metrics.ari(labels, expected) >= 0.99, convert
        np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else X, values)


@pytest.mark.filterwarnings("ignore:Only .* (got any rows|follow from)")
def test_sparse_input_is_never_made_dense(any_method):
    rng = np.random.default_rng(0)  # given a bare seed, scipy shuffles all 40 million positions
    X = sparse.random_array((4000, 10_000), density=0.002, format="csr", dtype=np.float32, random_state=rng)
    model = any_method(changes=BARELY | {"components": 4}, scale="columns")
    assert peak_bytes(lambda: model.fit(X, confounder=np.arange(4000) % 2).predict(X)) < 4000 * 10_000 * 4 / 2


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 1e200])
@pytest.mark.parametrize(
    ("convert", "place"),
    [
        (np.array, "In X, row 17, column 2 "),
        (sparse.csc_array, "In X, row 17, column 2 "),
        (lambda X: pd.DataFrame(X).add_prefix("c").add_prefix("r", axis=0), "In X, row r17, column 'c2'"),
        (lambda X: {"genes": X}, "In view 'genes', row 17, column 2 "),
    ],
)
def test_a_cell_that_is_not_finite_is_named(data, value, convert, place):
    data.X[17, 2] = value
    for method in ESTIMATORS.values():
        model = quick(method, progress=never)
        takes_gaps = model.__sklearn_tags__().input_tags.allow_nan or isinstance(convert(data.X), pd.DataFrame)
        if not (np.isnan(value) and takes_gaps):
            with pytest.raises(InputError, match=place):
                model.fit(convert(data.X), confounder=data.batch)


def test_a_word_among_numbers_is_named(any_method, data):
    frame = data.frame.astype(object)
    frame.iloc[5, 1] = "oops"
    with pytest.raises(InputError, match="row 5, column 'b_level' holds 'oops'"):
        any_method().fit(frame, confounder=data.batch)


def test_fewer_distinct_rows_than_clusters(any_method):
    X, groups = np.tile(np.eye(3), (20, 1)), np.arange(60) // 30
    with pytest.warns(UnconfoundWarning, match="of 5 got any rows"):
        model = any_method(5).fit(X, confounder=groups)
    assert metrics.balance_share(model.labels_, groups, n_clusters=5) == 0


@pytest.mark.filterwarnings("ignore:Only .* (got any rows|follow from)")
def test_seeds(any_method, data):
    seeds = (np.uint32(1), np.int8(1), 1, 0) if any_method.args == (RUV,) else (1, 1, 0)
    *same, other = (any_method(changes=BARELY, random_state=seed).fit(data.X, confounder=data.batch) for seed in seeds)
    assert all((each.cluster_centers_ == same[0].cluster_centers_).all() for each in same)
    assert not other.history_ or other.history_ != same[0].history_  # without training, seeds may well agree


@pytest.mark.filterwarnings("ignore:.*lie far")
def test_a_label_depends_on_the_row_alone(own_method, data):
    model = own_method().fit(data.X, confounder=data.batch)
    assert [model.predict(row[None])[0] for row in data.X[:40]] == list(model.labels_[:40])
    np.testing.assert_array_equal(model.predict(data.X[::-1])[::-1], model.labels_)
    np.testing.assert_array_equal(model.predict_proba(data.X).argmax(1), model.labels_)


def test_rows_of_an_unseen_group_are_labelled_with_a_warning(any_method):
    data = planted(480)
    model = any_method().fit(data.X[:240], confounder=data.batch[:240])
    model.predict(data.X[240:])  # the control: any warning fails a test
    with pytest.warns(UnconfoundWarning, match="240 of these 240 rows lie far"):
        assert len(model.predict(data.X[240:] + 50)) == 240


def test_dollars_or_cents(data):
    dollars = quick(Auto).fit(data.frame, confounder=data.batch)
    cents = quick(Auto).fit(data.frame.assign(a_level=data.frame.a_level * 100), confounder=data.batch)
    np.testing.assert_array_equal(dollars.labels_, cents.labels_)


@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e40, 0), (1, 1e9)])
def test_tiny_huge_and_far_values(any_method, factor, offset):
    data = planted(effect=0.3)
    model = any_method().fit(data.X * factor + offset, confounder=data.batch)
    assert metrics.accuracy(data.truth, model.labels_) > 0.95


def test_new_columns_are_matched_by_name(data):
    model = quick(Auto).fit(data.frame, confounder=data.batch)
    np.testing.assert_array_equal(model.predict(data.frame.iloc[:, ::-1].assign(note="x")), model.predict(data.frame))
    with pytest.raises(InputError, match=r"lacks 2 columns .* 'a_level', 'c_level'"):
        model.predict(data.frame.drop(columns=["a_level", "c_level"]))


def test_a_loss_that_turns_non_finite_leaves_no_labels(trained_method, data):
    model = trained_method(changes={"learning_rate": 1e30})
    with pytest.raises(TrainingError, match="no longer finite"):
        model.fit(data.X, confounder=data.batch)
    assert not hasattr(model, "labels_")


def test_the_confounder_in_the_place_of_y(data):
    with pytest.warns(UnconfoundWarning, match=r"y, is ignored\. Call fit\(X, confounder=batch\)") as caught:
        quick(Auto).fit(data.X, data.batch)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"n_clusters": 0}, "from 1 to"),
        ({"n_clusters": 2.5}, "from 1 to"),
        ({"n_clusters": 241}, "n_samples=240"),
        ({"recipe": "papr"}, "'default', 'paper'"),
        ({"scale": "colums"}, "Did you mean 'columns'"),
        ({"device": "gpu"}, "not available"),
        ({"random_state": -1}, "seed"),
        ({"continuous": True}, "names or positions"),
    ],
)
def test_bad_settings_are_refused_before_training(any_method, data, setting, message):
    with pytest.raises(InputError, match=message):
        any_method(progress=never, **setting).fit(data.X, confounder=data.batch)


def assert_finite_repeatable_labels(method, n_rows, width, n_clusters, n_values, measured, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(n_values, size=(n_rows, width))
    confounder = rng.random(n_rows) if measured and method.__method__.name != "dfc" else rng.integers(3, size=n_rows)
    is_hopeless = n_clusters > 1 and (n_clusters == n_rows or not np.ptp(X, axis=0).any())
    X = sparse.csr_array(X) if seed % 2 else X
    model = quick(method, n_clusters, changes=BARELY)
    if is_hopeless:
        with pytest.raises(InputError, match=r"constant|single row"):
            model.fit(X, confounder=confounder)
        return
    model.fit(X, confounder=confounder)
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)
    np.testing.assert_array_equal(model.predict(X, confounder=confounder), model.labels_)


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")
@pytest.mark.parametrize("name", SHARED)
@settings(max_examples=20)
@given(st.integers(4, 30), st.integers(1, 5), st.integers(1, 4), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_any_small_table_gets_finite_repeatable_labels(name, n_rows, width, n_clusters, n_values, measured, seed):
    assert_finite_repeatable_labels(ESTIMATORS[name], n_rows, width, n_clusters, n_values, measured, seed)


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name not in SHARED])
@pytest.mark.parametrize("case", [(4, 1, 1, 1, False, 0), (9, 1, 4, 2, False, 2), (17, 5, 3, 3, True, 1)])
def test_the_other_methods_label_a_constant_a_coarse_and_a_sparse_table(name, case):
    assert_finite_repeatable_labels(ESTIMATORS[name], *case)


def test_an_absent_gpu_is_refused_before_a_network_trains(data):
    with pytest.raises(InputError, match="not available"):
        SCAB(3, device="cuda:99", progress=never).fit(data.X, confounder=data.batch)
