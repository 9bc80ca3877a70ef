"""Workbooks, and the files of statistical packages."""

import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import unconfound
from tests.users.made_up import (
    BY_ID,
    KIND,
    N_ROWS,
    SITE,
    assert_recovered,
    cluster,
    command,
    labelled,
    measurements,
    sheet_rows,
    table,
    with_control,
    write_workbook,
)
from unconfound.findings import withheld
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles


def test_excel_title_block():
    """Lines of a label and its value stand above the header of a sheet: they are skipped."""
    block = [["Report:", "Quarterly samples"], ["Unit:", "Workshop 2"], ["Rows:", N_ROWS], []]
    write_workbook({"Samples": block + sheet_rows(table())})
    assert_recovered(cluster("in.xlsx", *BY_ID))


def test_excel_hidden_sheet():
    """A hidden first sheet holds an older table of the same size: the visible sheet is read."""
    stale = labelled(measurements().sample(frac=1, random_state=0, ignore_index=True))
    write_workbook({"Old": sheet_rows(stale), "Current": sheet_rows(table())}, hidden=["Old"])
    assert_recovered(cluster("in.xlsx", *BY_ID))


@with_control
def test_excel_decimal_comma(is_control):
    """With --decimal , a cell that holds the number 1.518 stays 1.518, so the model fits the same data in CSV."""
    frame = labelled((measurements(shift=0) / 10).round(2).add(0.008).round(3))
    write_workbook({"Samples": sheet_rows(frame)})
    frame.to_csv("same.csv", index=False)
    assert_recovered(cluster("in.xlsx", *BY_ID, *([] if is_control else ["--decimal", ","])))
    assert_recovered(command("predict", "out", "same.csv", "--out", "again.csv"), path="again.csv")


def test_stata_file():
    """A Stata file, whose batch is a code with value labels, is read as the same table in CSV is."""
    table().astype({"batch": "category"}).to_stata("in.dta", write_index=False, version=118)
    assert_recovered(cluster("in.dta", *BY_ID))


def test_spss_file():
    """An SPSS file, whose batch is a code with value labels, is read as the same table in CSV is."""
    labels = {"batch": {1: "east", 2: "west"}}
    pyreadstat.write_sav(table().assign(batch=SITE + 1), "in.sav", variable_value_labels=labels)
    assert_recovered(cluster("in.sav", *BY_ID))


def read(path, roles=None, **options):
    with withheld() as findings:
        return read_table(Path(path), ReadOptions(**options), roles or Roles()).frame, " ".join(
            each.message for each in findings
        )


@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_typed_as_text_beside_real_ones(decimal):
    write_workbook({"Samples": [["real", "typed"], [1.518, "1.234,5"], [2e-7, "0,25"], [1000.125, 0.125]]})
    frame, _ = read("in.xlsx", decimal=decimal)
    assert frame.to_dict("list") == {"real": [1.518, 2e-7, 1000.125], "typed": [1234.5, 0.25, 0.125]}


def with_cell(address, value, start=(0, 0)):
    measurements().to_excel("in.xlsx", index=False, startrow=start[0], startcol=start[1])
    book = openpyxl.load_workbook("in.xlsx")
    book.active[address] = value
    book.save("in.xlsx")


@pytest.mark.parametrize(("address", "value", "start"), [("A9000", "note", (0, 0)), ("AB500", 12.5, (3, 2))])
def test_a_stray_cell_is_set_aside_by_its_address(address, value, start):
    with_cell(address, value, start)
    frame, said = read("in.xlsx")
    pd.testing.assert_frame_equal(frame, measurements(), check_column_type=False)
    assert repr(address) in said


@pytest.mark.parametrize("address", ["XFD10000", "XFD1048576"])
def test_a_cell_too_far_to_read_is_refused(address):
    with_cell(address, "note")
    with pytest.raises(unconfound.InputError, match="Delete what lies far from the table"):
        read("in.xlsx")


