"""Counts and single-cell files."""

import gzip
from pathlib import Path

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from tests.users.made_up import (
    BATCH,
    BY_ID,
    BY_ROW_NAMES,
    FEATURES,
    GENES,
    IDS,
    KIND,
    N_CLUSTERS,
    N_GENES,
    N_ROWS,
    SITE,
    WITH_METADATA,
    assert_planted,
    assert_recovered,
    audited_groups,
    cells,
    cluster,
    cluster_by_default,
    command,
    counts,
    labelled,
    measurements,
    names_the_cause,
    with_control,
    write_metadata,
)
from unconfound import RUV, DataWarning, NoveltyWarning
from unconfound.data.gene_names import symbols_of
from unconfound.system.library_warnings import ignoring


@with_control
def test_counts_in_csv(is_control):
    """A CSV file holds raw counts under gene ids: they are prepared as the same counts in an .h5ad are."""
    labelled(pd.DataFrame(counts().astype(int), columns=GENES)).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID, *(["--matrix", "counts"] if is_control else [])))


def test_bulk_counts_in_a_bare_array_are_prepared_as_in_a_table():
    rng = np.random.default_rng(0)
    kind, batch = np.arange(24) % 3, np.arange(24) % 2
    levels = rng.normal(5, 2, 600) + rng.normal(0, 0.5, (3, 600))[kind]
    genes = rng.poisson(np.exp(levels) * rng.lognormal(0, 1, (24, 1)))
    bare, named = (RUV(3, random_state=0).fit(X, confounder=batch) for X in (genes, pd.DataFrame(genes)))
    assert_planted(bare.labels_, kind)
    np.testing.assert_allclose(bare.transform(genes), named.transform(pd.DataFrame(genes)), atol=1e-3)

    spectra = np.repeat(genes[:, :60], 10, axis=1)  # as widely spread, but neighbouring columns rise and fall together
    assert RUV(3, random_state=0).fit(spectra, confounder=batch).inputs_ == {"X": "plain"}


def test_a_model_of_raw_counts_takes_scaled_and_logged_cells():
    raw = counts()
    model = RUV(N_CLUSTERS, random_state=0).fit(pd.DataFrame(raw, columns=GENES), confounder=BATCH)
    expected = model.transform(pd.DataFrame(raw, columns=GENES))
    scaled = raw / raw.sum(1, keepdims=True) * 777
    for values in (scaled, np.log1p(scaled), np.log2(1 + scaled), np.log1p(raw), np.log1p(scaled)[:1]):
        found = model.transform(pd.DataFrame(values, columns=GENES))
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-3)
    with pytest.warns(DataWarning, match="their logarithms"), ignoring(category=NoveltyWarning):
        model.transform(pd.DataFrame(np.log1p(scaled).round(2), columns=GENES))


def test_counts_with_empty_cells_are_asked_about():
    frame = pd.DataFrame(counts(), columns=GENES)
    labelled(frame.mask(frame == 0)).to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID)
    assert run.returncode == 2
    assert "write 0 in them" in run.stderr


def test_a_repeated_symbol_takes_no_other_genes_name():
    assert symbols_of(GENES[:3], [["ABC", "ABC", "ABC-1"]]) == ["ABC", "ABC-2", "ABC-1"]


@with_control
def test_fractional_counts(is_control):
    """Estimated or decontaminated counts have fractions: they are normalised, or a warning says they were not."""
    cells(counts() * np.random.default_rng(6).uniform(0.85, 1, (N_ROWS, N_GENES))).write_h5ad("in.h5ad")
    run = cluster("in.h5ad", *BY_ROW_NAMES, *(["--matrix", "counts"] if is_control else []))
    if is_control or not names_the_cause(run, "counts|normali[sz]"):
        assert_recovered(run)


@with_control
def test_antibodies_among_genes(is_control):
    """X holds genes and, as var's feature_types says, far larger antibody counts: those do not set the depth."""
    rng, n_antibodies = np.random.default_rng(7), 12
    levels = np.where(np.arange(n_antibodies) % N_CLUSTERS == KIND[:, None], 600, 300)
    staining = np.where(rng.random((N_ROWS, 1)) < 0.4, 100, 1)
    matrix = np.hstack([counts(), rng.poisson(levels * staining)]).astype(np.float32)
    adata = cells(matrix, GENES + [f"CD{number + 1}_tag" for number in range(n_antibodies)])
    adata.var["feature_types"] = ["Gene Expression"] * N_GENES + ["Antibody Capture"] * n_antibodies
    (adata[:, GENES].copy() if is_control else adata).write_h5ad("in.h5ad")
    assert_recovered(cluster_by_default("in.h5ad", *BY_ROW_NAMES))


@with_control
def test_genes_as_rows(is_control):
    """Genes are the rows, and the header holds the ids of the metadata file: the samples are clustered."""
    frame = pd.DataFrame(np.log1p(1e4 * counts() / counts().sum(1, keepdims=True)).round(3), IDS, GENES)
    (frame if is_control else frame.T).to_csv("in.csv")
    write_metadata()
    assert_recovered(cluster("in.csv", *WITH_METADATA))


def write_compressed_rows(group, matrix):
    matrix = sparse.csr_matrix(matrix)
    for name in ("data", "indices", "indptr"):
        group[name] = getattr(matrix, name)


