import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unconfound import InputError, UnconfoundWarning
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles

CLEAN = "id,site,age,income\n007,01,30,1200.5\nNA,Köln,41,-0.25\nx y,01,52,1234567\n"
EXPECTED = {
    "id": ["007", "NA", "x y"],
    "site": ["01", "Köln", "01"],
    "age": [30, 41, 52],
    "income": [1200.5, -0.25, 1234567],
}


def read(folder, content, name="table.csv", **spelling):
    path = folder / name
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ReadOptions(**spelling), Roles(["id"], ["site"]))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("0.25", "0,25"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("1234567", '"1,234,567"'),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("income,", "income"),
        CLEAN.replace("\n", "\n\n") + ",,,\n  \n",
        CLEAN + "Total,,123,1235767.25\n",
        "Survey of 2024\n\n" + CLEAN,
        "Survey of 2024,,,\n,,,\n" + CLEAN,
        "# made by a script, today\n" + CLEAN,
        "Exported,2024-01-01\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    ],
)
def test_every_spelling_gives_the_clean_table(tmp_path, content):
    assert read(tmp_path, content).frame.to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_asks_for_its_flag(tmp_path, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, CLEAN.encode(encoding))
    assert read(tmp_path, None, encoding=encoding).frame.to_dict("list") == EXPECTED


def test_a_doubtful_number_asks_for_its_flag(tmp_path):
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        read(tmp_path, "a;b\n1,234;5\n2;6\n")
    assert read(tmp_path, None, decimal=",").frame.a.tolist() == [1.234, 2]
    assert read(tmp_path, None, decimal=".").frame.a.tolist() == [1234, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1.5,b,1.5\n1,2,3\n", "called '1.5'"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 .* 2 cells where the table has 3"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Line 4 .* 3 cells"),
    ],
)
@pytest.mark.filterwarnings("ignore:The first line")
def test_a_broken_table_is_explained(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_first_line_of_whole_numbers_is_suspected_unless_it_counts(tmp_path):
    read(tmp_path, "2019,2020,2021\n1,2,3\n")
    with pytest.warns(UnconfoundWarning, match="--no-header"):
        read(tmp_path, "7,3,12\n1,2,3\n")


def test_single_spaces_and_an_index_saved_twice(tmp_path):
    assert read(tmp_path, "1.5e+00 2\n3 4\n", header=False).frame.to_dict("list") == {"1": [1.5, 3], "2": [2, 4]}
    assert len(read(tmp_path, ",Unnamed: 0,a\n0,0,5\n1,1,6\n").annotations) == 2


def test_a_file_with_no_header(tmp_path):
    with pytest.warns(UnconfoundWarning, match="--no-header"):
        read(tmp_path, "0.5,1.5\n2.5,3.5\n")
    assert read(tmp_path, None, header=False).frame.to_dict("list") == {"1": [0.5, 2.5], "2": [1.5, 3.5]}


@pytest.mark.parametrize("header", [",a,b", "a,b"])
def test_the_index_that_pandas_or_r_wrote_is_recognised(tmp_path, header):
    table = read(tmp_path, f"{header}\n0,1,2\n1,3,4\n")
    assert table.frame[table.row_names].tolist() == ["0", "1"]
    assert table.frame.a.tolist() == [1, 3]


def test_gaps_booleans_and_measured_confounders(tmp_path):
    frame = read(tmp_path, "site;flag;x\n0,5;TRUE;NA\n;false;2\n1;True;?\n").frame
    np.testing.assert_array_equal(frame.to_numpy(float), [[0.5, 1, np.nan], [np.nan, 0, 2], [1, 1, np.nan]])


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=6), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_any_numbers_that_pandas_writes_come_back(tmp_path_factory, values, marks):
    frame = pd.DataFrame({"x": [0.5, *values], "y": [*values, 0.5]})
    table = read(tmp_path_factory.getbasetemp(), frame.to_csv(sep=marks[0], decimal=marks[1], index=False))
    pd.testing.assert_frame_equal(table.frame, frame, check_exact=True, check_column_type=False)


def test_parquet_keeps_its_index_as_row_names(tmp_path):
    pd.DataFrame({"a": [1.0, 2.0]}, pd.Index(["x", "y"], name="cell")).to_parquet(tmp_path / "t.parquet")
    table = read(tmp_path, None, "t.parquet")
    assert (table.row_names, table.frame.to_dict("list")) == ("cell", {"cell": ["x", "y"], "a": [1, 2]})


def test_vectors_beside_a_matrix_are_not_features(tmp_path):
    X = np.arange(8, dtype=">f2").reshape(2, 4)
    np.savez(tmp_path / "t.npz", X=X, batch=np.array([b"a", b"b"]), genes=np.arange(4), note=1)
    table = read(tmp_path, None, "t.npz")
    assert table.annotations == ["batch"]
    assert table.frame.iloc[1].to_dict() == {"1": 4, "2": 5, "3": 6, "4": 7, "batch": "b"}


def test_several_matrices_are_told_apart_by_name(tmp_path):
    np.savez(tmp_path / "t.npz", rna=np.ones((3, 2)), protein=np.ones((3, 2)))
    assert list(read(tmp_path, None, "t.npz").frame) == ["rna.1", "rna.2", "protein.1", "protein.2"]


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{"a": 1}], object))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path, None, "t.npy")


@pytest.mark.parametrize("name", ["t.npy", "t.npz", "t.parquet", "t.xlsx", "t.pkl"])
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 cut short", b"\x93NUMPY\x01\x00\xff"])
def test_an_absent_or_damaged_file_is_named(tmp_path, name, content):
    with pytest.raises(InputError, match=name):
        read(tmp_path, content, name)
