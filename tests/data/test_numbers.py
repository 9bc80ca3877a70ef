from decimal import Decimal

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from unconfound.data.numbers import parse_numbers


def test_only_numbers_are_parsed():
    numbers = [" 1.5", "-2e3", 7, Decimal("0.25"), True]
    others = ["12e3104049863b72aa01cd34ef56ab78", "1_2", "", None, pd.NA, [1], pd.Timestamp("2020-01-01")]
    np.testing.assert_array_equal(parse_numbers(numbers + others), [1.5, -2000, 7, 0.25, 1] + [np.nan] * len(others))


@given(st.lists(st.floats()))
def test_written_numbers_come_back_under_their_index(values):
    column = pd.Series(values, dtype=float, name="x")[::-1]
    pd.testing.assert_series_equal(parse_numbers(column.map(repr)), column, check_exact=True)
