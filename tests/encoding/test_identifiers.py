"""Columns that only name rows, people or files."""

import numpy as np
import pandas as pd
import pytest

from unconfound import UnconfoundWarning
from unconfound.encoding.cells import Column
from unconfound.encoding.tables import read_columns

ROWS = np.arange(60)
SCATTERED = ROWS * 7919 % 1000 + 5000


def holed(values):
    return pd.Series(values).mask(np.isin(ROWS, [0, 17]))


@pytest.mark.parametrize(
    ("heading", "values", "kind"),
    [
        ("customer_id", holed(SCATTERED), "identifier"),
        ("customer_id", holed(SCATTERED.astype(str)), "identifier"),
        ("CUSTOMERID", holed(SCATTERED).astype("Int64"), "identifier"),
        ("Account No.", SCATTERED, "identifier"),
        ("ID_client", SCATTERED, "identifier"),
        ("n", holed(ROWS + 1), "identifier"),
        ("Individual ID", [f"N{row // 2}A1" for row in ROWS], "identifier"),
        ("Individual", [f"N{row // 2}A1" for row in ROWS], "category"),
        ("Sample Number", ROWS % 20 + 1, "identifier"),
        ("Metadata_Well", ["A01", "B02"] * 30, "identifier"),
        ("Nuclei_Location_Center_X", SCATTERED / 3, "identifier"),
        ("Time", ROWS % 30 * 0.7, "identifier"),
        ("Time", SCATTERED, "number"),
        ("store_id", ROWS % 4, "category"),
        ("zip_code", SCATTERED % 7, "category"),
        ("lines_of_code", SCATTERED, "number"),
        ("ticked", holed(np.ones(60)), "category"),
        ("paid", holed(SCATTERED), "number"),
        ("copy_number", SCATTERED, "number"),
        ("FirstName", ["Ada", "Bo", "Cy"] * 20, "person"),
        ("Surname", ["Ash", "Birch"] * 30, "person"),
        ("Name", [f"Ash, Mr. Bo Cy {row}" for row in ROWS], "person"),
        ("name", ["Oak", "Elm"] * 30, "category"),
        ("product_name", ["Tea", "Rice"] * 30, "category"),
        ("scan", [f"well{row // 4}.czi" for row in ROWS], "file"),
        ("PathName_DNA", ["/plates/1", "/plates/2"] * 30, "file"),
        ("domain", ["example.com", "example.org"] * 30, "category"),
    ],
)
def test_kind(heading, values, kind):
    assert Column(pd.Series(values, name=heading)).kind() == kind


def test_absent_images_are_set_aside_only_beside_measurements(tmp_path):
    table = pd.DataFrame({"area": SCATTERED, "field": [str(tmp_path / f"{row}.tif") for row in ROWS]})
    with pytest.warns(UnconfoundWarning, match="'field' name are not found"):
        assert read_columns(table, {})[0]["field"] == "file"
    assert read_columns(table, {"field": "image"})[0]["field"] == "image"
    assert read_columns(table[["field"]], {})[0]["field"] == "image"
    (tmp_path / "3.tif").touch()
    assert read_columns(table, {})[0]["field"] == "image"
