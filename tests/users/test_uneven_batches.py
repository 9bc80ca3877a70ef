"""Tables whose batches differ by more than a shift, are tiny, or hold far more of one class."""

import numpy as np
import pandas as pd
import pytest

from tests.users.made_up import (
    BY_ID,
    FEATURES,
    KIND,
    N_ROWS,
    SITE,
    assert_planted,
    assert_recovered,
    cluster_by_default,
    command,
    labelled,
    measurements,
    read_labels,
    table,
)

CENTRES = measurements(shift=0).groupby(KIND).mean().to_numpy()


@pytest.mark.parametrize("gain", [1.5, 10])
def test_one_batch_has_ten_times_the_gain(gain):
    """As when one site records millimetres and the other centimetres."""
    labelled(measurements(shift=0) * np.where(SITE, gain, 1)[:, None]).to_csv("in.csv", index=False)
    assert_recovered(cluster_by_default("in.csv", *BY_ID))


def test_a_hundred_batches_of_six_rows():
    rng = np.random.default_rng(5)
    batch, kind = np.arange(600) // 6, rng.integers(3, size=600)
    values = CENTRES[kind] + rng.normal(0, 4, (100, 6))[batch] + rng.normal(0, 0.4, (600, 6))
    pd.DataFrame(values, columns=FEATURES).assign(batch=[f"run{each}" for each in batch]).to_csv("in.csv", index=False)
    run = cluster_by_default("in.csv", "--confounder", "batch")
    assert run.returncode == 0, run.stderr
    assert_planted(read_labels(), kind)


@pytest.mark.parametrize("number", [("--clusters", "3"), ()], ids=["told", "chosen"])
@pytest.mark.parametrize("noise", [0, 0.4], ids=["copies", "one_large_class"])
def test_number_of_clusters_with_300_more_rows_of_one_class(noise, number):
    more = table().iloc[[0] * 300].assign(id=[f"more{row}" for row in range(300)])
    if noise:
        more[FEATURES] = CENTRES[KIND[0]] + 9 * SITE[0] + np.random.default_rng(4).normal(0, noise, (300, 6))
    pd.concat([table(), more]).to_csv("in.csv", index=False)
    run = command("cluster", "in.csv", *BY_ID, *number, "--effort", "quick", "--no-report", "--out", "out")
    assert run.returncode == 0, run.stderr
    assert_planted(read_labels()[:N_ROWS])
