import pandas as pd
import pytest

from unconfound.methods.registry import METHODS

READ = "in.csv --id name --confounder batch --truth kind --clusters 3"


@pytest.mark.parametrize("method", [*METHODS, "ruv:latent", "fair-mvc:non-contrastive"])
def test_every_method_clusters_reports_and_predicts(run, table, method):
    run(f"cluster {READ} --method {method} --out out")
    run(f"predict out in.csv --out again.csv {'--confounder batch' if 'ruv' in method else ''}")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("out/labels.csv"))


def test_compare_runs_the_methods_that_apply(run, table):
    out = run(f"compare {READ} --seeds 1 --continuous a_level --out out").out
    assert pd.read_csv("out/compare.csv").method.tolist() == [
        name for name in METHODS if name not in ("pica", "contrastive")
    ]
    assert "structure_kept" in out
    assert "kept from an earlier run" in run(f"compare {READ} --seeds 1 --continuous a_level --out out").err
