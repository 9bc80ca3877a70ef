import re

import numpy as np
import pytest

from tests.support import never, planted, quick
from unconfound import InputError, PlainKMeans, UnconfoundWarning, audit, compare, load
from unconfound.algorithms.stability import Stability


@pytest.mark.parametrize(("setting", "n_clusters"), [("auto", 2), ("2-12", 5), (range(3, 10), 4)])
def test_the_planted_number_is_found_under_a_batch_effect(setting, n_clusters, tmp_path):
    data = planted(700, n_clusters)
    model = quick(n_clusters=setting).fit(data.X, confounder=data.batch)
    model.save(tmp_path / "model")
    assert model.n_clusters_ == len(set(model.labels_)) == load(tmp_path / "model").n_clusters_ == n_clusters
    # Each kind is a lump in each batch. Where the range ends below that many, it may rightly call none of them clear.
    with pytest.warns(UnconfoundWarning) as told:
        assert quick(n_clusters=setting).fit(data.X).n_clusters_ != n_clusters
    assert any("No confounder" in str(each.message) for each in told)


@pytest.mark.filterwarnings("ignore:Only .* got any rows")
@pytest.mark.parametrize("shape", [(1000, 20), (1000, 2), (300, 5)])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_lump_is_said_to_have_no_clear_clusters(shape, draw):
    X = getattr(np.random.default_rng(0), draw)(size=shape)
    with pytest.warns(UnconfoundWarning, match="no clear clusters"):
        quick(n_clusters="auto", changes={"steps": 4}).fit(X, confounder=np.arange(len(X)) % 2)


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")
@pytest.mark.parametrize("X", [np.eye(4), np.eye(7), np.eye(30, 2)])
def test_hardly_any_data_still_gets_a_number(X):
    assert quick(n_clusters="auto").fit(X, confounder=np.arange(len(X)) % 2).n_clusters_ == 2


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
