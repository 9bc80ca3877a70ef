"""Delimited text."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.users.made_up import (
    BY_ID,
    FEATURES,
    IDS,
    KIND,
    N_CLUSTERS,
    N_ROWS,
    ORDER,
    SITE,
    WITH_METADATA,
    assert_only_measurements_are_features,
    assert_recovered,
    audited_groups,
    cluster,
    command,
    labelled,
    measurements,
    names_the_cause,
    table,
    with_control,
    write_csv_with_rows_under_the_header,
    write_metadata,
)


@pytest.mark.parametrize(
    "spelled",
    [lambda row: str(row.tolist()), lambda row: json.dumps(row.tolist(), separators=(",", ":")), str],
    ids=["python", "compact", "numpy"],
)
def test_embedding_as_text(spelled):
    """One column holds each row's vector as text, such as "[0.1, 0.2]": it is read as numbers."""
    labelled(pd.DataFrame({"embedding": map(spelled, measurements().to_numpy())})).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


@pytest.mark.parametrize("code", [np.nan, -9999, -200], ids=["control", "minus_9999", "minus_200"])
def test_missing_value_code(code):
    """Three positive columns hold a code for "not measured": it counts as a gap, or a warning names it."""
    frame = table()
    frame.loc[::6, FEATURES[:3]] = code
    frame.to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID)
    if not names_the_cause(run, f"{code:.0f}"):
        assert_recovered(run)


@pytest.mark.parametrize(
    "row",
    [["", "", "mm", "mm", "kg", "m/s", "mm", "K"], [f"What was the {name}?" for name in ["id", "batch", *FEATURES]]],
    ids=["units", "questions"],
)
def test_second_header_row(row):
    """A row of units or of survey questions lies under the header: it is not data."""
    write_csv_with_rows_under_the_header(row)
    assert_recovered(cluster("in.csv", *BY_ID))


def test_three_header_rows_qualtrics():
    """A survey export has names, then questions, then import ids: the answers start on the fourth line."""
    names = list(table())
    questions = [f"Please tell us the {name}" for name in names]
    write_csv_with_rows_under_the_header(questions, [json.dumps({"ImportId": f"QID{n}"}) for n in range(len(names))])
    assert_recovered(cluster("in.csv", *BY_ID))


@with_control
def test_three_header_rows_multiindex(is_control):
    """pandas wrote two levels of column names and then the index's name: all three lines are the header."""
    frame = measurements().set_axis(pd.Index(IDS, name="id"))
    if not is_control:
        frame.columns = pd.MultiIndex.from_product([["before", "after"], FEATURES[:3]])
    frame.to_csv("in.csv")
    write_metadata()
    assert_recovered(cluster("in.csv", *WITH_METADATA))


@pytest.mark.parametrize("spelling", ["control", "brackets", "dash"])
def test_accounting_numbers(spelling):
    """A ledger writes a loss as (1,234.50) and zero as $ -: both are numbers, and a loss keeps its sign."""
    rng = np.random.default_rng(3)
    amounts = (np.array([-4000, 0, 4000])[KIND, None] + rng.normal(0, 300, (N_ROWS, 2))) * (KIND != 1)[:, None]

    def spelled(amount):
        if amount == 0 and spelling == "dash":
            return " $ -   "
        return f"({-amount:,.2f})" if amount < 0 and spelling == "brackets" else f"${amount:,.2f}"

    ledger = pd.DataFrame(amounts, columns=["profit", "cash"]).map(spelled)
    labelled(ledger.assign(rent=(900 + 500 * SITE + rng.normal(0, 20, N_ROWS)).round(2))).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


def test_duplicate_headers():
    """Two columns of measurements share a heading that no flag names: both are read."""
    table().rename(columns={"width": "length"}).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


@with_control
def test_id_column_with_one_blank(is_control):
    """A column of customer numbers that no flag names has one blank: it is still an identifier, not a feature."""
    numbers = pd.array(np.random.default_rng(4).choice(900_000, N_ROWS, replace=False) + 100_000, "Int64")
    if not is_control:
        numbers[17] = pd.NA
    table().assign(customer_id=numbers).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))
    assert_only_measurements_are_features()


def test_person_names():
    """First and last names repeat as names do: they are not features, or a warning names their columns."""
    rng = np.random.default_rng(5)
    made_up = [start + end for start in ["Bre", "Dov", "Fal", "Mir", "Tor", "Zan"] for end in ["ik", "ona", "ul"]]
    first, last = rng.choice(made_up, (2, N_ROWS))
    table().assign(first_name=first, last_name=last + "son").to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID)
    if not names_the_cause(run, "first_name.*last_name"):
        assert_recovered(run)
        assert_only_measurements_are_features()


