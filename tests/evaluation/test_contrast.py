"""`contrast`: its formulas beside statsmodels and SciPy, and its findings beside controls."""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from tests.evaluation.test_replicates import study
from unconfound import DataWarning, InputError, Inputs, contrast
from unconfound.algorithms.linear_models import Design, least_squares, moderated


def measurements(donor, seed=0, width=4):
    """Each donor has a level of its own."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        rng.normal(size=(len(donor), width)) + rng.normal(size=(donor.max() + 1, width))[donor]
    ).add_prefix("x")


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1_000))
def test_least_squares_is_that_of_statsmodels(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"condition": np.arange(18) % 3, "batch": np.arange(18) // 6, "age": rng.normal(size=18)})
    values = rng.normal(size=(18, 2))
    values[rng.integers(18), 1] = np.nan
    nuisances = np.column_stack([np.eye(3)[table.batch], table.age, 2 * table.age])
    effects, p = least_squares(Design(table.condition.to_numpy(), 3, nuisances), values)
    for column in range(2):
        fit = smf.ols("y ~ C(condition) + C(batch) + age", table.assign(y=values[:, column])).fit()
        np.testing.assert_allclose(effects[:, column], fit.params.filter(like="condition"))
        np.testing.assert_allclose(p[:, column], fit.pvalues.filter(like="condition"))


@pytest.mark.parametrize("is_paired", [False, True])
def test_it_is_the_t_test_of_the_samples_that_the_design_calls_for(is_paired):
    labels, unit = study(0)
    X = measurements(unit)
    found = contrast(labels, X, condition=np.where(unit < 6, "drug", "placebo"), sample=unit % 6 if is_paired else unit)
    test = stats.ttest_rel if is_paired else stats.ttest_ind
    shares = pd.crosstab(unit, labels, normalize="index").to_numpy()
    np.testing.assert_allclose(found.abundance["q"], stats.false_discovery_control(found.abundance["p"]))
    np.testing.assert_allclose(found.abundance["share_drug"], shares[:6].mean(0))
    means = X[labels == 2].groupby(unit[labels == 2]).mean().to_numpy()
    own = found.features.query("cluster == 2").sort_values("feature")
    np.testing.assert_allclose(own["p"], test(means[:6], means[6:]).pvalue, rtol=1e-4)
    np.testing.assert_allclose(own["effect"], means[:6].mean(0) - means[6:].mean(0), atol=1e-5)
    assert str(found).startswith("Paired" if is_paired else "Unpaired")


def test_shares_are_tested_as_angles_and_a_small_sample_weighs_less():
    """Two shares lend each other nothing, so this is plain weighted least squares."""
    rng = np.random.default_rng(0)
    sizes = np.tile([40, 200, 600], 4)
    donor = np.repeat(np.arange(12), sizes)
    labels = rng.random(len(donor)) < rng.uniform(0.2, 0.5, 12)[donor]
    table = pd.DataFrame({"angle": np.arcsin(np.sqrt(np.bincount(donor, labels) / sizes)), "case": np.arange(12) < 6})
    noise = 1 / (4 * sizes)
    fit = smf.wls("angle ~ case", table, weights=1 / (noise + table["angle"].var() - noise.mean())).fit()
    found = contrast(labels.astype(int), condition=donor < 6, sample=donor)
    np.testing.assert_allclose(found.abundance["p"], fit.pvalues.iloc[1])


@pytest.mark.parametrize("lent", [4, 12])
def test_moderated_variances_are_those_of_the_prior_that_they_were_drawn_from(lent):
    rng = np.random.default_rng(0)
    variances = 3 * lent / rng.chisquare(lent, 100_000) * rng.chisquare(6, 100_000) / 6
    found, freedom = moderated(variances, 6)
    assert freedom == pytest.approx(lent + 6, rel=0.03)
    np.testing.assert_allclose(found, (3 * lent + 6 * variances) / (lent + 6), rtol=0.05)


def test_a_tripled_cluster_is_found_under_its_own_label_and_false_alarms_are_rare():
    labels, donor = study(1, tripled=range(6))
    found = contrast(np.array(list("vwxyz"))[labels], condition=donor < 6, sample=donor)
    best = found.abundance.sort_values("p").iloc[0]
    assert (best["cluster"], best["condition"]) == ("v", "True")
    assert best["q"] < 0.05
    assert best["effect"] == pytest.approx(np.log2(best["share_True"] / best["share_False"]), abs=0.2)
    assert found.features.empty
    p = [contrast(own, condition=donor < 6, sample=donor).abundance["p"] for own, _ in map(study, range(30))]
    assert 0.01 < (np.concatenate(p) < 0.05).mean() < 0.1


def test_a_batch_that_leans_to_one_condition_is_adjusted_for():
    labels, donor = study(0, 24, rows=100)
    batch = (donor < 10) | (donor >= 22)
    X = measurements(donor, width=12) + 10 * batch[:, None]
    plain, adjusted = (
        contrast(labels, X, condition=donor < 12, sample=donor, confounder=each) for each in (None, batch)
    )
    assert (plain.features["q"] < 0.05).mean() > 0.9
    assert not (adjusted.features["q"] < 0.05).any()


def test_the_donor_as_the_confounder_changes_nothing():
    labels, donor = study(0)
    plain, named = (contrast(labels, condition=donor < 6, sample=donor, confounder=each) for each in (None, donor))
    pd.testing.assert_frame_equal(plain.abundance, named.abundance)


def test_each_further_condition_is_compared_with_the_reference():
    labels, donor = study(1, tripled=range(4))
    found = contrast(labels, condition=np.array(["a", "b", "c"])[donor // 4], sample=donor, reference="b").abundance
    assert found.query("q < 0.05 and effect > 0")[["cluster", "condition"]].to_numpy().tolist() == [[0, "a"]]


def test_stray_rows_do_not_make_a_design_paired():
    labels, donor = study(0)
    is_stray = np.arange(len(donor)) % 300 == 0
    with pytest.warns(DataWarning, match="Left out 12 rows"):
        assert str(contrast(labels, condition=(donor < 6) ^ is_stray, sample=donor)).startswith("Unpaired")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda donor: {"sample": donor < 6}, "too few samples"),
        (lambda donor: {"condition": donor == 0}, "too few samples in 'True'"),
        (lambda donor: {"condition": donor * 0}, "two conditions"),
        (lambda donor: {"confounder": {"batch": donor // 3}}, "cannot be told from 'batch'"),
        (lambda donor: {"sample": donor % 6, "confounder": {"batch": donor < 6}}, "cannot be told from 'batch'"),
        (lambda donor: {"sample": donor[1:]}, "one value for each"),
        (lambda donor: {"reference": "Ture"}, "Did you mean 'True'"),
    ],
)
def test_a_design_that_cannot_answer_is_refused(change, words):
    labels, donor = study(0, rows=20)
    with pytest.raises(InputError, match=words):
        contrast(labels, **{"condition": donor < 6, "sample": donor} | change(donor))


@pytest.fixture
def counts():
    """Four donors, each with and without a drug that quadruples five genes. Its samples are sequenced twice as deep."""
    rng = np.random.default_rng(0)
    donor, drug = np.arange(400) % 4, np.arange(400) >= 200
    means = rng.lognormal(3, 0.7, (4, 60))[donor] * (1 + drug[:, None])
    means[drug, :5] *= 4
    X = sparse.csr_array(rng.poisson(means))
    return {"labels": donor * 0, "X": X, "condition": drug, "sample": donor, "inputs": Inputs(matrix="counts")}


def test_counts_are_summed_and_tested_whatever_their_depth(counts):
    found = contrast(**counts).features
    best, others = found[:5], found[5:]
    assert sorted(best["feature"]) == [f"column {number}" for number in range(1, 6)]
    np.testing.assert_allclose(best["effect"], 2, atol=0.3)
    assert best["q"].max() < 1e-10
    assert others["p"].min() > 0.01 / len(others)
    assert abs(others["effect"].median()) < 0.05


def test_counts_name_the_extra_that_they_need(counts, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydeseq2.dds", None)
    with pytest.raises(InputError, match=r'pip install ".\[contrast\]"'):
        contrast(**counts)
