import logging
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest

from unconfound import InputError, PlainKMeans, UnconfoundWarning, cli, load
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.encoding.counts import Counts
from unconfound.encoding.genes import match_genes

SYMBOLS = [f"Gene{number}" for number in range(400)]
IDS = [f"ENSG{number:011}" for number in range(400)]
pytestmark = pytest.mark.filterwarnings("ignore:No confounder")


@pytest.fixture(scope="module")
def counts():
    """Two related types of cell, and a third that expresses few genes."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 0.7, 400) * rng.lognormal(0, 0.5, (3, 400))
    rates[2, 20:] /= 5
    return rng.poisson(rates[np.arange(300) % 3]).astype(np.float32)


def annotated(counts, names, **var):
    return anndata.AnnData(counts, var=pd.DataFrame(var, index=names))


def fitted(data):
    return PlainKMeans(3, random_state=0).fit(data)


@pytest.mark.parametrize(
    ("names", "others", "query", "query_others", "expected"),
    [
        (["dl", "Dl"], None, ["Dl", "dl"], None, [1, 0]),
        (["dl", "Dl"], None, ["DL"], None, [-1, -1]),
        (["Ins"], None, ["INS", "ins"], None, [-1]),
        (["ENSG01.2", "AC01.1"], None, ["AC01.2", "ENSG01.10"], None, [1, -1]),
        (["A", "B"], None, ["x", "y", "z"], [["A", "A", "b"]], [-1, 2]),
        (["A", "A-1"], [["x", "y"]], ["y", "x"], [["A", "A"]], [1, 0]),
        (["A"], [["x"]], ["x", "y"], [["", "A"]], [-1]),
        (["A", "B"], [["", "x"]], ["A"], [["x"]], [0, -1]),
        (["A"], [[""]], ["B"], [[""]], [-1]),
    ],
)
def test_only_an_unambiguous_name_matches(names, others, query, query_others, expected):
    assert match_genes(names, others, query, query_others).positions.tolist() == expected


@pytest.mark.parametrize(
    ("own", "names", "var", "way"),
    [
        ({}, SYMBOLS, {}, "by name"),
        ({}, [symbol.upper() for symbol in SYMBOLS], {}, "ignoring case"),
        ({}, IDS, {"feature_name": pd.Categorical(SYMBOLS)}, "through other names"),
        ({"gene_ids": IDS}, [f"{each}.3" for each in IDS], {}, "through other names"),
    ],
)
def test_renamed_genes_give_the_same_figures_from_a_saved_model(counts, own, names, var, way, tmp_path, caplog):
    training = annotated(counts, SYMBOLS, **own)
    fitted(training).save(tmp_path / "model")
    model = load(tmp_path / "model")
    with caplog.at_level(logging.INFO, "unconfound"):
        found = model.transform(annotated(counts, names, **var))
    assert f"400 of the model's 400 genes (400 {way}" in caplog.text
    np.testing.assert_array_equal(found, model.transform(counts))


def test_the_command_reads_other_names_from_a_file(counts, tmp_path):
    model = fitted(annotated(counts, SYMBOLS))
    model.save(tmp_path / "model.safetensors")
    annotated(counts, IDS, gene_symbols=SYMBOLS).write_h5ad(tmp_path / "query.h5ad")
    files = [str(tmp_path / name) for name in ("model.safetensors", "query.h5ad", "labels.csv")]
    assert cli.run(["predict", *files[:2], "--out", files[2]]) == 0
    np.testing.assert_array_equal(pd.read_csv(files[2]).cluster, model.labels_)


def test_absent_genes_are_not_zeros(counts):
    model = fitted(annotated(counts, SYMBOLS))
    is_kept = np.arange(400) % 4 == 0
    with pytest.warns(UnconfoundWarning, match=r"100 of the model's 400 genes \(100 by name\) and lacks 300"):
        labels = model.predict(pd.DataFrame(counts, columns=SYMBOLS).loc[:, is_kept])
    assert np.mean(labels == model.labels_) > 0.97
    with pytest.warns(UnconfoundWarning, match="far from everything"):
        assert np.mean(model.predict(counts * is_kept) == model.labels_) < 0.7


def test_each_thing_that_the_model_keeps_brings_the_estimate_nearer(counts):
    encoder, whole = Counts.fit(NamedMatrix(counts, SYMBOLS), Confounder.read(None, counts.shape), "X")
    without_depth = replace(encoder, depth_shares=None)
    version_1 = replace(without_depth, variances=None)
    query = NamedMatrix(counts[:, ::2], SYMBOLS[::2])
    with pytest.warns(UnconfoundWarning, match="lacks 200"):
        estimates = [each.transform(query, SYMBOLS, "X") for each in (encoder, without_depth, version_1)]
    zero_filled = encoder.transform(NamedMatrix(counts * (np.arange(400) % 2 == 0)), SYMBOLS, "X")
    errors = [np.square(each - whole)[:, :2].mean() for each in (*estimates, zero_filled)]
    assert errors[0] < min(errors[1:3])
    assert max(errors[1:3]) < errors[3]


def test_too_few_genes_are_refused_with_names_from_both_sides(counts):
    model = fitted(annotated(counts, SYMBOLS))
    with pytest.raises(InputError, match=r"has 0 of the model's 400 genes.*'Gene0'.*20%.*'ENSG00000000000'"):
        model.predict(annotated(counts, IDS))
