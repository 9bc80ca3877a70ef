import re

import numpy as np
import pytest

from tests.support import never, planted, quick
from unconfound import RUV, Auto, InputError, PlainKMeans, UnconfoundWarning, audit, compare, load, metrics
from unconfound.algorithms.stability import Stability
from unconfound.findings import withheld


@pytest.mark.parametrize(("setting", "n_clusters"), [("auto", 2), ("2-12", 5), (range(3, 10), 4)])
def test_the_planted_number_is_found_under_a_batch_effect(setting, n_clusters, tmp_path):
    data = planted(360, n_clusters)
    model = quick(RUV, setting).fit(data.X, confounder=data.batch)
    model.save(tmp_path / "model")
    assert model.n_clusters_ == len(set(model.labels_)) == load(tmp_path / "model").n_clusters_ == n_clusters


def test_without_the_confounder_the_batches_add_to_the_number():
    with pytest.warns(UnconfoundWarning, match="No confounder"):
        assert quick(RUV, "auto").fit(planted(360, 2).X).n_clusters_ > 2


@pytest.mark.parametrize(("n_rows", "n_clusters"), [(200, 2), (600, 20)])
def test_auto_chooses_the_number_unless_told_and_gives_the_labels_of_a_fit_with_it(n_rows, n_clusters):
    data = planted(n_rows, n_clusters, width=24, effect=3)
    chosen = Auto(random_state=0).fit(data.X, confounder=data.batch)
    assert chosen.n_clusters_ == n_clusters
    assert metrics.accuracy(data.truth, chosen.labels_) > 0.99
    told = Auto(n_clusters, random_state=0).fit(data.X, confounder=data.batch)
    np.testing.assert_array_equal(told.labels_, chosen.labels_)
    np.testing.assert_array_equal(told.predict_proba(data.X), chosen.predict_proba(data.X))


@pytest.mark.filterwarnings("ignore:The data has no clear")  # pairs are too few rows to tell from chance
def test_26_samples_of_13_classes():
    rng, kind, batch = np.random.default_rng(0), np.arange(26) // 2, np.arange(26) % 2
    X = 2 * rng.normal(size=(13, 200))[kind] + 3 * rng.normal(size=(2, 200))[batch] + rng.normal(size=(26, 200))
    model = Auto(random_state=0).fit(X, confounder=batch)
    assert abs(model.n_clusters_ - 13) <= 1
    assert metrics.ari(kind, model.labels_) > 0.85
    assert metrics.ari(kind, Auto(13, random_state=0).fit(X, confounder=batch).labels_) == 1


def test_no_warning_about_a_search_that_had_one_choice():
    rng = np.random.default_rng(0)
    kind = rng.integers(8, size=400)
    X, known = rng.normal(size=(400, 10)) + 2 * np.eye(10)[kind], np.array(list("abcdefgh"))[kind]
    with withheld() as findings:
        model = Auto(effort="quick", random_state=0).fit(X, confounder=rng.choice(["d1", "d2"], 400), known=known)
    assert model.n_clusters_ == 8
    assert [each for each in findings if "The known labels set the number of clusters to 8." in each.message]
    assert not [each for each in findings if re.search("from 8 to 8|no clear clusters", each.message)]


@pytest.mark.filterwarnings("ignore:Only .* got any rows")
@pytest.mark.parametrize(("draw", "shape"), [("normal", (1000, 20)), ("uniform", (1000, 2)), ("uniform", (300, 5))])
def test_one_lump_is_said_to_have_no_clear_clusters(shape, draw):
    X = getattr(np.random.default_rng(0), draw)(size=shape)
    with pytest.warns(UnconfoundWarning, match="no clear clusters"):
        quick(RUV, "auto").fit(X, confounder=np.arange(len(X)) % 2)


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")
@pytest.mark.parametrize("X", [np.eye(4), np.eye(7), np.eye(30, 2)])
def test_hardly_any_data_still_gets_a_number(X):
    """The rows are all equally far apart, or nearly all the same, so no number is the right one."""
    model = quick(n_clusters="auto").fit(X, confounder=np.arange(len(X)) % 2)
    assert 2 <= model.n_clusters_ <= min(2 * len(X) // 3, len(np.unique(X, axis=0)))


@pytest.mark.parametrize("setting", ["12-2", "1-5", "2-500", "many", "", range(2, 9, 2), (2, 5), True, "9" * 5000])
def test_other_settings_are_refused(data, setting):
    with pytest.raises(InputError, match="'auto', or a range"):
        quick(n_clusters=setting, progress=never).fit(data.X, confounder=data.batch)


def test_stability_by_hand():
    stability = Stability.of(np.array([0, 0, 0, 1, 1]), np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]]), 2)
    np.testing.assert_allclose(stability.clusters, [(1 + 2 / 3) / 2] * 2)
    np.testing.assert_allclose(stability.rows, [1, 1, 0.5, 1, 1])


@pytest.mark.parametrize("value", [True, 1.0, "1", -1])
def test_every_count_must_be_a_whole_number_in_its_range(data, value):
    model = quick(PlainKMeans).fit(data.X)
    for step in (
        lambda: model.cut(value),
        lambda: model.split(value, data.X),
        lambda: model.explain(data.X, most=value),
        lambda: setattr(model, "names_", {value: "a name"}),
        lambda: audit(model, data.batch, X=data.X, stability=value),
        lambda: compare(data.X, data.batch, 3, seeds=value),
    ):
        with pytest.raises(InputError, match=re.escape(repr(value))):
            step()
