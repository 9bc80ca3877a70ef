"""Each cell's depth and mitochondrial share, and clusters that are made by them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.users.made_up import GENES, KIND, assert_planted, cells, cluster, command, counts
from unconfound.data.dataset import NamedMatrix
from unconfound.encoding.cell_quality import cell_quality
from unconfound.evaluation.poor_cells import poor_clusters

NAMES = [*GENES[:-3], "MT-CO1", "mt-Nd1", "MTOR"]


def test_cells_without_any_count():
    matrix = counts()
    matrix[:12] = 0
    cells(matrix).write_h5ad("in.h5ad")
    run = cluster("in.h5ad", "--confounder", "batch", "--stability", "1")
    assert "-1, in 12 rows" in run.stderr
    labels = pd.read_csv("out/labels.csv")
    assert (labels["cluster"][:12] == -1).all()
    assert (labels["confidence"][:12] == 0).all()
    assert_planted(labels["cluster"][12:], KIND[12:])
    assert "mitochondrial_share" not in labels


@pytest.mark.parametrize("fault", ["none", "shallow", "dying"])
def test_a_cluster_of_poor_cells_is_flagged(fault):
    matrix = counts()
    if fault == "shallow":
        matrix[KIND == 0] = np.random.default_rng(0).binomial(matrix[KIND == 0].astype(int), 0.12)
    if fault == "dying":
        matrix[KIND == 0, -3] = matrix[KIND == 0].sum(1) // 2
    cells(matrix, NAMES).write_h5ad("in.h5ad")
    assert cluster("in.h5ad", "--confounder", "batch").returncode == 0
    assert command("predict", "out", "in.h5ad", "--out", "again.csv").returncode == 0
    for labels in map(pd.read_csv, ("again.csv", "out/labels.csv")):
        np.testing.assert_array_equal(labels["depth"], matrix.sum(1))
        np.testing.assert_allclose(labels["mitochondrial_share"], matrix[:, -3:-1].sum(1) / matrix.sum(1), atol=1e-4)
    flags = [
        flag["message"]
        for flag in json.loads(Path("out/audit.json").read_text())["flags"]
        if flag["kind"] == "poor-cells"
    ]
    poor = labels["cluster"][KIND == 0].mode()[0]
    expected = {"none": [], "shallow": [f"cluster {poor} has"], "dying": [f"cluster {poor} is 3"]}[fault]
    assert len(flags) == len(expected)
    assert all(words in flag for words, flag in zip(expected, flags, strict=True))


@pytest.mark.parametrize(
    "names",
    [
        ["ENSG00000198804.2", "ENSG00000212907", "ENSG00000198805"],
        ["ENSMUSG00000064351", "mm10_ENSMUSG00000065947", "ENSMUSG00000064373"],
    ],
)
def test_mitochondrial_genes_under_ensembl_ids(names):
    quality = cell_quality(NamedMatrix(np.array([[1.0, 2.0, 7.0]]), names))
    assert quality["mitochondrial_share"] == pytest.approx([0.3])


def test_a_tissue_that_is_mitochondrial_throughout_is_not_flagged():
    quality = {"depth": np.full(len(KIND), 5_000), "mitochondrial_share": 0.3 + 0.05 * KIND}
    assert poor_clusters(KIND, quality) == []


def test_most_cells_are_not_called_shallow_beside_a_few_large_ones():
    labels = np.repeat([0, 1], [70, 30])
    assert poor_clusters(labels, {"depth": np.where(labels, 1000, 200)}) == []
    assert len(poor_clusters(labels, {"depth": np.where(labels, 200, 1000)})) == 1
