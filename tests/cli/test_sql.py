"""The exported query gives the model's labels on the file's own cells, whatever their type."""

import datetime as dt
import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

N = 120
KIND = np.arange(N) % 2


def exported(run, source, fit="-k 2", flags=""):
    """The model's labels, the SQL, and the warnings."""
    run(f"cluster {source} {fit} --method kmeans --no-report --out out --overwrite")
    said = run(f"export out {source} --sql rules.sql {flags} --overwrite").err
    return pd.read_csv("out/labels.csv")["cluster"].to_numpy(), Path("rules.sql").read_bytes().decode(), said


def in_duckdb(query, file):
    with duckdb.connect() as database:
        database.execute(f"CREATE VIEW data AS FROM '{file}'")
        return database.execute(query).df()["cluster"].to_numpy()


def in_sqlite(query, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        return pd.read_sql(query, database)["cluster"].to_numpy()


def stated(query):
    return float(re.search(r"agree with the model on ([\d.]+)%", query)[1]) / 100


def two_blobs():
    return pd.DataFrame(10.0 * KIND[:, None] + np.random.default_rng(0).normal(size=(N, 2)), columns=["a", "b"])


def test_a_cut_does_not_round_onto_a_single_precision_value(run):
    dose = np.where(KIND, 1.4, 1.3).astype(np.float32)
    pq.write_table(pa.table({"dose": dose, "second_dose": dose}), "rows.parquet")
    labels, query, _ = exported(run, "rows.parquet", flags="--text rules.txt")
    np.testing.assert_array_equal(in_duckdb(query, "rows.parquet"), labels)
    assert not re.search(r"[<≥] 1\.3\b", Path("rules.txt").read_text())


def test_nan_is_null(run):
    table = two_blobs()
    table.loc[::10, "a"] = table.loc[4::10, "b"] = np.nan
    pq.write_table(pa.table({name: table[name].to_numpy() for name in table}), "nan.parquet")
    table.to_parquet("null.parquet")
    labels, query, _ = exported(run, "nan.parquet")
    np.testing.assert_array_equal(in_duckdb(query, "nan.parquet"), in_duckdb(query, "null.parquet"))
    assert (in_duckdb(query, "nan.parquet") == labels).mean() > 0.95


@pytest.mark.parametrize("form", ["struct", "list", "json", "dotted"])
def test_nested_columns(run, form):
    table = two_blobs()
    file = "rows.jsonl" if form == "json" else "rows.parquet"
    if form == "json":
        Path(file).write_text("\n".join(json.dumps({"size": {"in": row}}) for row in table.to_dict("records")))
    elif form == "dotted":
        table.add_prefix("size.").to_parquet(file)
    else:
        cells = table.to_dict("records") if form == "struct" else table.to_numpy().tolist()
        pq.write_table(pa.table({"size": cells, "cluster": ["old"] * N}), file)
    labels, query, said = exported(run, file)
    np.testing.assert_array_equal(in_duckdb(query, file), labels)
    assert ("structs" in said) == (form != "dotted")


def test_a_column_is_not_taken_for_its_twin_in_another_case(run):
    table = two_blobs().set_axis(["SIZE", "b"], axis=1)
    table.insert(0, "size", np.arange(N) % 3 / 10)
    table.to_csv("rows.csv", index=False)
    labels, query, said = exported(run, "rows.csv")
    assert "No rule uses 'SIZE'" in said
    assert (in_duckdb(query, "rows.csv") == labels).mean() > 0.9


def test_sql_server_gets_national_text(run):
    towns = np.where(KIND, "東京", "大阪")
    pd.DataFrame({"home": towns, "work": towns}).to_csv("rows.csv", index=False)
    _, query, _ = exported(run, "rows.csv", flags="--dialect tsql")
    assert re.search("N'(東京|大阪)'", query)
    assert not re.search(r"[ (]'[^'\n]*(東京|大阪)| VARCHAR", query)


@pytest.mark.parametrize("unit", ["D", "s"])
def test_dates_have_a_type_where_a_dialect_needs_one(run, unit):
    moments = pd.Timestamp("2020-01-01 08:00") + pd.to_timedelta(900 * KIND + np.arange(N), unit)
    pd.DataFrame({"joined": moments, "left": moments}).to_parquet("rows.parquet")
    labels, query, _ = exported(run, "rows.parquet", flags="--dialect trino")
    assert not re.search("(<|>=) '20", query)
    np.testing.assert_array_equal(in_duckdb(sqlglot.transpile(query, "trino", "duckdb")[0], "rows.parquet"), labels)


def test_value_labels_are_matched_by_their_codes_too(run):
    pyreadstat = pytest.importorskip("pyreadstat")
    codes = pd.DataFrame({"plan": 1.0 + np.arange(N) % 3})
    pyreadstat.write_sav(codes, "rows.sav", variable_value_labels={"plan": {1: "gold", 2: "1", 3: "basic"}})
    labels, query, _ = exported(run, "rows.sav", "-k 3")
    np.testing.assert_array_equal(in_sqlite(query, codes), labels)
    np.testing.assert_array_equal(in_sqlite(query, pd.DataFrame({"plan": ["gold", "basic"]})), labels[[0, 2]])


def test_the_stated_agreement_is_that_of_the_query_on_the_file(run):
    """Day-first dates compare wrongly as text, which is how SQLite holds them."""
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(900 * KIND + np.arange(N), "D")
    table = pd.DataFrame({"joined": days.strftime("%d/%m/%Y")})
    table.to_csv("rows.csv", index=False)
    labels, query, said = exported(run, "rows.csv")
    assert stated(query) == pytest.approx((in_sqlite(query, table) == labels).mean(), abs=0.15)
    assert stated(query) < 0.8
    assert "SQL cannot read 'joined'" in said
    assert "loaded as such, they agree on 100.0%" in query
    np.testing.assert_array_equal(in_duckdb(query, "rows.csv"), labels)


def test_stored_cells_stay_with_their_rows_across_files_blank_lines_and_totals(run):
    rows = [f"r{row},{['a', 'b'][row % 2]}\t,1" for row in range(60)]
    Path("one.csv").write_text("\n".join(["id,plan,n", *rows[:9], ",,", *rows[9:], "Total,,60"]))
    Path("two.csv").write_text("\n".join(["id,plan,n", *(f"s{row}" for row in rows[1:])]))
    labels, query, _ = exported(run, "one.csv two.csv", "-k 2 --id id")
    np.testing.assert_array_equal(in_sqlite(query, pd.DataFrame({"plan": ["a\t", "b\t"]})), labels[:2])
    assert stated(query) == 1


def _floats(rng):
    return (rng.integers(-30, 30) + np.array([1, 2, 3]) + rng.integers(1, 10) / 10).round(1)


def _days(rng):
    return [dt.datetime(2020, 1, 1) + dt.timedelta(int(rng.integers(99)) + 400 * step) for step in range(3)]


def _hours(rng):
    return [dt.datetime(2020, 1, 1, 1 + 6 * step, int(rng.integers(60)), 5) for step in range(3)]


def _padded(rng):
    pads = ["", " ", "\t", "\u00a0", "\u2003\t", "\n", " \r\n"]
    return [f"{rng.choice(pads)}{name}{rng.choice(pads)}" for name in ("a", "it's", "é\\")]


CATEGORY = "--categorical x"
NUMBER = "--continuous x"
# Three levels, their type in Parquet or None for a CSV file, a cell that is a gap, and the fit's flags.
COLUMNS = {
    "float32": (_floats, pa.float32(), np.nan, NUMBER),
    "float32 with a code": (_floats, pa.float32(), 999.9, f"{NUMBER} --missing 999.9"),
    "float64": (lambda rng: _floats(rng) / 7e5, pa.float64(), np.nan, NUMBER),
    "integers": (lambda rng: _floats(rng).round() * 10, pa.int16(), -999, f"{NUMBER} --missing=-999"),
    "decimals": (lambda rng: [Decimal(str(x)) for x in _floats(rng)], pa.decimal128(6, 2), None, NUMBER),
    "float32 codes": (_floats, pa.float32(), np.nan, CATEGORY),
    "integer codes": (lambda rng: rng.permutation(50)[:3], pa.int64(), 99, f"{CATEGORY} --missing 99"),
    "padded text": (_padded, pa.string(), "\t?", ""),
    "dictionary": (_padded, pa.dictionary(pa.int8(), pa.string()), None, ""),
    "dates": (lambda rng: [day.date() for day in _days(rng)], pa.date32(), None, ""),
    "timestamps": (_hours, pa.timestamp("us"), None, ""),
    "zoned timestamps": (_hours, pa.timestamp("ms", "UTC"), None, ""),
    "written numbers": (_floats, None, "?", NUMBER),
    "written numbers with a code": (_floats, None, "none", f"{NUMBER} --missing none"),
    "money": (lambda rng: [f"${1000 * x:,.2f}" for x in _floats(rng) + 40], None, "", NUMBER),
    "decimal commas": (lambda rng: [f"{x} %".replace(".", ",") for x in _floats(rng)], None, "NA", "--decimal ,"),
    "written dates": (lambda rng: [str(day.date()) for day in _days(rng)], None, "n/a", ""),
    "written padded text": (_padded, None, "", ""),
    "line breaks": (lambda rng: ["a\r\nb", "c\nd", "e"], None, "", ""),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_any_type_of_column_gives_the_models_labels_in_both_databases(run, name):
    levels, kind, gap, flags = COLUMNS[name]
    rng = np.random.default_rng(list(name.encode()))
    cells = [*np.array(levels(rng), object), gap]
    cells = [cells[each] for each in rng.choice(4, N, p=[0.3, 0.3, 0.3, 0.1])]
    if kind is None:
        file = "rows.csv"
        pd.DataFrame({"id": range(N), "x": cells}).to_csv(file, index=False)
        loadings = [pd.read_csv(file), pd.read_csv(file, dtype=str, keep_default_na=False)]
    else:
        file = "rows.parquet"
        pq.write_table(pa.table({"id": range(N), "x": pa.array(cells, kind)}), file)
        loadings = [pd.read_parquet(file).map(lambda cell: float(cell) if isinstance(cell, Decimal) else cell)]
    labels, query, _ = exported(run, file, f"-k 3 --id id {flags}")
    assert len(set(labels) - {-1}) == 3
    assert stated(query) == 1
    np.testing.assert_array_equal(in_duckdb(query, file), labels)
    for table in loadings:
        np.testing.assert_array_equal(in_sqlite(query, table), labels)