@pytest.mark.parametrize("ending", [".tiff", ".nd2"], ids=["as_images", "as_features"])
def test_profile_table_with_file_names(ending):
    """A table of cell profiles names the absent pictures that it was measured from: the names are not features."""
    fields = [f"field{row // 8:02}" for row in range(N_ROWS)]
    names = {f"Image_FileName_{stain}": [f"{field}_{stain}{ending}" for field in fields] for stain in ("DNA", "ER")}
    table().assign(**names).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))
    assert_only_measurements_are_features()


def test_many_gaps_in_a_column():
    """Four fifths of one column are empty: the clusters are found, and the user is told which column it is."""
    frame = table()
    frame.loc[frame.index % 5 > 0, "speed"] = np.nan
    frame.to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ID)
    assert_recovered(run)
    lines = [line for line in (run.stdout + run.stderr).splitlines() if "speed" in line]
    assert any(re.search("gap|missing|empty|blank|filled", line, re.IGNORECASE) for line in lines), "nothing is said"


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"], ids=["csv_control", "parquet"])
def test_group_called_na(path):
    """A region is called NA: it is a group. Only in a CSV file, which cannot tell, may a warning name it instead."""
    region = ORDER // N_CLUSTERS % 3
    frame = labelled(measurements(region)).assign(batch=np.array(["EU", "NA", "SA"])[region])
    (frame.to_csv if path == "in.csv" else frame.to_parquet)(path, index=False)
    run = cluster(path, *BY_ID)
    if not (path == "in.csv" and names_the_cause(run, r"(?-i:\bNA\b)")):
        assert_recovered(run)
        assert "NA" in audited_groups()


@pytest.mark.parametrize("end", ["\n", "\x1a"], ids=["control", "end_of_file_mark"])
def test_rows_of_separators(end):
    """An export ends in rows that hold only separators, and perhaps DOS's end-of-file mark: they get no label."""
    frame = table().assign(colour=np.array(["red", "green", "blue"])[KIND])
    Path("in.csv").write_text(frame.to_csv(index=False) + "\n".join(["," * (frame.shape[1] - 1)] * 3) + end)
    assert_recovered(cluster("in.csv", *BY_ID))


def test_json_lines_with_keys_that_few_rows_share():
    rows = [{f"k{5 * row + key}": 1 for key in range(5)} for row in range(2_000)]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "10,000 different keys" in cluster("in.jsonl").stderr


@pytest.mark.parametrize("column", ["id", "batch", "mass"])
def test_a_huge_cell_is_named_with_its_row(column):
    frame = table().astype(object)
    frame.loc[199, column] = "x" * 200_000
    frame.to_csv("in.csv", index=False)
    assert f"Row 200, column '{column}' holds more than 100,000" in cluster("in.csv", *BY_ID).stderr


def test_subtotals_and_a_header_that_comes_again_are_not_rows():
    blocks = []
    for batch, rows in table().groupby("batch"):
        total = pd.DataFrame([{"id": f"{batch} total", **rows[FEATURES].sum().round(3)}])
        blocks.append(pd.concat([rows, total]).to_csv(index=False))
    Path("in.csv").write_text("".join(blocks))
    assert_recovered(cluster("in.csv", *BY_ID))


def test_points_that_group_thousands_are_asked_about():
    frame = labelled((measurements() * 40).round().astype(int).map(lambda number: f"{number:,}".replace(",", ".")))
    frame.to_csv("in.tsv", sep="\t", index=False)
    assert "--decimal" in cluster("in.tsv", *BY_ID).stderr
    assert_recovered(cluster("in.tsv", *BY_ID, "--decimal", ","))


def test_a_marker_that_fills_most_of_a_column_of_numbers_is_named():
    table().assign(mass=lambda frame: frame["mass"].astype(str).where(frame.index % 3 == 0, ".")).to_csv("in.csv")
    assert "column 'mass' holds '.'" in cluster("in.csv", *BY_ID).stderr
    assert_recovered(cluster("in.csv", *BY_ID, "--missing", "."))


@pytest.mark.parametrize("code", [-999.25, 9.969e36])
def test_the_codes_of_instruments_are_missing(code):
    table().assign(mass=lambda frame: frame["mass"].mask(frame.index % 7 == 0, code)).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


def test_a_row_of_units_in_thousands():
    write_csv_with_rows_under_the_header(["", "", "$000", "$000", "1000 t", "'000", "mm", "K"])
    assert_recovered(cluster("in.csv", *BY_ID))


def test_files_that_write_a_column_differently():
    frame = table().assign(region=KIND + 1, share=0.25)
    frame[:120].to_csv("a.csv", index=False)
    frame[120:].assign(share="25%").astype({"region": float}).to_csv("b.csv", index=False)
    run = command("cluster", "a.csv", "b.csv", *BY_ID, "--categorical", "region", "--dry-run")
    assert names_the_cause(run, "'share' has 'no sign' in a.csv and '%' in b.csv")
    assert "3 indicators" in run.stdout
