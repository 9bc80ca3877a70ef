import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from unconfound import audit, metrics
from unconfound.evaluation.leakage import permutation_p_value


def kinds(result):
    return {flag["kind"] for flag in result.to_dict()["flags"]}


def test_independent_labels_are_called_leaky_one_time_in_twenty():
    p_values = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        n_rows, mixes = rng.integers(60, 600), [rng.dirichlet(np.full(rng.integers(2, 6), 5)) for _ in range(2)]
        p_values.append(audit(*(rng.choice(len(mix), n_rows, p=mix) for mix in mixes), random_state=seed).p_value)
    assert 0.02 <= np.mean(np.array(p_values) < 0.05) <= 0.08


def test_drawing_tables_is_shuffling_rows():
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=90)
    labels = np.where(rng.random(90) < 0.15, groups, rng.integers(3, size=90))
    shuffled = np.array([mutual_info_score(labels, rng.permutation(groups)) for _ in range(1000)])
    p_value = permutation_p_value(pd.crosstab(labels, groups).to_numpy(), rng)
    assert p_value == pytest.approx(np.mean(shuffled >= mutual_info_score(labels, groups)), abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_the_audit_and_the_metric_give_the_same_leakage(seed):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=90)
    labels = np.where(rng.random(90) < 0.4, groups, rng.integers(4, size=90))
    assert 0 < audit(labels, groups, random_state=seed).leakage == pytest.approx(metrics.leakage(labels, groups))


@pytest.mark.parametrize("continuous", [False, True])
def test_planted_leakage_is_caught(continuous):
    rng = np.random.default_rng(0)
    values = rng.normal(size=600)
    confounder, labels = values if continuous else values > 0, rng.integers(2, size=600)
    clean, leaky = audit(labels, confounder), audit(np.where(rng.random(600) < 0.7, values > 0, labels), confounder)
    assert (clean.p_value > 0.05, kinds(clean)) == (True, set())
    assert (leaky.p_value, kinds(leaky)) == (0.001, {"confounded"})
    assert leaky.verdict == "Check before use: the clusters follow 'confounder'."


@pytest.mark.parametrize("continuous", [False, True])
def test_leakage_that_no_linear_probe_sees_is_caught(continuous):
    rng = np.random.default_rng(0)
    embedding, labels = rng.normal(size=(1500, 5)), rng.integers(3, size=1500)
    product = embedding[:, 0] * embedding[:, 1]
    confounder = product if continuous else product > 0
    result = audit(labels, confounder, embedding=embedding)
    traces = result.to_dict()["confounders"][0]["embedding"]
    assert traces["linear_probe"] < 0.1 < 0.4 < traces["nonlinear_probe"]
    assert traces["mixing"] < 0.8
    assert kinds(result) == {"recoverable"}
    assert not result.warnings  # the clusters are free of it, so there is nothing to do
    control = audit(labels, rng.permutation(confounder), embedding=embedding)
    assert control.to_dict()["confounders"][0]["embedding"]["mixing"] == pytest.approx(1, abs=0.03)
    assert not kinds(control)