def write_h5ad_0_6(file):
    write_compressed_rows(file.create_group("X"), counts())
    file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=(N_ROWS, N_GENES))
    file["obs"] = np.rec.fromarrays([np.array(IDS, "S"), SITE.astype("i1")], names="index,batch")
    file["var"] = np.rec.fromarrays([np.array(GENES, "S")], names="index")
    file["uns/batch_categories"] = np.array(["east", "west"], "S")


def write_h5ad_0_7(file):
    text = h5py.string_dtype()
    write_compressed_rows(file.create_group("X"), counts())
    file["X"].attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (N_ROWS, N_GENES)})
    for name, index, columns in (("obs", IDS, ["batch"]), ("var", GENES, [])):
        file[f"{name}/_index"] = np.array(index, text)
        file[name].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0", "_index": "_index"})
        file[name].attrs["column-order"] = np.array(columns, text)
    file["obs/__categories/batch"] = np.array(["east", "west"], text)
    file["obs/__categories/batch"].attrs["ordered"] = False
    file["obs/batch"] = SITE.astype("i1")
    file["obs/batch"].attrs["categories"] = file["obs/__categories/batch"].ref


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize("write", [write_h5ad_0_6, write_h5ad_0_7], ids=["0_6", "0_7_control"])
def test_old_h5ad(write):
    """An .h5ad has the layout of an early anndata, which anndata itself still opens: it is read."""
    with h5py.File("in.h5ad", "w") as file:
        write(file)
    assert list(anndata.read_h5ad("in.h5ad").obs["batch"]) == list(BATCH)
    assert_recovered(cluster("in.h5ad", *BY_ROW_NAMES))


def test_10x_folder():
    """A folder holds matrix.mtx.gz, features.tsv.gz and barcodes.tsv.gz: its cells are clustered."""
    folder = Path("filtered_feature_bc_matrix")
    folder.mkdir()
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_matrix(counts().T.astype(int)))
    features = pd.DataFrame({"id": GENES, "name": [f"G{n}" for n in range(N_GENES)], "type": "Gene Expression"})
    features.to_csv(folder / "features.tsv.gz", sep="\t", header=False, index=False)
    pd.Series(IDS).to_csv(folder / "barcodes.tsv.gz", header=False, index=False)
    write_metadata()
    assert_recovered(cluster(str(folder), *WITH_METADATA))


def test_10x_h5():
    """An .h5 file has Cell Ranger's layout, with genes by cells in compressed columns: its cells are clustered."""
    features = {
        "id": GENES,
        "name": [f"G{n}" for n in range(N_GENES)],
        "feature_type": ["Gene Expression"] * N_GENES,
        "genome": ["made_up"] * N_GENES,
        "_all_tag_keys": ["genome"],
    }
    with h5py.File("filtered_feature_bc_matrix.h5", "w") as file:
        file.attrs.update(filetype="matrix", version=2)
        write_compressed_rows(file.create_group("matrix"), counts().astype(np.int32))
        file["matrix/shape"] = np.array([N_GENES, N_ROWS], np.int32)
        file["matrix/barcodes"] = np.array(IDS, "S")
        for name, values in features.items():
            file[f"matrix/features/{name}"] = np.array(values, "S")
    write_metadata()
    assert_recovered(cluster("filtered_feature_bc_matrix.h5", *WITH_METADATA))


@with_control
def test_annotated_with_nullable_strings(is_control):
    """obs has a column of pandas' nullable strings: --annotated writes the copy, and the fit is not lost."""
    adata = cells(counts())
    adata.obs["note"] = pd.array([f"tube {row}" for row in range(N_ROWS)], object if is_control else "string")
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad("in.h5ad")
    assert_recovered(cluster("in.h5ad", *BY_ROW_NAMES, "--annotated"))
    obs = anndata.read_h5ad("out/annotated.h5ad").obs
    assert list(obs["note"]) == list(adata.obs["note"])
    assert_planted(obs["unconfound"])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@with_control
def test_mudata_confounder_in_each_modality(is_control):
    """Each modality has the batch of its own cells, and the first lacks some cells: every cell's batch is known."""
    first, second = (cells(measurements()[names].to_numpy(), names) for names in (FEATURES[:3], FEATURES[3:]))
    data = mudata.MuData({"first": first[:160].copy(), "second": second})
    if is_control:
        data.obs["batch"] = second.obs["batch"]
    data.write("in.h5mu")
    run = cluster_by_default("in.h5mu", *BY_ROW_NAMES)
    assert run.returncode == 0, run.stderr
    assert audited_groups() == {"east": N_ROWS // 2, "west": N_ROWS // 2}
    assert_recovered(run)


def test_a_file_of_genes_as_rows_for_each_study():
    frame = pd.DataFrame(counts().astype(int), IDS, GENES)
    for batch, rows in frame.groupby(BATCH):
        rows.T.assign(Description="na").to_csv(f"{batch}.csv")
    assert_recovered(cluster("east.csv", "west.csv", "--confounder", "file"))


def test_a_dry_run_shows_antibodies_as_the_fit_takes_them():
    names = [*GENES[:-10], *(f"CD{number}_PROT" for number in range(10))]
    cells(counts(), names).write_h5ad("in.h5ad")
    assert "antibodies (10)" in command("cluster", "in.h5ad", *BY_ROW_NAMES, "--dry-run").stdout
