import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from tests.support import STORED, customers, planted, quick, stored_rows
from unconfound import RUV, SCAB, Auto, DataWarning, InputError, Review, load, metrics

DATA = planted(400, n_clusters=4)
KIND = np.array(["ant", "bee", "cod", "dab"], object)[DATA.truth]


@pytest.fixture(scope="module")
def model():
    return quick(Auto, 4).fit(DATA.frame, confounder=DATA.batch)


@pytest.fixture
def review(model):
    return Review(model, DATA.frame, confounder=DATA.batch)


def asked(review, truth, count):
    for _ in range(count // 2):
        review.answer({row: truth[row] for row in review.questions(2)})
    return review


def test_before_any_answer_the_classes_are_the_clusters(model, review):
    np.testing.assert_array_equal(review.clusters, model.labels_)
    assert list(review.names.values()) == list(model.names_)
    assert review.accuracy is None


def test_one_question_for_each_class_finds_them_all(review):
    assert (asked(review, KIND, 4).labels == KIND).mean() > 0.99


def test_a_cluster_that_no_answer_reaches_keeps_its_rows_and_name(model, review):
    review.answer({0: "first"})
    is_its = model.labels_ == model.labels_[0]
    assert set(review.labels[is_its]) == {"first"}
    np.testing.assert_array_equal(review.labels[~is_its], np.array(model.names_)[model.labels_[~is_its]])


@pytest.mark.parametrize("n_clusters", [2, 9], ids=["finer", "coarser"])
def test_answers_may_be_finer_or_coarser_than_the_clusters(n_clusters):
    model = quick(Auto, n_clusters).fit(DATA.X, confounder=DATA.batch)
    review = asked(Review(model, DATA.X, confounder=DATA.batch), KIND, 14)
    assert metrics.accuracy(KIND, model.labels_) < 0.9
    assert (review.labels == KIND).mean() > 0.98


def test_answers_that_cut_across_the_clusters_reshape_the_space():
    rng = np.random.default_rng(0)
    side = np.array(["left", "right"], object)[rng.integers(2, size=400)]
    X = np.column_stack([DATA.X, 3.0 * (side == "left") + rng.normal(0, 0.4, 400)])
    model = quick(Auto, 4).fit(X, confounder=DATA.batch)
    reviewed = asked(Review(model, X, confounder=DATA.batch), side, 30).to_model()

    def share_between(rows):
        return pd.DataFrame(rows).groupby(side).transform("mean").var().sum() / rows.var(0).sum()

    assert metrics.ari(side, model.labels_) < 0.05
    assert (np.array(reviewed.names_)[reviewed.predict(X)] == side).mean() > 0.93
    assert share_between(reviewed.transform(X)) > 3 * share_between(model.transform(X))


def test_a_careless_answer_does_little_harm_and_is_pointed_out(review):
    assert asked(review, KIND, 16).doubts.empty
    (row,) = review.questions()
    wrong = "ant" if KIND[row] != "ant" else "bee"
    review.answer({row: wrong})
    assert review.doubts.to_numpy().tolist() == [[row, wrong, KIND[row]]]
    assert (review.labels != KIND).sum() <= 4


def test_clusters_are_named_merged_and_split(model, review):
    before = model.labels_
    review.name(0, "kept")
    review.merge(1, 2)
    np.testing.assert_array_equal(review.clusters, np.where(before == 2, 1, before))
    review.split(1)
    assert metrics.ari(before, review.clusters) > 0.98
    assert set(review.labels[before == 0]) == {"kept"}
    review.name(3, "kept")
    assert set(review.labels[np.isin(before, [0, 3])]) == {"kept"}


STEP = st.tuples(st.sampled_from(["answer", "check", "skip", "name", "merge", "split"]), st.integers(0, 399))


def test_any_steps_keep_the_answers_and_are_undone_exactly(review):
    @settings(max_examples=15)
    @given(st.lists(STEP, min_size=1, max_size=6))
    def run(steps):
        seen = []
        for kind, row in steps:
            numbers = list(review.names)
            cluster, name = numbers[row % len(numbers)], "xyz"[row % 3]
            if (kind == "merge" and len(numbers) < 2) or (kind == "split" and (review.clusters == cluster).sum() < 9):
                continue
            seen.append((review.labels.tolist(), review.answers, review.n_checks))
            match kind:
                case "answer" | "check":
                    review.answer({row: name}, check=kind == "check")
                case "skip":
                    review.skip(row)
                case "name":
                    review.name(cluster, name)
                case "merge":
                    review.merge(cluster, numbers[(row + 1) % len(numbers)])
                case "split":
                    review.split(cluster)
            assert all(review.labels[row] == name for row, name in review.answers.items())
            assert len(set(review.names.values())) == len(review.names)
            assert not set(review.questions(3)) & set(review.answers)
        for expected in reversed(seen):
            review.undo()
            assert (review.labels.tolist(), review.answers, review.n_checks) == expected

    run()


def test_checks_measure_and_change_nothing():
    noisy = DATA.X + np.random.default_rng(1).normal(0, 3.5, DATA.X.shape)
    review = Review(quick(RUV, 4).fit(noisy, confounder=DATA.batch), noisy, confounder=DATA.batch)
    assert review.advice.startswith("Answer more")
    before = asked(review, KIND, 12).labels
    assert review.advice.startswith("Check at least")
    rows = review.checks(60)
    review.answer({row: KIND[row] for row in rows}, check=True)
    np.testing.assert_array_equal(review.labels, before)
    assert review.accuracy.estimate == pytest.approx(0.03 + 0.97 * (before == KIND)[rows].mean())
    assert review.accuracy.low < (before == KIND).mean() < review.accuracy.high < 0.95
    assert not set(review.checks(400)) & {*rows, *review.answers}


def test_the_advice_tells_whether_the_last_answers_helped(review):
    review.answer({row: KIND[row] for row in review.checks(30)}, check=True)
    for rows in (np.flatnonzero(KIND == "ant")[-8:], [np.flatnonzero(name == KIND)[-1] for name in ("bee", "cod")]):
        review.answer({row: KIND[row] for row in rows})
    assert review.advice.startswith("More answers still help")
    assert asked(asked(review, KIND, 4), KIND, 10).advice.startswith("More answers have stopped helping")


def test_the_result_is_a_model_that_predicts_maps_and_is_saved_without_rows(model, review, tmp_path):
    coarse = np.where(DATA.truth < 2, "insect", KIND)
    asked(review, coarse, 12).answer({row: coarse[row] for row in review.checks(20)}, check=True)
    review.to_model().save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    names = np.array(loaded.names_)
    np.testing.assert_array_equal(names[loaded.labels_], review.labels)
    new = DATA.frame + np.random.default_rng(1).normal(0, 0.3, DATA.X.shape)
    assert (names[loaded.predict(new)] == coarse).mean() > 0.98
    assert (loaded.map(new + 5, confounder=DATA.batch + " again")["likeliest"] == coarse).mean() > 0.98
    assert len(set(loaded.cut(2).labels_)) == 2
    assert model.n_clusters_ == 4

    (revision,) = loaded.__fitted__.revisions
    assert (revision.n_answers, revision.n_checks, tuple(revision.accuracy)) == (12, 20, review.accuracy)
    inputs = review._canvas.inputs
    stored = [each for each in load_file(tmp_path / "model").values() if each.shape[1:] == inputs.shape[1:]]
    assert stored
    assert min(np.abs(each[:, None] - inputs).max(2).min() for each in stored) > 1e-4


def test_a_reviewed_model_is_reviewed_again(review):
    first = asked(review, np.where(DATA.truth < 2, "insect", KIND), 8).to_model()
    again = Review(first, DATA.frame, confounder=DATA.batch)
    np.testing.assert_array_equal(again.labels, review.labels)
    insects = np.flatnonzero(DATA.truth < 2)[:12]
    again.answer(dict(zip(insects, KIND[insects], strict=True)))
    second = again.to_model()
    assert (np.array(second.names_)[second.predict(DATA.frame)] == KIND).mean() > 0.97
    assert "insect" not in second.names_


def test_the_result_meets_the_bound_with_weights():
    X, people = customers(300)
    weights, truth = np.random.default_rng(0).uniform(1, 3, 300), people["kind"].astype(str)
    given = {"confounder": people["sex"], "sample_weight": weights}
    model = quick(RUV, 2, max_gap=0.05).fit(X, **given)
    review = asked(Review(model, X, **given), truth, 12)

    def widest_gap(labels):
        cells = pd.crosstab(labels, people["sex"], weights, aggfunc="sum", normalize="index")["f"]
        return (cells - np.average(people["sex"] == "f", weights=weights)).abs().max()

    assert widest_gap(review.to_model().labels_) <= 0.05 + 1e-9 < widest_gap(review.labels)


def test_outliers_stay_outliers_unless_they_have_an_answer():
    X = DATA.X.copy()
    X[:2] += [[90], [-90]]
    review = Review(quick(RUV, 4, outliers=True).fit(X, confounder=DATA.batch), X, confounder=DATA.batch)
    asked(review, KIND, 6).answer({1: "ant"})
    assert review.labels[:2].tolist() == ["", "ant"]
    reviewed = review.to_model()
    assert reviewed.labels_[:2].tolist() == [-1, list(reviewed.names_).index("ant")]


def test_a_reviewed_network_still_corrects_rows():
    model = quick(SCAB, 4).fit(DATA.X, confounder=DATA.batch)
    reviewed = asked(Review(model, DATA.X, confounder=DATA.batch), KIND, 8).to_model()
    np.testing.assert_allclose(reviewed.correct(DATA.X, "b0"), model.correct(DATA.X, "b0"), atol=1e-4)


def test_a_model_of_the_last_release_is_reviewed():
    model = load(file := STORED / "2-auto.safetensors")
    review = Review(model, stored_rows(file), confounder=pd.read_parquet(STORED / "table.parquet")["site"])
    review.merge(0, 1)
    assert metrics.ari(review.to_model().labels_, model.labels_.clip(min=1)) == 1


def test_markers_suggest_names_only_where_they_rise():
    rng = np.random.default_rng(0)
    kind = np.arange(150) % 3
    X = pd.DataFrame(5 * np.eye(4)[kind] + rng.normal(size=(150, 4)), columns=["CD3D", "MS4A1", "LYZ", "HBB"])
    batch = np.arange(150) // 75
    review = Review(quick(RUV, 3).fit(X, confounder=batch), X, confounder=batch)
    with pytest.warns(DataWarning, match="lacks the markers 'CD3X'"):
        found = review.suggest({"T": ["cd3d", "CD3X"], "B": "MS4A1", "red": ["HBB"]})
    assert dict(zip(found["name"], found["cluster"], strict=True)) == {"T": review.clusters[0], "B": review.clusters[1]}


def test_one_shared_marker_does_not_outweigh_a_whole_list():
    kind = np.arange(150) % 3
    levels = np.array([[3, 3, 12], [0, 0, 2], [0, 0, 0]])[kind] + np.random.default_rng(0).normal(size=(150, 3))
    X = pd.DataFrame(levels, columns=["CD14", "LYZ", "CST3"])
    review = Review(quick(RUV, 3).fit(X, confounder=np.arange(150) // 75), X, confounder=np.arange(150) // 75)
    with pytest.warns(DataWarning, match="markers 'FCER1A'. Check"):
        found = review.suggest({"dendritic": ["FCER1A", "CST3", "FCER1A"], "monocyte": ["CD14", "LYZ"]})
    assert found.set_index("cluster")["name"][review.clusters[0]] == "monocyte"


def test_a_review_starts_from_the_known_labels():
    model = quick(RUV, 7).fit(DATA.frame, confounder=DATA.batch, known=np.where(np.arange(400) % 4, None, KIND))
    review = Review(model, DATA.frame, confounder=DATA.batch)
    assert sorted(review.names.values()) == ["ant", "bee", "cod", "dab"]
    assert (review.labels == KIND).mean() > 0.95


def test_a_cluster_of_several_classes_has_all_their_names_as_they_now_are(review):
    reviewed = asked(review, KIND, 8).to_model()
    reviewed.names_ = [name.upper() for name in reviewed.names_]
    classes, coarse = np.array(reviewed.names_)[reviewed.labels_], reviewed.cut(2)
    assert (reviewed.map(DATA.frame, confounder=DATA.batch)["likeliest"] == classes).mean() > 0.98
    for number, name in enumerate(coarse.names_):
        assert set(name.split(" + ")) == set(classes[coarse.labels_ == number])
    assert {name[:3] for name in reviewed.cut(6).names_} == set(classes)


def test_rows_that_cannot_be_judged_do_not_take_all_the_questions(review):
    for _ in range(12):
        (row,) = review.questions()
        review.skip(row) if KIND[row] == "ant" else review.answer({row: KIND[row]})
    assert len(review.answers) >= 9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda review: review.answer({400: "a"}), "no row 400"),
        (lambda review: review.answer({0: "a", 1: " "}), "A name is text"),
        (lambda review: review.answer({0: None}), "A name is text"),
        (lambda review: review.answer(["a"]), "Give a dict"),
        (lambda review: review.name(4, "a"), "no cluster 4"),
        (lambda review: review.merge(1, 1), "with itself"),
        (lambda review: review.questions(-1), "whole number"),
        (lambda review: review.undo(), "nothing to undo"),
        (lambda review: review.suggest({"T": ["CD3D"]}), "none of the markers"),
    ],
)
def test_a_bad_step_is_refused_and_changes_nothing(review, call, message):
    with pytest.raises(InputError, match=message):
        call(review)
    assert not review.answers


def test_other_rows_than_those_of_the_fit_are_refused(model):
    for rows in (slice(300), slice(None, None, -1)):
        with pytest.raises(InputError, match="rows"):
            Review(model, DATA.frame[rows].reset_index(drop=True), confounder=DATA.batch[rows])
    with pytest.raises(InputError, match="fitted model"):
        Review(Auto(), DATA.X)
