"""Each loss against loops that follow its paper."""

import math

import pytest
import torch

from unconfound.deep import assignments, layers
from unconfound.methods.baselines.spice import prototype_losses


@pytest.fixture(params=range(3))
def draw(request):
    generator = torch.Generator().manual_seed(request.param)
    return lambda *shape: torch.randn(shape, generator=generator, dtype=torch.float64)


def cosine(a, b):
    return float(a @ b / a.norm() / b.norm())


def test_dec(draw):
    codes, centres = draw(9, 4), draw(3, 4)
    kernel = [[1 / (1 + float((z - mu).square().sum())) for mu in centres] for z in codes]
    q = [[k / sum(row) for k in row] for row in kernel]
    weighted = [[q[i][j] ** 2 / sum(row[j] for row in q) for j in range(3)] for i in range(9)]
    p = [[w / sum(row) for w in row] for row in weighted]
    naive = sum(p[i][j] * math.log(p[i][j] / q[i][j]) for i in range(9) for j in range(3)) / 9
    log_q = assignments.student_logits(codes, centres).log_softmax(1)
    assert float(assignments.divergence(assignments.sharpened(log_q.exp()), log_q)) == pytest.approx(naive)


def test_dfc_sharpens_each_group_by_itself(draw):
    q, groups = draw(9, 3).softmax(1), torch.tensor([0, 1, 1, 0, 2, 1, 0, 0, 1])
    for members in (groups == number for number in range(3)):
        torch.testing.assert_close(assignments.sharpened(q, groups)[members], assignments.sharpened(q[members]))


def test_the_reversed_gradient(draw):
    values = draw(5).requires_grad_()
    loss = assignments.reversed_gradient(values).square().sum()
    torch.testing.assert_close(loss, values.square().sum())
    torch.testing.assert_close(torch.autograd.grad(loss, values)[0], -2 * values)


def test_dfc_structure(draw):
    p, teacher, groups = draw(9, 3).softmax(1), draw(9, 3).softmax(1), torch.tensor([0, 1, 1, 0, 2, 1, 0, 0, 1])
    naive = sum((p[g] @ p[g].T - teacher[g] @ teacher[g].T).square().sum() for g in (groups == n for n in range(3)))
    assert float(assignments.structure_gap(p, teacher, groups)) == pytest.approx(float(naive) / (16 + 16 + 1))
    assert float(assignments.structure_gap(p, p[:, [2, 0, 1]], groups)) == pytest.approx(0)


def test_pica(draw):
    p, other = draw(9, 3).softmax(1), draw(9, 3).softmax(1)
    index = [[math.exp(cosine(p[:, i], other[:, j])) for j in range(3)] for i in range(3)]
    naive = -sum(math.log(row[i] / sum(row)) for i, row in enumerate(index)) / 3
    assert float(assignments.partition_uncertainty(p, other)) == pytest.approx(naive)
    sizes = [float(p[:, j].sum() / p.sum()) for j in range(3)]
    assert float(assignments.unevenness(p)) == pytest.approx(math.log(3) + sum(z * math.log(z) for z in sizes))


def test_info_nce(draw):
    first, second = draw(5, 4), draw(5, 4)
    both, total = [*first, *second], 0.0
    for i in range(10):
        scores = [math.exp(cosine(both[i], both[j]) / 0.5) for j in range(10)]
        total -= math.log(scores[(i + 5) % 10] / (sum(scores) - scores[i]))
    assert float(assignments.info_nce(first, second, 0.5)) == pytest.approx(total / 10)


def test_spice(draw):
    features, p, noisy = draw(12, 5), draw(12, 3).softmax(1), draw(12, 3).softmax(1)
    total = 0.0
    for k in range(3):
        prototype = sum(features[i] for i in sorted(range(12), key=lambda i: -p[i, k])[:4]) / 4
        for i in sorted(range(12), key=lambda i: -cosine(features[i], prototype))[:4]:
            total -= math.log(math.exp(noisy[i, k]) / sum(map(math.exp, noisy[i])))
    found = assignments.double_softmax_loss(noisy, assignments.prototype_members(features, p))
    assert float(found) == pytest.approx(total / 12)


def test_information(draw):
    p, groups = draw(9, 3).softmax(1), torch.tensor([0, 1, 1, 0, 3, 1, 0, 0, 1])
    joint = {(g, k): float(p[groups == g, k].sum()) / 9 for g in (0, 1, 3) for k in range(3)}
    naive = sum(j * math.log(j / float((groups == g).double().mean() * p[:, k].mean())) for (g, k), j in joint.items())
    assert float(assignments.information(p, groups)) == pytest.approx(naive)


def test_rivals_side_by_side_each_get_the_loss_that_they_would_alone(draw):
    model, features = layers.perceptron(4, 5, 3), draw(12, 4).float()
    rivals = layers.SideBySide(model, 6, torch.Generator().manual_seed(0))
    losses = prototype_losses(rivals, features, features + 1).tolist()
    assert len(set(losses)) == 6
    for number, loss in enumerate(losses):
        rivals.copy_into(model, number)
        members = assignments.prototype_members(features, model(features).softmax(1))
        assert assignments.double_softmax_loss(model(features + 1).softmax(1), members).item() == pytest.approx(loss)
