"""A row with no value, or a cell with no counts, gets -1 and changes nothing for the others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unconfound
from unconfound import RUV, Auto, FairMVC, Inputs, PlainKMeans, metrics

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")

N = 120
KIND = np.arange(N) % 2
SITE = np.arange(N) // 2 % 2
IS_EMPTY = np.isin(np.arange(N), [0, 7, 50])


def numbers():
    values = 100 + 8 * KIND[:, None] + np.random.default_rng(0).normal(size=(N, 4))
    values[IS_EMPTY] = np.nan
    return values


def table():
    frame = pd.DataFrame(numbers(), columns=list("abcd"))
    return frame.assign(vote=np.where(IS_EMPTY, None, np.array(["y", "n"])[KIND]))


def counts():
    rng = np.random.default_rng(0)
    means = np.tile(np.exp(rng.normal(-1, 1.2, 150)), (2, 1))
    means[0, :10] = means[1, 10:20] = 12
    return sparse.csr_array(rng.poisson(means[KIND] * rng.gamma(3, 1 / 3, (N, 150))) * ~IS_EMPTY[:, None])


@pytest.mark.parametrize(
    ("make", "matrix", "method"),
    [
        (numbers, "auto", PlainKMeans),
        (table, "auto", RUV),
        (counts, "counts", RUV),
        (counts, "microbiome", PlainKMeans),
        (counts, "bulk", PlainKMeans),
    ],
)
def test_empty_rows_get_no_cluster_and_take_no_part(make, matrix, method, tmp_path):
    X = make()
    inputs = Inputs(matrix=matrix)
    model = method(2, random_state=0, inputs=inputs).fit(X, confounder=SITE)
    without = method(2, random_state=0, inputs=inputs).fit(X[~IS_EMPTY], confounder=SITE[~IS_EMPTY])
    np.testing.assert_allclose(model.cluster_centers_, without.cluster_centers_, atol=1e-4)
    assert (model.labels_[~IS_EMPTY] == without.labels_).all()
    model.save(tmp_path / "model")
    loaded = unconfound.load(tmp_path / "model")
    mapped = loaded.map(X)
    for labels in (loaded.labels_, without.predict(X), mapped["cluster"], loaded.cut(3).labels_):
        assert ((labels == -1) == IS_EMPTY).all()
    assert ((mapped["confidence"] == 0) == IS_EMPTY).all()
    assert loaded.predict(X[:1]).tolist() == [-1]


@pytest.mark.parametrize(
    "model", [Auto(2, effort="quick", max_gap=0.1), FairMVC(2, recipe={"steps": 20})], ids=["auto", "fair-mvc"]
)
def test_a_row_is_empty_only_if_every_view_is(model):
    first, second = numbers(), numbers()
    second[1] = np.nan
    labels = model.set_params(random_state=0).fit([first, second], confounder=SITE).labels_
    assert ((labels == -1) == IS_EMPTY).all()
    assert metrics.accuracy(KIND[~IS_EMPTY], labels[~IS_EMPTY]) == 1
    assert ((model.predict([first, second]) == -1) == IS_EMPTY).all()


def test_too_few_rows_with_a_value_are_refused():
    with pytest.raises(unconfound.InputError, match="No row has any value"):
        PlainKMeans(2).fit(np.full((9, 2), np.nan))
    with pytest.raises(unconfound.InputError, match="Only 2 of the rows"):
        PlainKMeans(3).fit(np.vstack([np.eye(2), np.full((9, 2), np.nan)]))


def test_a_row_of_missing_markers_does_not_repeat_the_notices(caplog):
    frame = table().astype(object).mask(np.tile(IS_EMPTY[:, None], 5), "?")
    frame.loc[1, "a"] = None
    with caplog.at_level("INFO", "unconfound"):
        PlainKMeans(2, random_state=0).fit(frame)
    assert caplog.text.count("Gaps in the") == 1
