"""Results whose rows are a folder of Parquet files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.test_in_parts import rows  # noqa: F401
from unconfound import InputError, audit, describe, load
from unconfound.io import results

CLUSTER = "cluster in.parquet --id name --confounder batch --method ruv --no-report"


@pytest.fixture(autouse=True)
def saved(rows, tmp_path):  # noqa: F811
    table = rows[::3].drop(columns="kind").reset_index(drop=True)
    table.to_parquet(tmp_path / "in.parquet", row_group_size=400)
    return table


def assert_same_rows(partitioned, single):
    parts = pd.read_parquet(f"{partitioned}/labelled_parts")
    labels = pd.read_csv(f"{single}/labels.csv").drop(columns="cluster_name")
    for table in (labels, pd.read_csv(f"{single}/levels.csv"), pd.read_parquet(f"{single}/embedding.parquet")):
        pd.testing.assert_frame_equal(parts[table.columns], table, check_dtype=False, atol=1e-6)
    assert load(partitioned).labels_.dtype == load(single).labels_.dtype == np.intp
    np.testing.assert_array_equal(load(partitioned).labels_, labels.cluster)
    pd.testing.assert_frame_equal(load(partitioned).levels_, load(single).levels_)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", ["-k 1", "-k 4 --outliers", "-k 4 --max-gap 0.01 --min-size 0.2"])
def test_the_parts_hold_what_the_single_files_do(run, flags):
    run(f"{CLUSTER} {flags} --out single")
    run(f"{CLUSTER} {flags} --out parts --partitioned")
    assert len(list(Path("parts/labelled_parts").iterdir())) > 1
    assert not Path("parts/labels.csv").exists()
    assert_same_rows("parts", "single")
    audits = [json.loads(Path(name, "audit.json").read_text()) for name in ("parts", "single")]
    for key in ("rows", "confounders", "profiles"):
        assert audits[0][key] == audits[1][key]


def test_the_model_file_alone_predicts_and_says_where_its_rows_are(run, saved):
    run(f"{CLUSTER} -k 3 --out parts --partitioned")
    whole = load("parts")
    bare = load("parts/model.safetensors")
    X = saved.filter(like="level")
    assert not len(bare.labels_)
    np.testing.assert_array_equal(bare.predict(X, confounder=saved.batch), whole.labels_)
    pd.testing.assert_frame_equal(bare.cluster_summary_, whole.cluster_summary_)
    for use in (
        lambda: bare.levels_,
        lambda: bare.cut(2),
        lambda: audit(bare, saved.batch, X=X),
        lambda: describe(bare, X),
    ):
        with pytest.raises(InputError, match="Open that folder"):
            use()

    Path("names.csv").write_text("cluster,name\n0,first\n")
    run("name parts names.csv")
    assert load("parts").names_[0] == "first"
    assert not len(load("parts/model.safetensors").labels_)

    for part in sorted(Path("parts/labelled_parts").iterdir()):
        part.unlink()
        with pytest.raises(InputError, match="Restore it"):
            load("parts")
    run("predict parts in.parquet --out again.csv")


def test_a_result_is_cut_from_either_form_into_either(run):
    run(f"{CLUSTER} -k 3 --out single")
    run(f"{CLUSTER} -k 3 --out parts --partitioned")
    for source in ("single", "parts"):
        run(f"cut {source} -k 5 --out {source}-single")
        assert "Wrote labelled_parts/" in run(f"cut {source} -k 5 --out {source}-parts --partitioned").out
    assert_same_rows("parts-parts", "single-single")
    assert_same_rows("single-parts", "parts-single")
    assert not len(load("parts-parts/model.safetensors").labels_)
    run("cut parts in.parquet -k 5 --out audited --no-report")
    np.testing.assert_array_equal(load("audited").labels_, load("parts-parts").labels_)
    run("cut parts in.parquet -k 5 --out both --no-report --partitioned")
    assert_same_rows("both", "audited")


@pytest.mark.parametrize("flags", ["", "--max-gap 0.01", "--adapt"])
def test_predict_writes_folders_with_the_rows_of_its_files(run, flags):
    run(f"{CLUSTER} -k 3 --out model --partitioned")
    run(f"predict model in.parquet {flags} --out labels.parquet --embedding codes.parquet")
    line = f"predict model in.parquet {flags} --out labels --embedding codes --partitioned"
    run(line)
    assert "--overwrite" in run(line, 2).err
    Path("labels/part-0000099-00000.parquet").write_bytes(b"of an earlier and longer run")
    run(f"{line} --overwrite")
    for name in ("labels", "codes"):
        pd.testing.assert_frame_equal(pd.read_parquet(name), pd.read_parquet(f"{name}.parquet"))
    Path("labels/notes.txt").write_text("mine")
    assert "is a folder" in run(f"{line} --overwrite", 2).err


def test_one_form_replaces_the_other_whole_and_a_full_disk_replaces_nothing(run, monkeypatch):
    line = f"{CLUSTER} -k 3 --out out"
    run(line)
    assert "--overwrite" in run(f"{line} --partitioned", 2).err
    run(f"{line} --partitioned --overwrite")
    assert not Path("out/labels.csv").exists()
    before = contents("out")

    def fill_up(file, schema, writer=results.parquet_writer):
        if "part-0000001" in str(getattr(file, "name", file)):
            raise OSError(28, "No space left on device")
        return writer(file, schema)

    with monkeypatch.context() as patch:
        patch.setattr(results, "parquet_writer", fill_up)
        told = run(f"{line} --partitioned --overwrite --seed 1", 1).err
    assert "No space left" in told
    assert "free space" in told
    assert contents("out") == before
    assert not list(Path().rglob(".unconfound-*"))

    run(f"{line} --overwrite")
    assert not Path("out/labelled_parts").exists()
