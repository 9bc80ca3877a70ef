"""Parquet, Arrow and Dask."""

import json
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import unconfound
from tests.users.made_up import (
    BATCH,
    BY_ID,
    BY_ROW_NAMES,
    FEATURES,
    IDS,
    N_CLUSTERS,
    N_ROWS,
    assert_planted,
    assert_recovered,
    cluster,
    labelled,
    measurements,
    table,
    with_control,
)


@pytest.mark.parametrize("kind", ["control", "list", "fixed_list", "struct"])
def test_arrow_column_of_numbers(kind):
    """A pandas column has an Arrow list or struct type that holds numbers: each position is a feature."""
    rows = measurements().to_numpy().tolist()
    column = {
        "control": pd.Series(rows),
        "list": pd.arrays.ArrowExtensionArray(pa.array(rows)),
        "fixed_list": pd.arrays.ArrowExtensionArray(pa.array(rows, pa.list_(pa.float64(), len(FEATURES)))),
        "struct": pd.arrays.ArrowExtensionArray(pa.array(measurements().to_dict("records"))),
    }[kind]
    model = unconfound.RUV(N_CLUSTERS, random_state=0).fit(pd.DataFrame({"reading": column}), confounder=BATCH)
    assert_planted(model.labels_)


def test_parquet_struct_column():
    """A Parquet column is a struct of numbers: each field is a feature, as a nested key of JSON Lines is."""
    columns = {"id": IDS, "batch": BATCH, "reading": measurements().to_dict("records")}
    pyarrow.parquet.write_table(pa.table(columns), "in.parquet")
    assert_recovered(cluster("in.parquet", *BY_ID))


def test_parquet_saved_with_an_arrow_list():
    """pandas saved a column whose type was an Arrow list of numbers: each position is a feature."""
    column = pd.arrays.ArrowExtensionArray(pa.array(measurements().to_numpy().tolist()))
    labelled(pd.DataFrame({"reading": column})).to_parquet("in.parquet", index=False)
    assert_recovered(cluster("in.parquet", *BY_ID))


@with_control
def test_parquet_range_index_in_parts(is_control):
    """pandas saved the ids 5000, 5001, ... as a range: they name the rows when the file is read in parts too."""
    ids = pd.RangeIndex(5000, 5000 + N_ROWS, name="customer")
    padding = list(np.zeros((N_ROWS, 21_000), np.int8))  # over five million values, so that there are two parts
    table().drop(columns="id").assign(padding=padding).set_axis(ids).to_parquet("in.parquet", row_group_size=120)
    in_parts = [] if is_control else ["--workers", "1"]
    assert_recovered(cluster("in.parquet", *BY_ROW_NAMES, "--drop", "padding*", *in_parts), ids)


@with_control
def test_parquet_range_index_without_a_name(is_control):
    """A slice of a frame was saved with its unnamed index 5000, 5001, ...: as a range too, it names the rows."""
    ids = pd.RangeIndex(5000, 5000 + N_ROWS)
    table().drop(columns="id").set_axis(ids).to_parquet("in.parquet", index=True if is_control else None)
    assert_recovered(cluster("in.parquet", *BY_ROW_NAMES), ids)


@with_control
def test_merged_dask_frame(is_control):
    """X and the confounder are columns of one merged Dask frame, whose row order varies: each row keeps its batch."""
    left = dask.dataframe.from_pandas(table().drop(columns="batch"), npartitions=4)
    batches = table()[["id", "batch"]].sample(frac=1, random_state=0, ignore_index=True)
    merged = left.merge(dask.dataframe.from_pandas(batches, npartitions=3), on="id")
    merged = merged.persist() if is_control else merged
    for _ in range(1 if is_control else 12):  # the two orders often agree by chance
        model = unconfound.RUV(N_CLUSTERS, random_state=0).fit(merged[FEATURES], confounder=merged["batch"])
        assert len(model.labels_) == N_ROWS
        assert_planted(model.predict(measurements()))


def test_delta_lake_folder():
    """A Delta table was overwritten, and its old file is still on disk: only the file that the log keeps is read."""
    log = Path("lake/_delta_log")
    log.mkdir(parents=True)
    labelled(measurements().sample(frac=1, random_state=0, ignore_index=True)).to_parquet("lake/part-0-old.parquet")
    table().to_parquet("lake/part-0-new.parquet")

    def added(name):
        size = Path("lake", name).stat().st_size
        return {"add": {"path": name, "partitionValues": {}, "size": size, "modificationTime": 1, "dataChange": True}}

    kinds = {name: "double" if name in FEATURES else "string" for name in table()}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in kinds.items()]
    description = {
        "id": "00000000-0000-0000-0000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {},
    }
    protocol = {"minReaderVersion": 1, "minWriterVersion": 2}
    removal = {"path": "part-0-old.parquet", "deletionTimestamp": 2, "dataChange": True}
    commits = [
        [{"protocol": protocol}, {"metaData": description}, added("part-0-old.parquet")],
        [{"remove": removal}, added("part-0-new.parquet")],
    ]
    for version, actions in enumerate(commits):
        (log / f"{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))
    assert_recovered(cluster("lake", *BY_ID))


@pytest.mark.parametrize("endings", [[".parquet"] * 2, ["", ""], [".parquet", ""]], ids=["control", "none", "mixed"])
def test_hive_parts_without_extension(endings):
    """Hive calls its Parquet files 000000_0, with no extension: all of them are read."""
    for batch, rows in table().groupby("batch"):
        folder = Path("warehouse", f"batch={batch}")
        folder.mkdir(parents=True)
        for number, ending in enumerate(endings):
            rows[number::2].drop(columns="batch").to_parquet(folder / f"{number:06}_0{ending}", index=False)
    assert_recovered(cluster("warehouse", *BY_ID))
