from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from unconfound import InputError, UnconfoundWarning
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates


def read(values, **kinds):
    return Confounder.read(values, (len(values), 2), **kinds)


@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", None, "a"],
        ["a", "b", np.nan, "a"],
        np.array(["a", "b", np.nan, "a"]),
        np.array([b"a", b"b", b"", b"a"]),
        ["a", "b", pd.NA, " a "],
        ["a", "b", "", "a"],
        ["a", "b", "NA", "a"],
        pd.Series(["a", "b", None, "a"], dtype="string"),
        pd.Categorical(["a", "b", None, "a"], categories=["unused", "b", "a"]),
        [7, 3, None, 7],
        [7, 3, pd.NA, 7],
        np.array([7.0, 3.0, np.nan, 7.0]),
        pd.Series([7, 3, None, 7], dtype="Int64"),
        pd.Series([True, False, None, True], dtype="boolean"),
        pd.Categorical([0.5, 0.25, None, 0.5]),
        pd.to_datetime(["2024-01-02", "2024-01-01", None, "2024-01-02"]),
    ],
)
def test_every_container_gives_the_same_groups_and_gaps(values):
    coded = read(values)
    np.testing.assert_array_equal(coded.codes[:, 0], [0, 1, np.nan, 0])
    assert len(coded.variables[0].groups) == 2
    with pytest.warns(UnconfoundWarning, match="in 1 of 4 rows|groups of one row"):
        coded.announce()


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, ""])
def test_measurements_with_gaps_stay_continuous(gap):
    coded = read([0.5, gap, 1.5])
    np.testing.assert_array_equal(coded.codes[:, 0], [-1, np.nan, 1])


def test_the_kind_can_be_overridden_by_name_or_position():
    table = pd.DataFrame({"age": [30, 40, 30, 40], "dose": [0.5, 0.5, 1.0, 1.0]})
    assert list(read(table).is_continuous) == [False, True]
    assert list(read(table, continuous=["age"], categorical=[1]).is_continuous) == [True, False]
    assert read(table, categorical=["dose"]).variables[1].groups == ["0.5", "1"]


def test_many_whole_numbers_point_to_the_override():
    with pytest.warns(UnconfoundWarning, match="--continuous"):
        read(np.arange(200) % 40)
    assert read(np.arange(200) % 40, categorical=[0]).variables[0].width == 40


@pytest.mark.parametrize(
    ("values", "kinds", "message"),
    [
        ([None, None], {}, "no known value"),
        ([0.5, np.inf], {}, "infinite in row 1"),
        (["1", "two"], {"continuous": [0]}, "'two'"),
        (pd.Series([1, 1], name="age"), {"continuous": ["aeg"]}, "Did you mean 'age'"),
        ([1, 1], {"continuous": [0], "categorical": [0]}, "both"),
        (np.arange(8004) // 4, {}, "2,001 different values"),
        ("batch", {}, "one value for each row"),
    ],
)
def test_bad_values_are_named(values, kinds, message):
    with pytest.raises(InputError, match=message):
        read(values, **kinds)


def test_the_design_equals_indicators_beside_standard_scores():
    table = pd.DataFrame({"site": list("abca"), "dose": [0.5, 1.0, 1.5, 4.0], "arm": [1, 1, 2, 2]})
    dose = (table.dose - table.dose.mean()) / table.dose.std(ddof=0)
    expected = np.column_stack([pd.get_dummies(table.site), dose, pd.get_dummies(table.arm)]).astype(float)
    np.testing.assert_allclose(read(table).design().toarray(), expected)


def test_a_sample_leaves_no_group_out():
    groups = np.repeat(["common", "rare"], [99_997, 3])
    rows = read(groups).sample(200, np.random.default_rng(0))
    assert (groups[rows] == "rare").sum() == 3
    assert len(rows) <= 250


def test_imputation_learns_from_the_known_rows_and_keeps_them():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 3))
    whole = read(pd.DataFrame({"side": features[:, 0] > 0, "size": features[:, 1]}))
    partial = Confounder(whole.variables, np.where(np.arange(400)[:, None] < 100, whole.codes, np.nan))
    filled = partial.imputed(features, rng).codes
    np.testing.assert_array_equal(filled[:100], whole.codes[:100])
    assert np.mean(filled[100:, 0] == whole.codes[100:, 0]) > 0.9
    assert np.corrcoef(filled[100:, 1], whole.codes[100:, 1])[0, 1] > 0.9


def test_a_measurement_is_cut_at_its_quartiles_with_ties_together():
    bins = Covariates(read(np.repeat([0.1, 0.2, 0.3, 0.7], 5))).groups()["confounder"]
    assert list(bins.value_counts()) == [5, 5, 5, 5]
    assert bins.categories[1] == "(0.1, 0.2]"


def test_decimals_are_measurements_and_dates_go_by_their_day():
    assert read([Decimal("1.5"), None, Decimal("2")]).is_continuous.all()
    assert read(pd.to_datetime(["2024-01-02"] * 2)).variables[0].code("2024-01-02") == 0


@pytest.mark.parametrize("common", [0.0, 1.0])
def test_a_measurement_that_is_mostly_one_value_still_gets_two_bins(common):
    bins = Covariates(read(np.array([0.2, 0.5, *[common] * 18]))).groups()["confounder"]
    assert sorted(bins.value_counts()) == [2, 18]


def test_spellings_of_one_group_are_merged_with_a_warning():
    with pytest.warns(UnconfoundWarning, match="only in letter case"):
        coded = read(["Köln", "Bonn", "KÖLN", "Ko\u0308ln", "Bonn"])
    assert (coded.variables[0].groups, coded.codes[:, 0].tolist()) == (["Köln", "Bonn"], [0, 1, 0, 0, 1])
