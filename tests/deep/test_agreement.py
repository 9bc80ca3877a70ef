from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, kl_divergence

from unconfound.deep import agreement, layers

seeds = st.integers(0, 999).map(lambda seed: torch.Generator().manual_seed(seed))


def cosine(a, b):
    return a @ b / (a.norm() * b.norm())


@given(st.integers(1, 4), seeds)
def test_symmetric_divergence_is_the_mean_over_the_pairs_that_a_row_has(n_views, generator):
    q = torch.randn(n_views, 6, 3, generator=generator, dtype=torch.float64).softmax(2)
    present = torch.rand(n_views, 6, generator=generator) < 0.6
    present[0] = True
    for row, found in enumerate(agreement.symmetric_divergence(q.log(), present)):
        views = [Categorical(each) for each in q[present[:, row], row]]
        pairs = [(kl_divergence(a, b) + kl_divergence(b, a)).item() for a, b in combinations(views, 2)]
        assert found.item() == pytest.approx(sum(pairs) / max(1, len(pairs)), abs=1e-9)


@given(seeds, st.booleans())
def test_weighted_contrast(generator, own_view):
    first, second, logits = torch.randn(3, 5, 4, generator=generator, dtype=torch.float64)
    q, usable = logits.softmax(1), torch.tensor([True, True, False, True, True])

    def naive(a, b, i):
        positive = (a[i] @ b[i] / 0.5).exp()
        rivals = [(j, view[j]) for j in range(5) if j != i and usable[j] for view in ([a, b] if own_view else [b])]
        negatives = sum((1 - cosine(q[i], q[j])).exp() * (a[i] @ rival / 0.5).exp() for j, rival in rivals)
        return -(positive / (positive + negatives)).log()

    expected = torch.stack([(naive(first, second, i) + naive(second, first, i)) / 2 for i in range(5)])
    found = agreement.weighted_contrast(first.requires_grad_(), second, q, usable, 0.5, own_view=own_view)
    torch.testing.assert_close(found[usable], expected[usable])
    (found * usable).sum().backward()
    assert first.grad.isfinite().all()


@given(seeds)
def test_cross_attention_is_the_papers_with_a_multiple_of_the_identity(generator):
    attention = agreement.CrossAttention(4)
    layers.initialise(attention, generator)
    attention.coupling.data.fill_(2.0)
    h1, h2 = torch.randn(2, 6, 4, generator=generator)
    w1, w2 = attention.first.weight.T, attention.second.weight.T
    c = torch.tanh(h1[:5].T @ (2 * torch.eye(5) / 5) @ h2[:5])
    o1, o2 = torch.tanh(h1 @ w1 + h2 @ w2 @ c.T), torch.tanh(h1 @ w1 @ c + h2 @ w2)
    torch.testing.assert_close(attention(h1, h2, torch.arange(6) < 5), (o1.softmax(1) * h1, o2.softmax(1) * h2))


def test_negative_cosine_stops_the_gradient_at_the_codes():
    values = torch.randn(4, 3, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    a, b, first, second = values
    loss = agreement.negative_cosine((a, b), first, second)
    torch.testing.assert_close(
        loss, -torch.stack([cosine(a[i], second[i]) + cosine(b[i], first[i]) for i in range(3)]) / 2
    )
    loss.sum().backward()
    assert values.grad[:2].all()
    assert not values.grad[2:].any()
