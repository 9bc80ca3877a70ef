from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unconfound import InputError
from unconfound.io.selection import select

COLUMNS = ["age", "pay-1", "sex", "pay-2", "pay-3", "a,b", "weight [kg]", "9"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay-2, age,age", ["pay-2", "age"]),
        ("pay*", ["pay-1", "pay-2", "pay-3"]),
        ("pay-[13]", ["pay-1", "pay-3"]),
        ("age:pay-2", ["age", "pay-1", "pay-2"]),
        ("pay-2-pay-3", ["pay-2", "pay-3"]),
        ("pay-2..pay-3,age", ["pay-2", "pay-3", "age"]),
        ("2-4", ["pay-1", "pay-2"]),
        ("7:9", ["weight [kg]", "9"]),
        ("a,b", ["a,b"]),
        ("weight [kg]", ["weight [kg]"]),
    ],
)
def test_lists_ranges_and_patterns(text, expected):
    assert select(text, COLUMNS, reserved=["sex"]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aeg", "Did you mean 'age'"),
        ("bill*", "No column matches"),
        ("pay-3:age", "backwards"),
        ("age,sex", "'sex' is named by another flag"),
        ("s*", "no column that can be used"),
        (" , ", "no column that can be used"),
        ("1-99999999999999", "no column"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        select(text, COLUMNS, reserved=["sex"])


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*COLUMNS, *",:-*?[]!0²", ".."]), max_size=6).map("".join))
def test_any_text_gives_real_columns_or_a_clear_error(text):
    with suppress(InputError):
        chosen = select(text, COLUMNS, reserved=["sex"])
        assert chosen
        assert set(chosen) <= set(COLUMNS) - {"sex"}
