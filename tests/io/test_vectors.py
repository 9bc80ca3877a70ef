import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from unconfound import InputError
from unconfound.data.dataset import Dataset
from unconfound.io.assembly import Columns, for_fit
from unconfound.io.table import ReadOptions

VALUES = np.array([[0.5, -1.25, 3.5], [2.5, 1e-9, 4.5], [7.5, 8.5, 9.5]])


def features(column):
    return Dataset.of(pd.DataFrame({"e": column})).views["X"]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda row: repr(row.astype(np.float32)),
        lambda row: str(list(row)),
        lambda row: str(row[None]),
        lambda row: str(tuple(row.tolist())),
        lambda row: json.dumps(row.tolist(), separators=(",", ":")),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: "c(" + ",\n".join(map(str, row)) + ")",
        lambda row: " ".join(map(str, row)),
        lambda row: ";".join(map(str, row)).replace(".", ","),
    ],
)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_vectors_in_text_are_numbers(spell, dtype):
    found = features(pd.Series([None, "[]", *map(spell, VALUES), "NA"], dtype=dtype))
    assert list(found) == ["e.1", "e.2", "e.3"]
    np.testing.assert_allclose(found[2:5], VALUES)
    assert found.iloc[[0, 1, 5]].isna().all(axis=None)


@pytest.mark.parametrize(
    "cells",
    [
        ["(0.5, 1.5]", "(1.5, 2.5]"],
        ["[18, 25]", "[26, 40]"],
        ["1,234,567.89", "2,345,678.90"],
        ["555 123 4567", "(555) 123 4568"],
        ["10.0.0.1", "1.2.2020 10.30"],
        ["[1, 2, 3]", "[1, 2, 3, 4]", "[5, 6, 7, 8, 9]"],
    ],
)
def test_other_text_with_numbers_stays(cells):
    assert features(cells)["e"].tolist() == cells


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("[1.5, 2.5]", "row 4.*2 numbers where most have 3"),
        ("[1.5, 2.5, 3", "row 4.*no list of numbers"),
        (str(np.zeros(2000)), r"row 4.*'\.\.\.'"),
    ],
)
def test_a_damaged_vector_is_named(last, message):
    with pytest.raises(InputError, match=message):
        features([*map(str, VALUES), last])


NESTED = {
    "list": pa.array([*VALUES.tolist(), None]),
    "fixed": pa.array([*VALUES.tolist(), [None] * 3], pa.list_(pa.float64(), 3)),
    "matrix": pa.array([*VALUES[:, None].tolist(), []]),
    "struct": pa.array([*({"a": row[0], "b": {"c": row[1:].tolist()}} for row in VALUES), None]),
}


@pytest.mark.parametrize("kind", NESTED)
def test_arrow_types_in_a_frame_and_in_a_file(tmp_path, kind):
    frame = pd.DataFrame({"e": pd.arrays.ArrowExtensionArray(NESTED[kind])})
    frame.to_parquet(tmp_path / "pandas.parquet")
    pyarrow.parquet.write_table(pa.table({"e": NESTED[kind]}), tmp_path / "arrow.parquet")
    files = [for_fit(file, ReadOptions(), Columns()).dataset for file in tmp_path.iterdir()]
    for dataset in [Dataset.of(frame), *files]:
        found = dataset.views["X"]
        assert list(found) == (["e.a", "e.b.c.1", "e.b.c.2"] if kind == "struct" else ["e.1", "e.2", "e.3"])
        np.testing.assert_array_equal(found.to_numpy(float), [*VALUES, [np.nan] * 3])


def test_flags_still_name_the_column(tmp_path):
    path = tmp_path / "t.csv"
    pd.DataFrame({"e": map(str, VALUES), "cut": str(np.zeros(2000)), "x": 1}).to_csv(path, index=False)

    def views(**flags):
        found = for_fit(path, ReadOptions(), Columns(drop=["cut"], **flags)).dataset.views
        return {name: list(view) for name, view in found.items()}

    assert views(views=["one=e", "two=x"]) == {"one": ["e.1", "e.2", "e.3"], "two": ["x"]}
    assert views(verbatim=["e"]) == {"X": ["e", "x"]}
