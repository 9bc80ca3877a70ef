"""The default weights of a table's columns, and each column's influence on the clusters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unconfound import Inputs, PlainKMeans
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.encoding.readable import Features
from unconfound.encoding.relevance import Relevance
from unconfound.fitting.influence import influences

N_ROWS = 500
RNG = np.random.default_rng(0)
KIND, BATCH, BOX = RNG.integers(2, size=(3, N_ROWS))
NOISE = RNG.normal(size=(5, N_ROWS))
RELATED = {"a": 2 * KIND + NOISE[0], "b": 2 * KIND + NOISE[1]}


def weights(columns, confounder=None):
    features = {name: np.asarray(values, float)[:, None] for name, values in columns.items()}
    return Relevance.of(features, Confounder.read(confounder, (N_ROWS, 1))).weights


def test_independent_columns_all_count_in_full():
    assert set(weights({"a": NOISE[0], "b": NOISE[1], "box": BOX}).values()) == {1}


def test_an_unrelated_column_counts_little_and_a_discrete_one_least():
    found = weights(RELATED | {"noise": NOISE[2], "box": BOX})
    assert found["a"] == found["b"] == 1
    assert found["box"] < 0.01 < found["noise"] < 0.3


def test_a_measurement_with_two_modes_counts_in_full_though_nothing_predicts_it():
    assert weights(RELATED | {"dose": 5 * BOX + NOISE[2]})["dose"] == 1


def test_dependence_through_the_confounder_is_no_evidence():
    columns = RELATED | {"c": BATCH + NOISE[2], "d": BATCH * 3 + NOISE[3]}
    assert weights(columns, BATCH)["c"] < 0.3 < weights(columns)["c"]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.floats(0.01, 100), st.floats(0, 0.2))
def test_copies_in_any_unit_and_with_gaps_count_once(n_copies, unit, gaps):
    is_gap = np.random.default_rng(1).random((n_copies, N_ROWS)) < gaps / 4
    copies = {f"a{number}": np.where(own, np.nan, 7 - unit * RELATED["a"]) for number, own in enumerate(is_gap)}
    found = weights(RELATED | copies)
    assert found["a"] + sum(found[name] for name in copies) == pytest.approx(found["b"], rel=0.1)


def spreads(table, **arguments):
    model = PlainKMeans(2, random_state=0, **arguments).fit(table)
    (encoded,) = model.__fitted__.encoding.transform(Dataset.of(table), "")
    return encoded.std(0)


@pytest.mark.parametrize(
    "arguments", [{"scale": "columns"}, {"continuous": ["noise"]}, {"inputs": Inputs(feature_weights={"noi*": 1})}]
)
def test_what_the_user_says_of_a_column_wins(arguments):
    table = pd.DataFrame(RELATED | {"noise": NOISE[2]})
    assert spreads(table)[2] < 0.6
    assert spreads(table, **arguments)[2] == pytest.approx(1, abs=0.02)


def test_zero_and_one_count_as_no_and_yes_do():
    table = pd.DataFrame(RELATED | {"box": KIND * BOX})
    as_words = spreads(table.assign(box=np.where(table["box"], "yes", "no")))
    assert spreads(table)[2] == pytest.approx(np.linalg.norm(as_words[2:]))


def test_every_column_is_among_the_inputs():
    table = pd.DataFrame(RELATED | {"client_name": np.take(["Ash", "Bo"], BOX), "blank": np.nan})
    table["note"] = [f"call {row}" for row in range(N_ROWS)]
    assert set(PlainKMeans(2).fit(table).inputs_) == set(table)


def test_influence_is_the_adjusted_r_squared_within_groups():
    values = np.column_stack([RELATED["a"] + 9 * BATCH, np.ones(N_ROWS)])
    features = Features("number", ["a", "constant"], values, ["a", "constant"])
    found = influences([features], KIND, Confounder.read(BATCH, values.shape))
    residuals = values[:, 0] - np.array([values[batch == BATCH, 0].mean() for batch in (0, 1)])[BATCH]
    within = sum(residuals[kind == KIND].var() * (kind == KIND).sum() for kind in (0, 1)) / (N_ROWS - 2)
    assert [each.explained for each in found] == pytest.approx([1 - within / residuals.var(ddof=1), 0])
