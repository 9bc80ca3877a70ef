import pandas as pd
import pytest

from tests.support import SHARED, read_predicted
from unconfound import load
from unconfound.estimator.classes import ESTIMATORS

READ = "in.csv --id name --confounder batch --truth kind --clusters 3"


@pytest.mark.parametrize("method", [*ESTIMATORS, "ruv:latent", "fair-mvc:non-contrastive"])
def test_every_method_clusters_and_predicts_and_each_kind_reports(run, table, method):
    run(f"cluster {READ} --method {method} --out out {'' if method in [*SHARED, 'scab', 'dfc'] else '--no-report'}")
    run(f"predict out in.csv --out again.csv {'--confounder batch' if 'ruv' in method else ''}")
    pd.testing.assert_frame_equal(read_predicted("again.csv"), pd.read_csv("out/labels.csv"))


def test_compare_runs_the_methods_that_apply(run, table):
    out = run(f"compare {READ} --seeds 1 --continuous a_level --out out").out
    assert pd.read_csv("out/compare.csv").method.tolist() == [
        name for name in ESTIMATORS if name not in ("pica", "contrastive")
    ]
    assert "structure_kept" in out
    assert "kept from an earlier run" in run(f"compare {READ} --seeds 1 --continuous a_level --out out").err


def test_auto_is_the_default_and_takes_its_own_flags(run, table):
    outcome = run(f"cluster {READ} --keep kind --effort quick --strength 0.6 --out out")
    assert "Tried " in outcome.err
    assert (load("out").effort, load("out").strength) == ("quick", 0.6)
    assert "Only Auto can keep" in run(f"cluster {READ} --keep kind --method scab --out other", 2).err
    assert "--effort is for the method auto" in run(f"cluster {READ} --effort quick --method ruv --out other", 2).err
    assert "both removed and kept" in run(f"cluster {READ} --keep batch --out other", 2).err
