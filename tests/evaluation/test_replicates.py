"""Chance by whole samples."""

from itertools import combinations, product

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from unconfound import InputError, audit
from unconfound.algorithms.balance.bounds import Attribute
from unconfound.evaluation.replicates import SampleShuffles


def study(seed, n_donors=12, tripled=(), rows=300):
    """Each donor has a mix of five clusters of its own."""
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet(np.array([8, 20, 20, 20, 30]), n_donors)
    mixes[list(tripled), 0] *= 3
    labels = np.concatenate([rng.choice(5, rows, p=mix / mix.sum()) for mix in mixes])
    return labels, np.repeat(np.arange(n_donors), rows)


def shuffles(labels, groups, samples, strata=None):
    attribute = Attribute("group", ["a", "b"], groups.astype(int))
    return SampleShuffles.of(labels, attribute, samples, np.random.default_rng(0), strata)


def exact_p_value(differences):
    """The first of the arrangements is the one found."""
    totals = (differences**2 / (differences**2).mean(0)).sum(1)
    return np.mean(totals >= totals[0] - 1e-9)


def test_the_p_value_is_that_of_all_the_ways_to_deal_the_samples():
    labels, donor = study(0, 8)
    shares = pd.crosstab(donor, labels, normalize="index").to_numpy()
    dealt = np.array([shares[list(half)].mean(0) - shares.mean(0) for half in combinations(range(8), 4)])
    assert shuffles(labels, donor < 4, donor).p_value == pytest.approx(exact_p_value(dealt), abs=0.04)
    flipped = np.array(list(product([1, -1], repeat=4))) @ (shares[::2] - shares[1::2])
    assert shuffles(labels, donor % 2, donor // 2).p_value == pytest.approx(exact_p_value(flipped), abs=0.04)


def test_false_alarms_are_as_rare_as_stated():
    found = [shuffles(labels, donor < 6, donor) for labels, donor in (study(seed, rows=100) for seed in range(40))]
    assert sum(each.p_value < 0.05 for each in found) <= 5
    assert sum(each.beyond_chance(0.05).any() for each in found) <= 5
    assert 0.35 < np.mean([each.p_value for each in found]) < 0.65


def test_arbitrary_splits_are_flagged_by_rows_and_not_by_samples():
    labels, donor = study(1, rows=1_000)
    splits = [np.random.default_rng(seed).permutation(12)[donor] < 6 for seed in range(5)]
    by_rows, by_samples = (
        [audit(labels, split, sample=sample).to_dict()["confounders"][0] for split in splits]
        for sample in (None, donor)
    )
    assert sum(each["clusters"]["p_value"] < 0.05 for each in by_rows) >= 4
    assert sum(each["clusters"]["p_value"] < 0.05 for each in by_samples) <= 1
    assert by_samples[0]["replicates"] == {"column": None, "count": 12}


def test_a_tripled_cluster_is_found():
    labels, donor = study(1, tripled=range(6))
    (found,) = audit(labels, donor < 6, sample=donor).to_dict()["confounders"]
    assert found["clusters"]["p_value"] < 0.05
    assert found["shares"]["skewed"]["cluster"] == "0"


def test_a_nested_confounder_is_the_sample_unasked_and_is_itself_judged_by_rows():
    labels, donor = study(1, rows=1_000)
    disease, of_donor = audit(labels, {"disease": donor < 6, "donor": donor}).to_dict()["confounders"]
    assert disease["replicates"] == {"column": "donor", "count": 12}
    assert disease["clusters"]["p_value"] > 0.05
    assert of_donor["replicates"] is None
    assert audit(labels, donor, sample=donor).p_value == of_donor["clusters"]["p_value"] == 0.001


def test_what_a_kept_factor_explains_does_not_count():
    labels, donor = study(1, tripled=range(6))
    assert shuffles(labels, donor < 6, donor).p_value < 0.05
    assert shuffles(labels, donor < 6, donor, strata=(labels == 0).astype(int)).p_value > 0.05


def test_a_probe_gains_nothing_by_knowing_the_donors():
    labels, donor = study(1, 48, rows=10)
    embedding = np.eye(48)[donor] + np.random.default_rng(0).normal(0, 0.01, (480, 48))
    by_rows, by_samples = (
        audit(labels, donor < 24, embedding=embedding, sample=sample).to_dict()["confounders"][0]["embedding"]
        for sample in (None, donor)
    )
    assert by_rows["linear_probe"] > 0.9
    assert by_samples["linear_probe"] < 0.3
    real = audit(labels, donor < 24, embedding=embedding + (donor < 24)[:, None], sample=donor)
    assert real.to_dict()["confounders"][0]["embedding"]["linear_probe"] > 0.9


def test_rows_in_parts_give_the_same_answer():
    labels, donor = study(1, rows=50)
    X = da.from_array(np.random.default_rng(0).normal(size=(600, 2)), chunks=(250, 2))
    in_parts = audit(labels, donor < 6, X=X, sample=donor)
    assert in_parts.p_value == pytest.approx(audit(labels, donor < 6, sample=donor).p_value, abs=0.06)
    assert in_parts.to_dict()["confounders"][0]["replicates"]["count"] == 12


@pytest.mark.parametrize(("sample", "words"), [([1, 2], "one value for each of the 4 rows"), ([None] * 4, "unknown")])
def test_a_sample_that_cannot_be_used_is_refused(sample, words):
    with pytest.raises(InputError, match=words):
        audit([0, 0, 1, 1], list("abab"), sample=sample)
