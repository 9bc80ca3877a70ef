"""Weights of columns and views."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from tests.support import QUICK
from unconfound import Auto, FairMVC, InputError, Inputs, PlainKMeans, UnconfoundWarning, load, metrics
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding

ROWS = np.arange(120)
SPLITS = {"a": ROWS % 2, "b": ROWS // 2 % 2}
NOISE = np.random.default_rng(0).normal(0, 0.15, (120, 3))
VIEWS = {
    name: pd.DataFrame(split[:, None] + np.roll(NOISE, 7 * split[1], 0)).add_prefix(name)
    for name, split in SPLITS.items()
}
TABLE = pd.concat(VIEWS.values(), axis=1)


def encoded(table, weights):
    choices = Choices("columns", Inputs(feature_weights=weights), {}, False)
    encoding, (matrix,) = Encoding.fit(Dataset.of(table), Confounder.read(None, table.shape), choices)
    return encoding, matrix


def test_a_weight_of_two_counts_as_two_copies_and_is_undone():
    table = TABLE.assign(plan=["x", "y", "z"] * 40)
    encoding, matrix = encoded(table, {"a0": 2, "plan": 2})
    _, copied = encoded(table.assign(again=table.a0, plan_again=table.plan), None)
    np.testing.assert_allclose(pdist(matrix), pdist(copied))
    pd.testing.assert_frame_equal(encoding.invert(matrix), table, check_dtype=False)


def test_a_columns_own_weight_wins_over_a_pattern():
    encoding, _ = encoded(TABLE, {"a1": 9, "a*": 4})
    np.testing.assert_array_equal(encoding.factors, [2, 3, 2, 1, 1, 1])


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("kind", ["columns", "views", "views under auto"])
def test_the_heavier_part_decides_the_clusters(name, kind, tmp_path):
    X, weights = (TABLE, {f"{name}*": 10}) if kind == "columns" else (VIEWS, {name: 10})
    model = Auto(2, recipe=QUICK[Auto]) if kind == "views under auto" else PlainKMeans(2)
    model.set_params(inputs=Inputs(feature_weights=weights), random_state=0)
    model.fit(X, confounder=ROWS // 4 % 2).save(tmp_path / "model")
    assert metrics.accuracy(SPLITS[name], model.labels_) == 1
    np.testing.assert_array_equal(load(tmp_path / "model").transform(X), model.transform(X))


def test_a_weight_that_cannot_act_is_told():
    with pytest.warns(UnconfoundWarning, match="'row_id' has no effect"):
        encoded(TABLE.assign(row_id=ROWS), {"row_id": 2})
    with pytest.raises(InputError, match="no feature or view 'c0'"):
        PlainKMeans(2, inputs=Inputs(feature_weights={"c0": 2})).fit(TABLE)
    with pytest.raises(InputError, match="equal vote"):
        FairMVC(2, inputs=Inputs(feature_weights={"a": 2})).fit(VIEWS, confounder=ROWS // 4 % 2)


@pytest.mark.parametrize("weights", [{"a": 0}, {"a": -1}, {"a": np.nan}, {"a": np.inf}, {"a": "2"}, [2]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="must be a"):
        Inputs(feature_weights=weights)
