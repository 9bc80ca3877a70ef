import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal, kl_divergence

from unconfound.deep import losses


@st.composite
def two_matrices(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    return torch.randn(2, draw(st.integers(1, 7)), draw(st.integers(1, 5)), generator=generator, dtype=torch.float64)


@given(two_matrices())
def test_the_closed_form_equals_the_mean_over_all_pairs(pair):
    posteriors = [Normal(mean, (log_variance / 2).exp()) for mean, log_variance in zip(*pair, strict=True)]
    naive = sum(kl_divergence(p, q).sum() for p in posteriors for q in posteriors) / len(posteriors) ** 2
    assert losses.pairwise_divergence(*pair) == pytest.approx(naive.item(), abs=1e-9)


@given(two_matrices())
def test_prior_divergence(pair):
    naive = kl_divergence(Normal(pair[0], (pair[1] / 2).exp()), Normal(0, 1)).sum(1).mean()
    assert losses.prior_divergence(*pair) == pytest.approx(naive)


@given(two_matrices())
def test_squared_distances(pair):
    torch.testing.assert_close(losses.squared_distances(*pair), torch.cdist(*pair) ** 2)


@given(two_matrices())
def test_entropy_and_disagreement(pair):
    first, second = pair.softmax(2)
    assert losses.entropy(first.log()) == pytest.approx(Categorical(first).entropy().mean().item(), abs=1e-9)
    assert losses.disagreement(first.log(), second.log()) == pytest.approx(-(first * second).sum(1).log().mean())


@given(two_matrices())
def test_neighbour_contrast_takes_rivals_from_the_own_group_only(pair):
    codes, mates = pair
    size = len(codes)
    group = torch.arange(size) % 2

    def kernel(i, j):
        return 1 / (1 + (codes[i] - mates[j]).square().sum().item())

    naive = sum(
        -1.7 * math.log(kernel(i, i)) + math.log(sum(kernel(i, j) for j in range(size) if group[i] == group[j]))
        for i in range(size)
    )
    assert losses.neighbour_contrast(codes, mates, group[:, None] == group, 1.7) == pytest.approx(naive / size)