def test_a_hidden_sheet_is_read_by_its_name():
    write_workbook({"Old": [["a"], [1], [2]], "Current": [["b"], [3]]}, hidden=["Old"])
    assert "hidden sheets 'Old'" in read("in.xlsx")[1]
    assert list(read("in.xlsx", sheet="Old")[0]) == ["a"]


ANSWERS = pd.DataFrame({"id": [7.0, 8, 9, 10], "sex": [1.0, 2, 2, 9], "age": [30.0, 41, 99, 52], "q": [1.0, 2, 3, 1]})
LABELS = {"sex": {1: "man", 2: "woman"}, "age": {99: "Refused"}, "q": {1: "low", 2: "middling", 3: "high"}}


def test_spss_labels_scales_and_declared_missing_values():
    declared = {"missing_ranges": {"sex": [9]}, "variable_measure": {"q": "ordinal"}}
    pyreadstat.write_sav(ANSWERS, "in.sav", variable_value_labels=LABELS, **declared)
    frame, said = read("in.sav", Roles(verbatim=["id"]))
    assert list(frame["id"]) == ["7", "8", "9", "10"]
    assert list(frame["sex"].astype(object).fillna("gap")) == ["man", "woman", "woman", "gap"]
    assert list(frame["q"]) == [1, 2, 3, 1]
    assert list(frame["age"].isna()) == [False, False, True, False]
    assert "In 'age', numbers that are labelled 'Refused'" in said
    assert list(read("in.sav", Roles(groups=["q"]))[0]["q"]) == ["low", "middling", "high", "low"]


@pytest.mark.parametrize(
    ("code", "label", "is_a_gap"),
    [(3, "Don't know", True), (1, "1. DK/Refused", True), (2, "Don't know", False), (3, "I know it well", False)],
)
def test_a_scales_code_for_no_answer_is_no_quantity(code, label, is_a_gap):
    labels = {"q": LABELS["q"] | {code: label}}
    pyreadstat.write_sav(ANSWERS, "in.sav", variable_value_labels=labels, variable_measure={"q": "ordinal"})
    assert list(read("in.sav")[0]["q"].isna()) == list((ANSWERS["q"] == code) & is_a_gap)


def test_stata_extended_missing_values_and_numbers_on_request():
    answers = ANSWERS.assign(sex=[1, 2, 2, "a"])
    pyreadstat.write_dta(answers, "in.dta", variable_value_labels=LABELS, missing_user_values={"sex": ["a"]})
    frame, _ = read("in.dta", Roles(measured=["q"]))
    assert list(frame["sex"].isna()) == [False, False, False, True]
    assert list(frame["q"]) == [1, 2, 3, 1]
    assert list(read("in.dta")[0]["q"]) == ["low", "middling", "high", "low"]


def test_sas_transport_file():
    pyreadstat.write_xport(table(), "in.xpt")
    assert_recovered(cluster("in.xpt", *BY_ID))


@pytest.mark.parametrize("path", ["in.dta", "in.sav", "in.sas7bdat", "in.xpt"])
def test_a_damaged_file_or_a_missing_extra_is_named(path, monkeypatch):
    Path(path).write_text("a,b\n1,2\n")
    assert "cannot be read as" in cluster(path).stderr
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert 'pip install ".[stats]"' in cluster(path).stderr


def test_a_column_has_one_kind_in_all_files():
    labels = {"answer": {1: "never", 2: "often", 3: "always"}}
    for name, n_strays in (("a.sav", 0), ("b.sav", 1), ("c.sav", 100)):
        answers = np.where(np.arange(N_ROWS) < n_strays, 6, KIND + 1)
        pyreadstat.write_sav(measurements().assign(answer=answers), name, variable_value_labels=labels)
    assert "4 indicators" in command("cluster", "a.sav", "b.sav", "--dry-run").stdout
    assert "--categorical answer" in command("cluster", "a.sav", "c.sav", "--dry-run").stderr
