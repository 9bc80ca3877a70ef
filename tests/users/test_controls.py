"""Clean files, which the other cases are held to."""

from pathlib import Path

import pytest
from sklearn.metrics import adjusted_rand_score

import unconfound
from tests.users.made_up import (
    BY_ID,
    KIND,
    N_CLUSTERS,
    WITH_METADATA,
    assert_only_measurements_are_features,
    assert_recovered,
    cells,
    cluster,
    counts,
    measurements,
    table,
    write_metadata,
)


@pytest.mark.parametrize("path", ["in.csv", "in.xlsx", "in.parquet"])
def test_control_clean_table(path):
    """The clean table gives the planted clusters in each format."""
    writers = {".csv": table().to_csv, ".xlsx": table().to_excel, ".parquet": table().to_parquet}
    writers[Path(path).suffix](path, index=False)
    assert_recovered(cluster(path, *BY_ID))
    assert_only_measurements_are_features()


def test_control_clean_counts():
    """Whole counts in a current .h5ad, with the batch in a metadata file, give the planted clusters."""
    adata = cells(counts())
    del adata.obs["batch"]
    adata.write_h5ad("in.h5ad")
    write_metadata()
    assert_recovered(cluster("in.h5ad", *WITH_METADATA))


def test_control_the_batch_matters():
    """Without a correction the table does not give the planted clusters, so a lost confounder shows."""
    labels = unconfound.PlainKMeans(N_CLUSTERS, random_state=0).fit(measurements()).labels_
    assert adjusted_rand_score(KIND, labels) < 0.6
