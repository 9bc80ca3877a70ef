"""Files that are read a part at a time."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from scipy import sparse

from tests.methods.test_bounds import gap
from tests.support import never, planted, read_predicted
from unconfound import metrics
from unconfound.deep import checkpoints, trainer
from unconfound.fitting import source_fit
from unconfound.io import slices
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles
from unconfound.workflow import large_files

CLUSTER = "--confounder batch --clusters 3 --out out --no-report"
PLAIN = f"{CLUSTER} --method kmeans"  # for a test in which the labels do not matter


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """3,000 rows sorted by batch, which count as large and go in slices of about 400."""
    monkeypatch.setattr(large_files, "LARGE", 0)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 4_000)
    monkeypatch.setattr(source_fit, "_SMALLEST_SAMPLE", 500)
    monkeypatch.setattr(source_fit, "_LARGEST_SAMPLE", 500)
    data = planted(3000)
    rows = data.frame.assign(batch=data.batch, kind=data.truth).sort_values("batch", ignore_index=True)
    return rows.assign(name=[f"r{row:04}" for row in range(3000)])


def save(rows, name):
    """Returns the flags that the file needs."""
    X, obs = rows.filter(like="level").to_numpy(), rows.set_index("name")[["batch", "kind"]].rename_axis(None)
    if name == "in.parquet":
        rows.to_parquet(name, row_group_size=700)
    elif name == "folder":
        rows.to_parquet(name, partition_cols=["batch"])
    elif name == "in.csv":
        quoted = rows.assign(note='two\nlines; "quoted"').to_csv(
            sep=";", decimal=",", index=False, lineterminator="\r\n"
        )
        Path(name).write_bytes(("\ufeff" + quoted.replace("\r\n", "\r\n\r\n", 50)).encode())
        return "--id name --drop note"
    elif name in ("in.h5ad", "cells.zarr"):
        cells = anndata.AnnData(sparse.csr_matrix(X), obs)
        cells.write_h5ad(name) if name == "in.h5ad" else cells.write_zarr(name)
        return ""
    else:
        np.save(name, X) if name == "in.npy" else zarr.save_array(name, X)
        rows[["name", "batch", "kind"]].to_csv("about.csv", index=False)
        return "--metadata about.csv --id name"
    return "--id name"


@pytest.mark.parametrize("name", ["in.parquet", "folder", "in.csv", "in.npy", "in.h5ad", "cells.zarr", "array.zarr"])
def test_every_row_is_labelled_in_order_as_it_would_be_in_memory(run, rows, name, monkeypatch):
    rows = rows[::3].reset_index(drop=True)
    flags = save(rows, name)
    assert "Read 1,000 rows in parts" in run(f"cluster {name} {CLUSTER} --truth kind {flags}").err
    labels, record = pd.read_csv("out/labels.csv"), json.loads(Path("out/audit.json").read_text())
    assert (
        labels.iloc[:, 0].tolist() == pd.read_parquet("out/embedding.parquet").iloc[:, 0].tolist() == rows.name.tolist()
    )
    assert metrics.accuracy(rows.kind, labels.cluster) == record["truth"]["accuracy"]["clusters"] > 0.99
    assert record["confounders"][0]["shares"]["counts"] == pd.crosstab(labels.cluster, rows.batch).to_numpy().tolist()
    assert record["confounders"][0]["kmeans"]["leakage"] > 0.5

    flags = flags.replace("--drop note", "")
    run(f"predict out {name} --out parts.csv {flags}")
    monkeypatch.setattr(large_files, "LARGE", 2**40)
    run(f"predict out {name} --out whole.csv {flags}")
    for other in ("parts.csv", "whole.csv"):
        pd.testing.assert_frame_equal(read_predicted(other), labels, atol=1e-6)


def test_a_bound_holds_over_all_parts_and_the_sample_has_every_group(run, rows):
    rows = rows.assign(batch=np.where(np.random.default_rng(0).random(3000) < 0.3 + 0.2 * rows.kind, "f", "m"))
    rows.loc[2997:, "batch"], rows.loc[:800, "batch"] = "x", None
    rows.drop(columns=["name", "kind"]).to_csv("in.csv", index=False)
    outcome = run("cluster in.csv --sensitive batch --max-gap 0.02 --clusters 3 --out out")
    labels = pd.read_csv("out/labels.csv")
    assert "3 groups" in outcome.err
    assert labels.row.tolist() == list(range(1, 3001))
    assert gap(labels.cluster, rows.batch) <= 0.02
    assert labels.moved.any()
    run("predict out in.csv --max-gap 0.02 --out again.csv")
    pd.testing.assert_frame_equal(read_predicted("again.csv"), labels)


def test_a_bad_part_is_named_and_only_the_trained_model_is_kept(run, rows, tmp_path):
    Path("folder").mkdir()
    for number in range(3):
        rows[1000 * number : 1000 * (number + 1)].to_parquet(f"folder/part-{number}.parquet", index=False)
    for spoil, message in [
        (lambda file: file.write_text("oops"), "cannot be read as Parquet"),
        (lambda file: rows[:9].drop(columns="a_level").to_parquet(file), "differ from those before it"),
        (lambda file: rows[:1].assign(a_level=np.inf).to_parquet(file), "row 1001, column 'a_level' holds inf"),
    ]:
        spoil(Path("folder/part-1.parquet"))
        told = run(f"cluster folder {PLAIN} --id name", 2).err
        assert message in told
        assert "part-1.parquet" in told
    lines = rows.to_csv(index=False).splitlines()
    Path("in.csv").write_text("\n".join([*lines[:2500], "1,2", *lines[2500:]]))
    assert "Line 2,501 of" in run(f"cluster in.csv {PLAIN} --id name", 2).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "in.csv", "out.unfinished.safetensors"]


def test_a_job_that_cannot_fit_says_so_first_with_the_way_out(run, rows, monkeypatch):
    rows.to_parquet("in.parquet")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500_000))
    rows.to_json("in.jsonl", orient="records", lines=True)
    assert "Zarr, to read it in parts" in run(f"cluster in.jsonl {PLAIN}", 2).err
    assert "A bound on 3,000 rows needs" in run(f"cluster in.parquet {PLAIN} --max-gap 0.1", 2).err
    run(f"cluster in.parquet {CLUSTER} --id name")


def test_resume_gives_the_files_of_an_unbroken_run(run, table, monkeypatch):
    line = "cluster in.csv --id name --confounder batch --clusters 3 --method scab --no-report"
    record = trainer._record
    run(f"{line} --out unbroken")

    def interrupt(step, *more):
        if step == 20:
            raise KeyboardInterrupt
        return record(step, *more)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
        patch.setattr(trainer, "_record", interrupt)
        run(f"{line} --out out", 130)
    assert "Pass --resume" in run(f"{line} --out out", 2).err
    assert "no checkpoint of this fit" in run(f"{line} --out out --resume --seed 1", 2).err
    assert "Going on from" in run(f"{line} --out out --resume").err
    assert Path("out/model.safetensors").read_bytes() == Path("unbroken/model.safetensors").read_bytes()
    assert not Path("out.checkpoint").exists()


def test_a_row_of_totals_is_skipped_as_in_a_small_file(run, rows):
    total = rows.select_dtypes("number").sum().to_frame().T.assign(name="Total")
    pd.concat([rows, total]).to_csv("in.csv", index=False)
    run(f"cluster in.csv {PLAIN} --id name")
    assert len(pd.read_csv("out/labels.csv")) == 3000


def test_a_result_folder_in_a_read_only_one_needs_no_checkpoint(run, table, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK and Path(path).exists())
    monkeypatch.setattr(checkpoints.Checkpoint, "__init__", never)
    run(f"cluster in.csv {CLUSTER} --id name")


ODD_FILES = {
    "a level called Total": lambda rows: rows.assign(cover=np.where(rows.index % 9, "Total", "Partial")),
    "versions as groups": lambda rows: rows.assign(batch=["v"] * 50 + ["1.10", "2.0"] * 1_475),
    "late fractions": lambda rows: rows.assign(batch=[f"{row % 40}{'.5' * (row > 2_000)}" for row in rows.index]),
    "a late nameless column": lambda rows: rows.assign(**{"": rows.a_level.where(rows.index > 2_000)}),
    "empty rows at the end": lambda rows: rows.reindex(range(6_000)),
}


@pytest.mark.parametrize("case", ODD_FILES)
def test_a_text_file_is_read_in_parts_as_it_is_whole(rows, tmp_path, case):
    path, roles = tmp_path / "in.csv", Roles(["name"], ["batch"])
    ODD_FILES[case](rows).to_csv(path, index=False)
    found = slices.slices_of(path, ReadOptions(), roles)
    frames = [table.frame for each in found for table in each.tables()]
    assert [each.n_rows for each in found] == [len(frame) for frame in frames] != [3_000]
    pd.testing.assert_frame_equal(pd.concat(frames, ignore_index=True), read_table(path, ReadOptions(), roles).frame)


def test_ids_that_change_their_kind_and_a_folder_without_rows_are_refused(run, rows):
    Path("folder").mkdir()
    rows[:1_500].assign(name=range(1_500)).to_parquet("folder/1.parquet")
    run(f"cluster folder {PLAIN} --id name")
    rows[1_500:].to_parquet("folder/2.parquet", index=False)
    assert "name as string" in run(f"cluster folder {PLAIN} --id name --overwrite", 2).err
    assert "ids differ in kind" in run("predict out folder --out labels.parquet", 2).err
    rows[:0].to_parquet("empty.parquet")
    assert "no rows" in run("predict out empty.parquet --out labels.csv", 2).err


def test_what_the_parts_have_to_say_is_said_once(run, rows):
    rows = rows[::3]
    Path("in.csv").write_text("A title\n" + rows.to_csv(index=False))
    assert run(f"cluster in.csv {CLUSTER} --id name --method scab").err.count("Skipped 1 line") == 1
    rows.assign(a_level=rows.a_level.where(rows.index != 2_901)).to_csv("in.csv", index=False)
    assert "have missing values" in run("predict out in.csv --out labels.csv").err


QUICK = "--id name --confounder batch --drop kind --clusters 3 --no-report"


def test_features_are_corrected_and_refitted_in_parts(run, rows):
    rows.assign(batch=rows.batch.where(rows.index % 100 > 0)).to_parquet("in.parquet", row_group_size=700)
    target = rows.batch[0]
    said = run(f"cluster in.parquet {QUICK} --method auto --correct-to {target} --stability 1 --out out").err
    assert "in parts" in said
    corrected = pd.read_parquet("out/corrected.parquet")
    assert corrected.name.tolist() == rows.name.tolist()

    def spread(table):
        return table.filter(like="level").groupby([rows.kind, rows.batch]).mean().groupby("kind").std().max(axis=None)

    assert spread(corrected) < spread(rows) / 5
    stability = pd.read_csv("out/labels.csv").stability
    assert 400 < stability.count() < 600
    assert stability[2_500:].count() > 40
    assert stability.mean() > 0.9


def test_new_rows_are_explained_corrected_and_annotated_in_parts_as_they_are_whole(run, rows, monkeypatch):
    save(rows[::3], "in.h5ad")
    run("cluster in.h5ad --confounder batch -k 3 --no-report --method scab --annotated --out out")
    cells = anndata.read_h5ad("out/annotated.h5ad")
    assert cells.obs.unconfound.astype(int).tolist() == pd.read_csv("out/labels.csv").cluster.tolist()
    drawn = pd.read_csv("out/map_coordinates.csv", index_col=0)
    assert len(drawn) < len(cells)
    np.testing.assert_allclose(cells[drawn.index].obsm["X_unconfound_map"], drawn, atol=1e-3)

    for name, large in (("parts", 0), ("whole", 2**40)):
        monkeypatch.setattr(large_files, "LARGE", large)
        run(
            f"predict out in.h5ad --out {name}/labels.csv --explain {name}/why.csv --annotated {name}/cells.h5ad "
            f"--corrected {name}/corrected.csv --correct-to {rows.batch[0]}"
        )
    for name in ("labels", "why", "corrected"):
        pd.testing.assert_frame_equal(pd.read_csv(f"parts/{name}.csv"), pd.read_csv(f"whole/{name}.csv"), atol=1e-3)
    pd.testing.assert_frame_equal(*(anndata.read_h5ad(f"{name}/cells.h5ad").obs for name in ("parts", "whole")))


def test_a_file_that_cannot_be_sliced_is_one_part_and_is_labelled_once(run, rows, monkeypatch):
    rows[::5].to_csv("in.csv.gz", index=False)
    monkeypatch.setattr("unconfound.streaming.labelling.Labeller.__call__", never)
    run(f"cluster in.csv.gz {QUICK} --method ruv --out single")
    said = run(f"cluster in.csv.gz {QUICK} --method ruv --out parts --partitioned --workers 2").err
    assert "is read whole, as one part" in said
    assert len(list(Path("parts/labelled_parts").iterdir())) == 1
    assert pd.read_parquet("parts/labelled_parts").cluster.tolist() == pd.read_csv("single/labels.csv").cluster.tolist()


def test_other_files_are_joined_on_ids_in_parts_as_they_are_whole(run, rows, monkeypatch):
    levels = list(rows.filter(like="level"))
    rows[["name", *levels[:5]]].to_parquet("in.parquet", row_group_size=700, index=False)
    shuffled = rows.sample(frac=1, random_state=0)
    shuffled[["name", "batch", "kind"]].to_csv("about.csv", index=False)
    shuffled[["name", *levels[5:]]][:-7].to_csv("more.csv", index=False)
    shuffled[["name", *levels[:2]]].to_csv("space.csv", index=False)
    files = "--id name --metadata about.csv --view more=more.csv"
    said = run(f"cluster in.parquet {CLUSTER} {files} --truth kind --method ruv").err
    assert "3,000 rows in parts" in said
    assert said.count("more.csv lacks 7 rows") == 1
    labels = pd.read_csv("out/labels.csv")
    assert labels.cluster.nunique() == 3

    audits = []
    for name, large in (("parts", 0), ("whole", 2**40)):
        monkeypatch.setattr(large_files, "LARGE", large)
        run(f"predict out in.parquet {files} --confounder batch --out {name}.csv")
        assert pd.read_csv(f"{name}.csv")[["name", "cluster"]].equals(labels[["name", "cluster"]])
        line = "audit in.parquet --id name --metadata about.csv --labels kind --confounder batch --embedding space.csv"
        assert ("in parts" in run(f"{line} --no-report --out {name}").err) == (name == "parts")
        audits.append(json.loads(Path(name, "audit.json").read_text())["confounders"][0])
    assert audits[0]["shares"] == audits[1]["shares"]
    assert audits[0]["embedding"] == pytest.approx(audits[1]["embedding"], abs=0.05)


def test_a_large_table_with_its_samples_in_columns_is_read_whole(run, rows):
    few = rows[::50].set_index("name")
    few.filter(like="level").T.rename_axis("feature").to_csv("in.csv")
    few[["batch"]].to_csv("about.csv")
    assert "is transposed" in run(f"cluster in.csv {CLUSTER} --id name --metadata about.csv --method ruv").err
    assert pd.read_csv("out/labels.csv").name.tolist() == few.index.tolist()
