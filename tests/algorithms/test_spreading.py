import numpy as np
import pytest
from scipy import stats

from unconfound.algorithms import spreading
from unconfound.algorithms.spreading import Points, Spreading
from unconfound.model.revision import Accuracy, likeliest, shared_out


def lumps(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    kind = np.arange(n_rows) % 3
    rows = (np.eye(3)[kind] + rng.normal(0, 0.1, (n_rows, 3))).astype(np.float32)
    return Points(np.eye(3, dtype=np.float32)[kind], rows, rows, kind), kind


def similarities(mix, rows, others):
    return np.tensordot(mix, rows.similarities(others), 1).astype(float)


def test_walks_sum_the_damped_steps_of_every_length():
    links = np.random.default_rng(0).random((8, 8))
    links += links.T
    step = spreading._DAMPING * links / np.sqrt(np.outer(links.sum(1), links.sum(1)))
    summed = sum(np.linalg.matrix_power(step, length) for length in range(1_000))
    walks = spreading.walks_from(links)
    np.testing.assert_allclose(walks @ walks.T, summed @ summed, rtol=1e-4)


def test_the_likelihood_is_that_of_a_normal_at_its_best_scale():
    points, kind = lumps(12)
    targets = np.eye(3)[kind]

    def naive(mix):
        covariance = similarities(mix, points, points) + spreading._NOISE * np.eye(12)
        normals = (stats.multivariate_normal(cov=scale * covariance) for scale in np.geomspace(1e-3, 10, 400))
        return max(normal.logpdf((targets - targets.mean(0)).T).mean() for normal in normals)

    mixes = spreading._MIXES[[0, -1]]
    found = [spreading._log_likelihood(similarities(mix, points, points), targets) for mix in mixes]
    assert found[0] - found[1] == pytest.approx(naive(mixes[0]) - naive(mixes[1]), abs=0.01)


def test_an_answer_is_doubted_if_a_regression_on_the_others_speaks_against_it():
    points, kind = lumps(24)
    told = np.where(np.arange(24) == 4, 2, kind)
    found = Spreading.of(points, told, 3)
    both = similarities(found.mix, points, points) + spreading._NOISE * np.eye(24)
    for row in range(24):
        others = np.arange(24) != row
        scores = both[row, others] @ np.linalg.solve(both[others][:, others], np.eye(3)[told[others]])
        is_doubted = scores.max() - scores[told[row]] > spreading._DOUBTED_LEAD
        assert found.likelier[row] == (scores.argmax() if is_doubted else -1)
    assert found.likelier[4] == kind[4]
    assert (Spreading.of(points, kind, 3).likelier < 0).all()


def test_a_question_takes_away_more_variance_than_any_other_would():
    points, kind = lumps(20)
    found = Spreading.of(points[np.arange(2)], kind[:2], 3)
    sizes = np.random.default_rng(0).integers(1, 9, 20)
    weights = sizes * (spreading.doubt(found.scores(points)) + spreading._LEAST_DOUBT)
    both = similarities(found.mix, points, points)

    def variance_left(asked):
        inverse = np.linalg.inv(both[asked][:, asked] + spreading._NOISE * np.eye(len(asked)))
        return weights @ (both - both[:, asked] @ inverse @ both[asked]).diagonal()

    asked = [0, 1]
    for picked in found.most_telling(points, sizes, np.arange(20) > 1, 3):
        assert picked == min(set(range(20)) - set(asked), key=lambda row: variance_left([*asked, row]))
        asked.append(picked)
    assert kind[asked[2]] == 2  # the class that no answer has named


def test_a_discriminant_mends_scores_that_lean_on_a_noisy_direction():
    rng = np.random.default_rng(0)
    side = np.arange(400) % 2
    rows = np.column_stack([2 * side - 1 + rng.normal(0, 0.15, 400), rng.normal(0, 2, (400, 3))])
    leaning = (rows[:, 0] + rows[:, 1:].sum(1) / 4).clip(-1, 1) / 4
    scores = np.column_stack([0.5 - leaning, 0.5 + leaning])
    before, after = ((each.argmax(1) == side).mean() for each in (scores, spreading.reshaped(scores, rows)))
    assert after > before + 0.01


@pytest.mark.parametrize("n_right", [0, 7, 31, 40])
def test_the_interval_is_wilsons_for_the_rows_with_no_answer(n_right):
    ends = stats.binomtest(n_right, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(Accuracy.of(n_right, 40, 0.25), 0.25 + 0.75 * np.array([n_right / 40, *ends]), atol=1e-4)


def test_a_clusters_probability_is_divided_among_the_classes_that_it_reaches():
    rng = np.random.default_rng(0)
    reaches = np.array([[1.0, 1, 0], [0, 0, 1]])
    chances, odds = rng.dirichlet([1, 1], 50), rng.random((50, 3))
    naive = np.column_stack([chances[:, :1] * odds[:, :2] / odds[:, :2].sum(1, keepdims=True), chances[:, 1]])
    costs = shared_out(-np.log(chances), np.log(odds), reaches)
    chosen = likeliest(chances.argmax(1), np.log(odds), reaches)
    np.testing.assert_array_equal(costs.argmin(1), chosen)
    is_plain = naive.argmax(1) == chosen
    np.testing.assert_allclose((np.exp(-costs) / np.exp(-costs).sum(1)[:, None])[is_plain], naive[is_plain], atol=1e-4)
