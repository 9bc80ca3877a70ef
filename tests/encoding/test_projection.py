import numpy as np
import pytest
from scipy import sparse

from unconfound.encoding.projection import Projection


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("width", [6, 1300])
def test_scores_equal_those_of_a_full_decomposition(container, width):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(40, 4)) * [8, 4, 2, 1]) @ rng.normal(size=(4, width)) + 5
    left, singular, _ = np.linalg.svd(X - X.mean(0), full_matrices=False)
    scores = Projection.principal(container(X), 3, rng)(container(X))
    np.testing.assert_allclose(np.abs(scores), np.abs(left[:, :3] * singular[:3]), atol=1e-6)
