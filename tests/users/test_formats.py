"""What other programs and formats do to a table."""

import bz2
import datetime as dt
import functools
import http.server
import shutil
import threading
from pathlib import Path

import deltalake
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from scipy import sparse

from tests.users.made_up import (
    BATCH,
    BY_ID,
    FEATURES,
    IDS,
    KIND,
    N_GENES,
    N_ROWS,
    ORDER,
    SITE,
    assert_recovered,
    cluster,
    command,
    counts,
    measurements,
    table,
    write_csv_with_rows_under_the_header,
)
from unconfound import InputError
from unconfound.io.assembly import Columns, for_fit
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles


def read(path, **roles):
    return read_table(Path(path), ReadOptions(), Roles(**roles)).frame


def test_a_surveys_line_of_response_is_no_respondent():
    answers = np.array(["Never", "Sometimes", "Often"])[KIND]
    rows = [["RespondentID", "Do you walk?", "Region"], ["", "Response", "Response"]]
    pd.DataFrame([*rows, *zip(ORDER, answers, BATCH, strict=True)]).to_csv("in.csv", index=False, header=False)
    assert read("in.csv").to_dict("list") == {"RespondentID": [*ORDER], "Do you walk?": [*answers], "Region": [*BATCH]}


@pytest.mark.parametrize("first", [["s999", "", "low", "trace"], ["Ann", "", "ND", "BLQ"]])
def test_a_first_row_below_the_limit_of_detection_is_no_row_of_units(first):
    write_csv_with_rows_under_the_header([*first, "", "", "", ""])
    assert list(read("in.csv")["id"]) == [first[0], *IDS]


def test_a_row_of_dashes_for_units():
    write_csv_with_rows_under_the_header(["", "", *["-"] * len(FEATURES)])
    pd.testing.assert_frame_equal(read("in.csv"), table())


@pytest.mark.parametrize("others", [[], FEATURES])
def test_a_category_called_total_is_kept_though_a_flag_adds_up(others):
    frame = table()[others].assign(plan=["Basic"] * (N_ROWS - 1) + ["Total"], flag=[1] + [0] * (N_ROWS - 2) + [1])
    frame.to_csv("in.csv", index=False)
    assert len(read("in.csv")) == N_ROWS


@pytest.mark.parametrize(("separator", "decimal", "joint"), [(",", ".", ";"), ("\t", ".", ";"), (";", ",", "|")])
def test_a_wide_table_with_lineages_as_headings(separator, decimal, joint):
    names = [joint.join(f"{rank}__Name_of_taxon_{number}" for rank in "kpcofg") for number in range(300)]
    frame = pd.DataFrame(np.arange(900).reshape(3, 300) + 0.5, columns=names)
    frame.to_csv("in.csv", sep=separator, decimal=decimal, index=False)
    pd.testing.assert_frame_equal(read("in.csv"), frame)


def test_two_currencies_in_one_column_are_refused():
    Path("in.csv").write_text("price,size\n$100,1\n¥15000,2\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"'\$100', '¥15000'"):
        read("in.csv")
    assert list(read("in.csv", unused=["price"])["size"]) == [1, 2]


@pytest.mark.parametrize("column", ["id", "batch", "token"])
def test_hashes_that_begin_like_a_huge_exponent(column):
    odd = "12e3104049863b72aa01cd34ef56ab78"
    cells = np.array([odd, "f" * 32])[SITE] if column == "batch" else [odd, *(f"c{row:031x}" for row in ORDER[1:])]
    frame = table().assign(**{column: cells})
    frame.to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID), frame["id"])


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        ("in.rda", bz2.compress(b"RDX2\nX\n"), "R's .rda"),
        ("in.soft", b"^DATASET = made up\n", "GEO's SOFT"),
        ("series_matrix.txt", b'!Series_title\t"made up"\n', "GEO's SOFT"),
        ("in.unheard", b"\x89ABC\x01\x02\x00", "binary format"),
        ("in.csv", b"PK\x03\x04\x14\x00", "binary format"),
    ],
)
def test_a_format_that_is_not_read_is_named(path, content, named):
    Path(path).write_bytes(content)
    said = cluster(path).stderr
    assert named in said
    assert "--encoding" not in said


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_a_date_in_the_year_9999(ending):
    dates = [dt.date(9999, 12, 31), dt.date(2020, 1, 2), None]
    getattr(pyreadstat, f"write_{ending}")(pd.DataFrame({"ends": dates, "x": 1.0}), f"in.{ending}")
    np.testing.assert_array_equal(read(f"in.{ending}")["ends"], np.array(dates, "datetime64[us]"))


def test_a_delta_table_is_joined_only_on_ids_and_its_path_is_no_url():
    deltalake.write_deltalake("table", measurements().assign(id=IDS))
    shutil.move("table", "my%20table")
    pd.DataFrame({"batch": BATCH}).to_csv("about.csv", index=False)
    assert list(read("my%20table")["id"]) == IDS
    assert "cannot be paired by position" in cluster("my%20table", "--metadata", "about.csv").stderr


def test_raw_bytes_as_keys_in_parquet():
    keys = [bytes([255, row]) * 8 for row in range(N_ROWS)]
    pq.write_table(pa.Table.from_pandas(table()).append_column("key", pa.array(keys, pa.binary(16))), "in.parquet")
    assert list(read("in.parquet")["key"]) == [key.hex() for key in keys]
    assert_recovered(cluster("in.parquet", *BY_ID))


def test_merged_cells_and_a_carriage_return_in_a_workbook():
    frame = table().sort_values("batch").assign(note=["one_x000D_two", *["fine"] * (N_ROWS - 1)])
    frame.set_index(["batch", "id"]).to_excel("in.xlsx", engine="openpyxl")
    found = read("in.xlsx")
    assert list(found["batch"]) == list(frame["batch"])
    assert found["note"][0] == "one\ntwo"


@pytest.mark.parametrize("name", ["in.csv.gz?download=1", "in.csv?token=a/" + "a" * 300], ids=["ending", "length"])
def test_the_query_of_a_web_address_is_no_part_of_the_name(name, tmp_path):
    table().to_csv(name.partition("?")[0], index=False)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            run = command("cluster", f"http://127.0.0.1:{server.server_port}/{name}", *BY_ID, "--dry-run")
        finally:
            server.shutdown()
    assert f"Read {N_ROWS} rows" in run.stderr


def write_cell_ranger(path, n_cells, symbols):
    matrix = sparse.csr_array(counts()[:n_cells])
    entries = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": [N_GENES, n_cells]}
    texts = {"barcodes": IDS[:n_cells], "genes": [f"ENSG{gene:011}" for gene in range(N_GENES)], "gene_names": symbols}
    with h5py.File(path, "w") as file:
        for name, values in (entries | {name: np.array(each, "S") for name, each in texts.items()}).items():
            file[f"genome/{name}"] = values


def test_of_a_run_with_only_h5_files_the_filtered_one_is_read_with_distinct_genes():
    Path("outs").mkdir()
    symbols = [*(f"G{gene}" for gene in range(N_GENES - 3)), "ABC", "ABC", "ABC-1"]
    write_cell_ranger("outs/filtered_feature_bc_matrix.h5", 50, symbols)
    write_cell_ranger("outs/raw_feature_bc_matrix.h5", 80, symbols)
    rows = for_fit(Path("outs"), ReadOptions(), Columns())
    assert list(rows.ids) == IDS[:50]
    assert rows.dataset.views["X"].columns[-3:] == ["ABC", "ABC-2", "ABC-1"]
