"""Parquet as pandas, Hive and Delta Lake write it. Each is read whole and in parts."""

import pickle
import sys

import deltalake
import pandas as pd
import pytest

from unconfound import InputError, UnconfoundWarning
from unconfound.io import slices
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles

ROWS = pd.DataFrame({"x": [float(row) for row in range(12)], "site": ["a", "b c"] * 6})


@pytest.fixture(params=["whole", "in parts"])
def read(request, monkeypatch):
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 4)

    def read(path, *groups):
        arguments = path, ReadOptions(), Roles(groups=groups)
        if request.param == "whole":
            tables = [read_table(*arguments)]
        else:
            sent = pickle.loads(pickle.dumps(slices.slices_of(*arguments)))  # as to a worker
            tables = [table for each in sent for table in each.tables()]
        (row_names,) = {table.row_names for table in tables}
        frame = pd.concat([table.frame for table in tables], ignore_index=True).sort_values("x")
        return frame.set_index(row_names) if row_names else frame.reset_index(drop=True)

    return read


@pytest.mark.parametrize("index", [pd.RangeIndex(12, name="n"), pd.RangeIndex(50, 62), pd.RangeIndex(24, 0, -2)])
def test_an_index_saved_as_a_range_names_the_rows(tmp_path, read, index):
    ROWS.set_axis(index).to_parquet(tmp_path / "t.parquet", row_group_size=5)
    assert read(tmp_path / "t.parquet").index.tolist() == list(index)


def test_ranges_of_a_folder_name_all_rows_or_none(tmp_path, read):
    ROWS[:6].to_parquet(tmp_path / "1.parquet")
    ROWS[6:].to_parquet(tmp_path / "2.parquet")
    assert read(tmp_path).index.name == "Unnamed: 0"
    assert read(tmp_path).index.tolist() == list(range(12))
    ROWS[6:].reset_index(drop=True).to_parquet(tmp_path / "2.parquet")
    pd.testing.assert_frame_equal(read(tmp_path), ROWS)
    assert read(tmp_path, "file")["file"].tolist() == ["1.parquet"] * 6 + ["2.parquet"] * 6


def test_parts_are_found_by_their_content(tmp_path, read):
    lake = tmp_path / "lake"
    names = ["000000_0", "part-1.c000", "2.parquet"]
    for number, name in enumerate(names):
        (lake / f"_day={number}").mkdir(parents=True)
        ROWS[number::3].to_parquet(lake / f"_day={number}" / name, index=False)
    (lake / "_day=2").rename(tmp_path / "elsewhere")
    (lake / "_day=2").symlink_to(tmp_path / "elsewhere")
    (lake / "_SUCCESS").touch()
    assert read(lake).to_dict("list") == ROWS.assign(_day=list("012") * 4).to_dict("list")
    assert len(read(lake / "_day=0/000000_0")) == 4
    (lake / "_day=0/000001_0").write_text("ORC")
    with pytest.warns(UnconfoundWarning, match="000001_0"):
        read(lake)


def test_a_delta_table_is_read_as_its_log_has_it(tmp_path, read):
    deltalake.write_deltalake(tmp_path, ROWS.assign(x=-1.0), partition_by=["site"])
    deltalake.write_deltalake(tmp_path, ROWS[:8], mode="overwrite")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    deltalake.write_deltalake(tmp_path, ROWS[8:].assign(later=1.0), mode="append", schema_mode="merge")
    deltalake.DeltaTable(tmp_path).delete("x = 0")
    found = read(tmp_path)
    assert found[["x", "site"]].to_dict("list") == ROWS[1:].to_dict("list")
    assert found["later"].notna().tolist() == [False] * 7 + [True] * 4
    with pytest.raises(InputError, match="Give that folder itself"):
        read(tmp_path / "site=a")


def test_tables_whose_deleted_rows_cannot_be_told_are_refused(tmp_path, read, monkeypatch):
    deltalake.write_deltalake(tmp_path / "delta", ROWS, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(InputError, match="deletion vectors"):
        read(tmp_path / "delta")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"pip install .*delta"):
        read(tmp_path / "delta")
    (tmp_path / "ice/metadata").mkdir(parents=True)
    (tmp_path / "ice/metadata/v1.metadata.json").touch()
    ROWS.to_parquet(tmp_path / "ice/1.parquet")
    with pytest.raises(InputError, match="Iceberg"):
        read(tmp_path / "ice")
