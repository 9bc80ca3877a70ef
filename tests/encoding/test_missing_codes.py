"""Codes for "missing", and NA as a name."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unconfound import InputError, Inputs, PlainKMeans, describe, load
from unconfound.data.confounder import Confounder, kinds_as_fitted
from unconfound.data.missing import blanked
from unconfound.encoding.categories import Category
from unconfound.encoding.sentinels import likely_codes, unmistakable_codes

RNG = np.random.default_rng(0)
ANSWERS = RNG.integers(1, 6, 200)
HEIGHTS = RNG.normal(170, 8, 200)
CHANGES = RNG.normal(0, 3, 200)
DAYS = RNG.integers(0, 850, 200)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (ANSWERS, [7, 9]),
        (ANSWERS, [97, 98, 99]),
        (ANSWERS, [-9, -8, -1]),
        (ANSWERS, [-1, 99]),
        (ANSWERS % 2, [9]),
        (HEIGHTS, [-200]),
        (HEIGHTS, [999.9]),
        (HEIGHTS, [-999, 9999]),
        (CHANGES, [-999]),
        (DAYS, [999]),
        (DAYS, [-1]),
    ],
)
def test_codes_are_found_at_either_end(values, codes):
    assert likely_codes(np.r_[values, np.repeat(codes, 12), np.nan]) == [str(code) for code in codes]


@pytest.mark.parametrize(
    "values",
    [ANSWERS - 3, ANSWERS % 3 - 1, DAYS % 9 + 1, DAYS % 100, CHANGES.round(), DAYS % 2 * 99, DAYS % 2 * 2 - 1],
)
def test_ordinary_columns_hold_no_codes(values):
    assert likely_codes(values.astype(float)) == []


def test_the_tail_of_a_count_is_no_code():
    columns = np.random.default_rng(1).poisson(np.linspace(0.5, 6, 200), (300, 200)).T
    assert not any(likely_codes(column.astype(float)) for column in columns)


@pytest.mark.parametrize(
    ("values", "code", "times", "is_unmistakable"),
    [
        (HEIGHTS, -999, 1, True),
        (DAYS * 100, -999, 12, True),
        (HEIGHTS.astype(np.float32), 999.9, 12, True),
        (ANSWERS, 99, 12, True),
        (ANSWERS, 9, 12, False),
        (HEIGHTS, -200, 12, False),
        (DAYS, 999, 12, False),
        (DAYS % 20, 99, 1, False),
        (ANSWERS * 100 - 1, 999, 12, False),
        (CHANGES * 1000, -999, 12, False),
    ],
)
def test_which_codes_are_unmistakable(values, code, times, is_unmistakable):
    frame = pd.DataFrame({"a": np.r_[values, np.repeat(code, times)].astype(values.dtype)})
    assert unmistakable_codes(frame) == ({"a": [str(code)]} if is_unmistakable else {})
    assert unmistakable_codes(frame, exempt=["a"]) == {}


GAINS = np.r_[np.zeros(2_700), np.geomspace(500, 41_310, 300).round()]


@pytest.mark.parametrize(
    ("values", "codes", "times", "is_a_value"),
    [
        (GAINS, [99_999], 15, True),
        (GAINS, [999_999], 15, False),  # a digit more than any amount
        (GAINS, [99_999], 600, False),
        (GAINS, [99_998, 99_999], 15, False),
        (np.linspace(1_000, 41_310, 3_000).round(), [99_999], 15, False),
    ],
)
def test_a_top_code_at_the_end_of_a_long_tail_is_a_value(values, codes, times, is_a_value):
    column = np.r_[values, np.repeat(codes, times)]
    labels = np.arange(len(column)) % 2
    means = describe(labels, pd.DataFrame({"gain": column})).set_index("cluster")["inside"]
    counted = column if is_a_value else values
    assert means[0] == pytest.approx(counted[::2].mean())


def test_an_unmistakable_code_is_a_gap_in_any_column_of_new_rows(tmp_path):
    table = pd.DataFrame({"height": HEIGHTS, "change": CHANGES, "days": DAYS * 1.0})
    PlainKMeans(2, random_state=0).fit(table.assign(height=np.where(DAYS < 80, -999, HEIGHTS))).save(tmp_path / "model")
    model = load(tmp_path / "model")
    is_gap = np.eye(3, dtype=bool)
    np.testing.assert_allclose(model.transform(table[:3].mask(is_gap, -999)), model.transform(table[:3].mask(is_gap)))


def survey():
    table = pd.DataFrame({"q1": ANSWERS, "q2": ANSWERS[::-1], "rooms": DAYS % 9 + 1}, dtype=float)
    coded = table.copy()
    coded.loc[::10, "q1"] = 9
    coded.loc[1::10, "q2"] = 7
    return coded, table.where(table == coded)


def test_the_question_gives_the_flag_and_can_be_answered():
    coded, _ = survey()
    with pytest.raises(InputError, match=r"'7', '9' stand for 'missing' in 'q1', 'q2'.*--missing q1=9"):
        PlainKMeans(2).fit(coded)
    assert PlainKMeans(2, continuous=["q1", "q2"]).fit(coded).inputs_["q1"] == "number"


def test_named_codes_are_gaps_at_the_fit_and_in_a_saved_model(tmp_path):
    coded, with_gaps = survey()
    expected = PlainKMeans(2, random_state=0).fit(with_gaps).transform(with_gaps)
    PlainKMeans(2, random_state=0, inputs=Inputs(missing={"q*": [7, 9]})).fit(coded).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.inputs == Inputs(missing={"q*": (9.0, 7)})
    for rows in (coded, coded.astype(str), coded.convert_dtypes(), coded.to_numpy()):
        np.testing.assert_allclose(model.transform(rows), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_code_matches_in_single_precision(convert):
    found = blanked(convert(np.array([[1, 999.9], [999.9, 2]], np.float32)), {"*": ["999.9"]})
    np.testing.assert_array_equal(found.toarray() if sparse.issparse(found) else found, [[1, np.nan], [np.nan, 2]])


def test_a_word_can_be_a_code():
    table = pd.DataFrame({"age": ["31", " Refused", "40"], "plan": pd.Categorical(["a", "b", "refused"])})
    assert blanked(table, {"*": ["refused"]}).isna().to_numpy().tolist() == [[0, 0], [1, 0], [0, 1]]


def test_only_its_own_name_gives_a_confounder_a_code():
    table = pd.DataFrame({"batch": [1, 9, 1, 9], "sex": [1, 2, 9, 1]})
    coded = Confounder.read(table, (4, 1), missing={"*": ["9"], "sex": ["9"]})
    assert [variable.groups for variable in coded.variables] == [["1", "9"], ["1", "2"]]


def test_a_mistyped_column_is_refused():
    with pytest.raises(InputError, match="Did you mean 'rooms'"):
        PlainKMeans(2, inputs=Inputs(missing={"room": 9})).fit(survey()[1])


@pytest.mark.parametrize(
    ("others", "is_a_name"),
    [
        (["EU", "SA"], True),
        (["ZA", "BW", "other"], True),
        (["Europe", "Asia"], True),
        (["M", "F"], False),
        (["north", "south"], False),
        (["TRUE", "FALSE"], False),
        (["1", "2"], False),
    ],
)
def test_na_is_a_name_among_its_like(others, is_a_name):
    column = pd.Series([*others, "NA", "n/a", None] * 2, name="region")
    expected = others + ["NA"] * is_a_name
    variables = Confounder.read(column, (len(column), 1)).variables
    category, _ = Category.fit(column, 1.0)
    assert variables[0].groups == category.values == expected

    # Later rows are read as at the fit, though they alone would not show it.
    later = column[column == "NA"]
    kinds = kinds_as_fitted(variables, later, PlainKMeans().get_params())
    assert Confounder.read(later, (2, 1), *kinds, as_fitted=True).variables[0].groups == ["NA"] * is_a_name
    assert np.isnan(category.transform(later.to_frame(), "X")).all() != is_a_name
