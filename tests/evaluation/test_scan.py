"""`scan`: what the structure follows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import contingency

from unconfound import InputError, scan
from unconfound.evaluation.screening import association


@pytest.fixture(scope="module")
def scanned():
    rng = np.random.default_rng(0)
    batch, age = rng.integers(4, size=600), rng.integers(20, 80, 600)
    X = rng.normal(size=(600, 10)) + 1.5 * rng.normal(size=(4, 10))[batch] + np.abs(age[:, None] - 50) / 15
    metadata = {
        "barcode": [f"cell{row}" for row in range(600)],
        "row": np.arange(600),
        "study": "one",
        "coin": rng.integers(2, size=600),
        "many": rng.integers(200, size=600).astype(str),
        "noise": rng.normal(size=600),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**7, size=600), "s"),
        "lane": [f"{each}-{rng.integers(8)}" for each in batch],
        "operator": np.where(rng.random(600) < 0.8, batch % 2, rng.integers(2, size=600)),
        "age": np.where(rng.random(600) < 0.1, np.nan, age),
        "batch": batch,
    }
    return X, batch, scan(X, metadata, scale="none").set_index("column")


def test_the_confounder_comes_first_and_decoys_explain_nothing(scanned):
    *_, table = scanned
    assert list(table.index[:4]) == ["batch", "lane", "operator", "age"]
    assert sorted(table.index[4:]) == ["coin", "day", "many", "noise"]
    assert table["explained"].iloc[4:].max() < 0.005 < table["explained"]["age"]
    assert table["p"].iloc[4:].min() > 0.01 > table["p"].iloc[:4].max()
    assert table["kind"][["batch", "age", "day"]].tolist() == ["groups", "measurement", "measurement"]


def test_what_it_explains_is_the_variance_between_the_groups(scanned):
    X, batch, table = scanned
    between = pd.DataFrame(X).groupby(batch).transform("mean").var(ddof=0).sum() / X.var(0).sum()
    assert table["explained"]["batch"] == pytest.approx(between, abs=0.02)


def test_nested_and_tied_columns_are_shown(scanned):
    *_, table = scanned
    assert {name: own for name, own in table["nested_in"].items() if own} == {"lane": ["batch"]}
    assert table["tied_to"]["batch"] == ["operator"]
    assert table["tied_to"]["many"] == []


@pytest.mark.parametrize(("own_effect", "first"), [(0.3, "batch"), (2, "lane")])
def test_a_nested_column_comes_first_only_if_it_adds_much(own_effect, first):
    rng = np.random.default_rng(0)
    lane = np.arange(400) % 8
    X = (
        rng.normal(size=(400, 10))
        + 2 * rng.normal(size=(2, 10))[lane % 2]
        + own_effect * rng.normal(size=(8, 10))[lane]
    )
    table = scan(X, {"lane": lane, "batch": lane % 2}).set_index("column")
    assert (table["explained"].idxmax(), table.index[0]) == ("lane", first)


def test_association_is_cramers_v_without_its_bias():
    rng = np.random.default_rng(0)
    one = rng.integers(5, size=5_000)
    other = np.where(rng.random(5_000) < 0.5, one % 3, rng.integers(3, size=5_000))
    assert association(one, other) == pytest.approx(contingency.association(pd.crosstab(one, other)), abs=0.003)
    one, other = rng.integers(30, size=(2, 100))
    assert association(one, other) < 0.25 < contingency.association(pd.crosstab(one, other))


@pytest.mark.parametrize(
    ("metadata", "words"),
    [(None, "Give the metadata"), ({"a": [1, 2]}, "a line for each row"), ({"a": list("abcd")}, "only ids")],
)
def test_metadata_that_cannot_be_scanned_is_refused(metadata, words):
    with pytest.raises(InputError, match=words):
        scan(np.eye(4), metadata)
