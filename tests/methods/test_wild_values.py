"""One wild value or row does not move the others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans

from tests.support import planted, quick
from unconfound import Auto, UnconfoundWarning, metrics
from unconfound.algorithms.wild_rows import wild_rows


def test_in_every_method_a_wild_row_is_named_and_changes_nothing(any_method, data):
    X = data.X.copy()
    X[7] *= 1_000
    with pytest.warns(UnconfoundWarning, match=r"leaves out 1 row far from all the others: '7'"):
        model = any_method().fit(X, confounder=data.batch)
    without = any_method().fit(np.delete(X, 7, 0), confounder=np.delete(data.batch, 7))
    assert metrics.ari(np.delete(model.labels_, 7), without.labels_) > 0.99
    assert np.bincount(KMeans(3, random_state=0).fit_predict(X)).min() == 1


@pytest.mark.parametrize("scale", ["auto", "columns"])
@pytest.mark.parametrize(
    "container", [np.asarray, pd.DataFrame, lambda X: pd.DataFrame(X, columns=list("abcdefghijkl"))]
)
def test_a_wild_cell_changes_no_columns_scale(container, scale):
    data = planted(600, width=12, effect=3)
    clean = quick(Auto, scale=scale).fit(container(data.X), confounder=data.batch)
    data.X[5, 3] = 99_999
    with pytest.warns(UnconfoundWarning, match=r"'5'|row 5, column"):
        model = quick(Auto, scale=scale).fit(container(data.X), confounder=data.batch)
    assert model.scale_ == clean.scale_
    assert metrics.ari(np.delete(model.labels_, 5), np.delete(clean.labels_, 5)) > 0.99


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_few_odd_rows_are_wild_and_a_rare_class_is_not(container):
    rows = np.random.default_rng(0).normal(size=(8_000, 10))
    rows[:3] += 60 * np.eye(10)[0]
    rows[100:108] += 60 * np.eye(10)[1]
    np.testing.assert_array_equal(wild_rows(container(rows)), [0, 1, 2])


def test_a_class_of_one_in_a_thousand_is_found():
    data = planted(8_000, 4, width=20, effect=3)
    centres = np.array([data.X[data.truth == kind].mean(0) for kind in range(4)])
    data.X[:8] += centres.mean(0) + 10 * np.eye(20)[0] - centres[data.truth[:8]]
    data.truth[:8] = 4
    labels = Auto(5, random_state=0).fit(data.X, confounder=data.batch).labels_
    assert metrics.accuracy(data.truth, labels) > 0.999
    assert len(set(labels[:8]) - set(labels[8:])) == len(set(labels[:8])) == 1
