import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unconfound.deep.fairness import GroupMix


def rows(n_rows, seed):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(n_rows, 3, generator=generator, dtype=torch.float64, requires_grad=True)
    return logits, torch.randn(n_rows, 2, generator=generator, dtype=torch.float64)


def unfairness(weights, sensitive, overall):
    return ((weights[:, None] * sensitive).sum(0) / weights.sum() - overall).square().sum()


@given(st.integers(2, 20), st.integers(0, 999))
def test_a_full_batch_gives_the_papers_loss_and_gradient(n_rows, seed):
    (logits, sensitive), mix = rows(n_rows, seed), GroupMix(decay=0.0)
    mix.update(logits.softmax(1).roll(1, 0), sensitive)  # an earlier step, which must be forgotten
    mix.update(logits.softmax(1), sensitive)
    found = mix.loss(logits.softmax(1), sensitive)
    naive = sum(unfairness(weights, sensitive, sensitive.mean(0)) for weights in logits.softmax(1).T)
    torch.testing.assert_close(found, naive)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (found, naive)), atol=1e-5, rtol=1e-5)


def test_the_gain_is_the_first_order_cost_of_removing_a_row():
    (logits, sensitive), mix = rows(50, 0), GroupMix(decay=0.0)
    q = logits.softmax(1).detach()
    mix.update(q, sensitive)
    for row, cluster in [(0, 0), (7, 2)]:
        less = q[:, cluster] - 1e-6 * (torch.arange(50) == row).double()
        change = unfairness(less, sensitive, sensitive.mean(0)) - unfairness(
            q[:, cluster], sensitive, sensitive.mean(0)
        )
        expected = change / 1e-6 * q[:, cluster].sum() / 2
        assert mix.gain(sensitive)[row, cluster].item() == pytest.approx(expected.item(), rel=1e-3)


def test_small_batches_do_not_mistake_chance_for_unfairness():
    losses = {}
    for decay in (0.0, 0.95):
        mix, found = GroupMix(decay), []
        for seed in range(100):
            logits, sensitive = rows(16, seed)
            mix.update(logits.softmax(1), sensitive)
            found.append(mix.loss(logits.softmax(1), sensitive).item())
        losses[decay] = sum(found[50:])
    assert losses[0.95] < losses[0.0] / 10
