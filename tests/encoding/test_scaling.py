import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unconfound import Inputs
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding

VALUES = np.random.default_rng(0).normal(size=(50, 12)) * np.linspace(3, 1, 12)
COMPONENTS = pd.DataFrame(VALUES).add_prefix("PC")


@pytest.mark.parametrize(
    ("X", "scale", "standardised"),
    [
        (COMPONENTS, "auto", False),
        (COMPONENTS, "columns", True),
        (COMPONENTS / COMPONENTS.std() * [15, *np.linspace(3, 1, 11)], "auto", False),
        (pd.DataFrame(VALUES / VALUES.std(0) * [8, *[1, 1.1] * 5, 1]).add_prefix("marker"), "auto", True),
        (COMPONENTS.assign(PC3=COMPONENTS.PC3 * 100), "auto", True),
        (pd.DataFrame(VALUES, columns=list("abcdefghijkl")), "auto", True),
        (pd.DataFrame(VALUES, columns=list("abcdefghijkl")), "none", False),
        (VALUES, "auto", False),
        (sparse.csr_array(VALUES), "columns", True),
    ],
)
def test_which_columns_are_standardised_and_that_it_can_be_undone(X, scale, standardised):
    dataset = Dataset.of(X)
    encoding, (encoded,) = Encoding.fit(
        dataset, Confounder.read(None, dataset.shape), Choices(scale, Inputs(), {}, False)
    )
    assert sparse.issparse(encoded) == sparse.issparse(X)
    encoded, original = (each.toarray() if sparse.issparse(each) else np.asarray(each) for each in (encoded, X))
    np.testing.assert_allclose(encoded.std(0), 1 if standardised else original.std(0), rtol=0.01)
    np.testing.assert_allclose(encoding.invert(encoded), original)


def test_moments_skip_gaps_and_see_no_spread_in_a_constant():
    means, spreads = column_moments(np.array([[0.1, 1, np.nan], [0.1, np.nan, np.nan], [0.1, 3, np.nan]]))
    np.testing.assert_allclose(means, [0.1, 2, 0])
    assert spreads.tolist() == [0, 1, 0]
