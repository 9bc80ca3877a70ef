import re
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

from tests.methods.test_segments import gap
from tests.support import DATA, customers, mixed, needs_data
from unconfound.algorithms.balance.bounds import Attribute
from unconfound.algorithms.decision_lists import ListLearner, Rule, labels_by
from unconfound.encoding.categories import Category
from unconfound.encoding.cells import Column
from unconfound.evaluation import binning
from unconfound.evaluation.binning import Categories
from unconfound.evaluation.proxies import Proxy
from unconfound.evaluation.sql_columns import sql_column
from unconfound.io import slices
from unconfound.workflow import large_files

HOSTILE = 'it\'s "x"; DROP TABLE data; --'


def in_both_databases(query, data):
    with closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("data", database, index=False)
        first = pd.read_sql(query, database)["cluster"].to_numpy()
    with duckdb.connect() as database:
        database.register("data", data)
        np.testing.assert_array_equal(database.sql(query).df()["cluster"], first)
    return first


def test_the_sql_gives_the_labels_in_the_tables_own_terms(run):
    table, _, site = mixed(600)
    table = table.assign(site=site, plan=table["plan"].replace("Gold", HOSTILE), cluster="old")
    table = table.rename(columns={"plan": HOSTILE, "visits": "select"}).drop(columns="joined")
    table.to_csv("in.csv", index=False)
    run("cluster in.csv --id code --sensitive site --drop cluster -k 5 --method kmeans --no-report --out out")
    said = run("export out in.csv --sql rules.sql --text rules.txt").out
    assert "agree with the model on" in said
    assert Path("rules.txt").read_text().startswith("On held-out rows, the rules' own balance in 'site'")
    query = Path("rules.sql").read_text()
    assert (in_both_databases(query, table) == pd.read_csv("out/labels.csv")["cluster"]).mean() > 0.97
    odd = table[:3].assign(**{HOSTILE: ["unseen", None, "basic"], "spend": [np.nan, 1e9, np.nan]})
    assert set(in_both_databases(query, odd)) <= set(range(5))
    for dialect in ("postgres", "mysql", "bigquery", "snowflake", "tsql", "spark"):
        run(f"export out in.csv --sql rules.sql --dialect {dialect} --max-rules 4 --overwrite")
        (parsed,) = sqlglot.parse(Path("rules.sql").read_text(), dialect)
        assert len(parsed.find(sqlglot.exp.Subquery).find(sqlglot.exp.Case).args["ifs"]) <= 3
    assert "Did you mean 'postgres'" in run("export out in.csv --sql x.sql --dialect postgress", expect=2).err


@given(st.integers(0, 10**6), st.sampled_from(["text", "codes", "truths", "number", "date"]))
def test_any_set_of_bins_is_the_same_in_sql(seed, kind):
    rng = np.random.default_rng(seed)
    if kind in ("number", "date"):
        values = np.append(rng.normal(0, 300, 40).round(2), [np.nan, -999])
        column = pd.Series(values, name="x y")
        known = np.where(values == -999, np.nan, values)
        binned, bins = binning._numbers("x y", known, np.arange(42), ["-999"])
        if kind == "date":
            column = pd.Series(pd.to_datetime(known / 100, unit="D").round("s"), name="x y")
            days = Column(column).days(None)
            binned, bins = binning._dates("x y", days, np.arange(42), binning._moment_format(Column(column)))
        allowed = np.zeros(binned.n_bins, bool)
        allowed[slice(*sorted(rng.integers(1, binned.n_bins + 1, 2)))] = True
        allowed[0] = rng.random() < 0.5 and not allowed[1:].all()
    else:
        cells = {"text": ["a", " A ", "o'k", "new", "?", None], "codes": [1, 2, 3, None], "truths": [True, False]}[kind]
        usual = {"text": ["a", "o'k"], "codes": ["1", "2"], "truths": ["True", "False"]}[kind]
        column = pd.Series(cells, name="x y")
        binned, bins = binning._categories(Category("x y", usual, False, 1.0), column, [])
        allowed = rng.random(binned.n_bins) < 0.5
        allowed[-1] = not allowed[1]
    condition = sql_column(binned, column, bins).condition(sqlglot.exp.column("x y", quoted=True), allowed, False)
    query = f"SELECT CASE WHEN {condition.sql('postgres')} THEN 1 ELSE 0 END AS cluster FROM data"
    np.testing.assert_array_equal(in_both_databases(query, column.to_frame()), allowed[bins])


def exported(run, table, flags):
    """The model's labels, the SQL, and what the export said."""
    table.to_csv("in.csv", index=False)
    run(f"cluster in.csv {flags} --method kmeans --no-report --out out")
    outcome = run("export out in.csv --sql rules.sql")
    return pd.read_csv("out/labels.csv")["cluster"].to_numpy(), Path("rules.sql").read_text(), outcome


def assert_any_loading_gives(labels, query):
    for loaded in (pd.read_csv("in.csv"), pd.read_csv("in.csv", dtype=str), duckdb.read_csv("in.csv").df()):
        np.testing.assert_array_equal(in_both_databases(query, loaded), labels)
    with duckdb.connect() as database:
        database.sql("CREATE TABLE data AS FROM 'in.csv'")
        np.testing.assert_array_equal(database.sql(query).df()["cluster"], labels)


@pytest.mark.parametrize(
    "levels",
    [
        "yes no",
        "T F",
        "true false",
        "TRUE FALSE",
        "1.50 2.00 2.25",
        "01 02 10",
        "1e3 -0.50 0.00001",
        "09:30 10:00 17:45",
        "2024-01-01 2024-02-01",
    ],
)
def test_levels_match_whatever_type_a_database_gives_them(run, levels):
    table = pd.DataFrame({"code": np.resize(levels.split(), 120), "noise": np.arange(120) % 7 / 100})
    labels, query, _ = exported(run, table, f"--categorical code --drop noise -k {len(levels.split())}")
    assert len(set(labels)) == len(levels.split())
    assert_any_loading_gives(labels, query)


def test_levels_that_are_one_number_stay_apart_as_text_with_a_warning(run):
    table = pd.DataFrame({"version": np.resize(["1.1", "1.10", "2"], 120), "noise": 1})
    labels, query, outcome = exported(run, table, "--categorical version --drop noise -k 3")
    assert "Load 'version' as text" in outcome.err
    np.testing.assert_array_equal(in_both_databases(query, table), labels)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ"])
def test_timestamps_are_cut_within_a_day(run, spelling):
    minutes = np.resize([8 * 60, 13 * 60, 20 * 60], 300) + np.random.default_rng(0).integers(10, size=300)
    moments = pd.Timestamp("2024-03-05") + pd.to_timedelta(minutes, "min")
    table = pd.DataFrame({"seen": moments.strftime(spelling), "noise": 1})
    labels, query, outcome = exported(run, table, "--drop noise -k 3")
    assert "only roughly" not in outcome.err
    with duckdb.connect() as database:
        database.sql("CREATE TABLE data AS FROM 'in.csv'")
        np.testing.assert_array_equal(database.sql(query).df()["cluster"], labels)
    np.testing.assert_array_equal(in_both_databases(query, table), labels)


def test_more_rules_are_advised_only_if_the_limit_stopped_them(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20))).add_prefix("x")
    assert "No further rule" in exported(run, table, "-k 4")[2].err
    assert "Allow more (--max-rules)" in run("export out in.csv --max-rules 2").err


def test_the_sql_of_a_table_without_a_header_says_what_its_columns_are_called(run):
    pd.DataFrame(customers(150)[0]).to_csv("in.csv", index=False, header=False)
    run("cluster in.csv --no-header -k 3 --method kmeans --no-report --out out")
    assert "no header" in run("export out in.csv --no-header --sql rules.sql").err
    query = Path("rules.sql").read_text()
    assert '-- The table has no header, so the SQL calls its columns "1", "2"' in query
    table = pd.read_csv("in.csv", names=list("123456"))
    assert (in_both_databases(query, table) == pd.read_csv("out/labels.csv")["cluster"]).mean() > 0.9


def test_the_rules_balance_is_of_the_groups_of_the_whole_table(run):
    """Each of the two opposite groups has under 50 held-out rows, and pooling them would hide both."""
    kind = np.arange(800) % 2
    groups = np.where(np.arange(800) < 200, np.where(kind, "a", "b"), "c")
    table = pd.DataFrame({"x": 10.0 * kind + np.arange(800) % 7 / 10, "group": groups})
    said = exported(run, table, "--sensitive group --pool-under 50 -k 2")[2].out
    assert "smallest ratio of 0.00" in said


def leaning_customers(n_rows, seed):
    """Spending makes two segments, of 40% and 60% women. Shoe size tells the sex."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(2, size=n_rows)
    is_woman = rng.random(n_rows) < 0.4 + 0.2 * kind
    columns = {"spend": rng.normal(4 * kind), "visits": rng.normal(4 * kind), "shoe": rng.normal(43 - 5 * is_woman)}
    return pd.DataFrame(columns).round(1).assign(sex=np.where(is_woman, "woman", "man"))


def test_the_rules_keep_a_bound_on_new_rows_and_name_what_they_lean_on(run):
    table, new = leaning_customers(3_000, 0), leaning_customers(10_000, 1)
    _, query, outcome = exported(run, table, "--sensitive sex -k 2 --max-gap 0.02")
    assert gap(in_both_databases(query, new), new["sex"]) < 0.035
    assert re.search(r"shoe .*\[stands in for sex: \d+% '(wo)?man'", outcome.out)
    assert "a condition that stands in for a group" in query

    table.drop(columns="sex").to_csv("unknown.csv", index=False)
    assert "They do not aim at max_gap=0.02" in run("export out unknown.csv --sql plain.sql").err
    assert gap(in_both_databases(Path("plain.sql").read_text(), new), new["sex"]) > 0.07

    without = run("export out in.csv --sql without.sql --forbid sh*,visits")
    assert "The rules miss max_gap=0.02" in without.err
    assert "stand in for a group" in without.out
    assert "--forbid" in outcome.out
    assert "--forbid" not in without.out
    assert not re.search('"shoe"|"visits"', Path("without.sql").read_text())
    assert "Did you mean 'shoe'" in run("export out in.csv --forbid shoes", expect=2).err
    assert "forbidden" in run("export out in.csv --forbid spend:shoe", expect=2).err


@pytest.mark.parametrize(
    ("allowed", "words"),
    [([0, 1, 0, 1], "is none of missing, 'a'"), ([1, 1, 0, 1], "is not 'a'"), ([1, 0, 1, 0], "is missing or 'a'")],
)
def test_a_condition_on_a_category_can_be_read_only_one_way(allowed, words):
    assert Categories("job", ["a", "b"]).in_words(np.array(allowed, bool)) == f"job {words}"


def test_a_rare_condition_is_a_proxy_and_an_unrelated_one_is_not():
    rng = np.random.default_rng(0)
    race = Attribute("race", ["a", "b", "c"], rng.choice(3, 10_000, p=[0.85, 0.1, 0.05]))
    is_from_there = rng.random(10_000) < np.where(race.codes == 1, 0.04, 0.0005)
    for is_met in (is_from_there, ~is_from_there):
        assert Proxy.of(is_met, [race], 50).group == "b"
    assert not any(Proxy.of(rng.random(10_000) < share, [race], 50) for share in np.geomspace(0.001, 0.5, 50))


def test_the_sql_gives_each_clusters_name(run):
    table = pd.DataFrame({"x": 10.0 * (np.arange(100) % 2) + np.arange(100) % 7 / 10, "Cluster_Name": "old"})
    exported(run, table, "-k 2 --drop Cluster_Name")
    pd.DataFrame({"cluster": [0, 1], "name": [HOSTILE, "Große"]}).to_csv("names.csv", index=False)
    run("name out names.csv")
    run("export out in.csv --sql rules.sql --overwrite")
    found = duckdb.query_df(table, "data", Path("rules.sql").read_text(encoding="utf-8")).df()
    assert list(found) == ["x", "cluster", "cluster_name"]
    assert found["cluster_name"].tolist() == pd.read_csv("out/labels.csv")["name"].tolist()


def test_rules_that_no_row_reaches_are_dropped():
    bins = np.array([[0, 1, 2, 2]])
    rules = [Rule({0: np.isin(range(3), met)}, label) for label, met in enumerate([[0, 1], [1], [2]])] + [Rule({}, 3)]
    kept = ListLearner(bins, [3], [False], np.zeros(4, int), np.ones(4)).without_idle(rules)
    assert [(rule.label, len(rule.conditions)) for rule in kept] == [(0, 1), (2, 0)]


def test_a_planted_list_is_found_among_noise():
    bins = np.random.default_rng(0).integers(8, size=(6, 4_000))
    labels = np.select([(bins[0] > 4) & np.isin(bins[3], [1, 6]), (bins[1] > 2) & (bins[1] < 6)], [2, 1], 0)
    rules = ListLearner(bins, [8] * 6, [True] * 3 + [False] * 3, labels, np.ones(4_000)).fit(30)
    np.testing.assert_array_equal(labels_by(rules, bins), labels)
    assert len(rules) <= 4


@pytest.mark.parametrize("in_parts", [False, True])
def test_weights_like_and_blind_through_the_command(run, monkeypatch, in_parts):
    if in_parts:
        monkeypatch.setattr(large_files, "LARGE", 0)
        monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 3_000)
    X, people = customers(1_200, hint=0.5)
    weights = np.random.default_rng(0).lognormal(0, 0.5, 1_200) * (np.arange(1_200) >= 400)
    pd.DataFrame(X).add_prefix("x").assign(sex=people["sex"], w=weights).to_parquet("in.parquet", row_group_size=300)
    line = "cluster in.parquet --sensitive sex --weights w --max-gap 0.02 --method kmeans --no-report"
    run(f"{line} -k 3 --out first")
    assert "is stable" in run(f"{line} --like first --seed 5 --out second").out
    run("predict first in.parquet --max-gap 0.02 --weights w --out again.csv")
    run("cut first in.parquet -k 2 --no-report --out coarse")
    found = [
        pd.read_csv(path)["cluster"]
        for path in ("first/labels.csv", "second/labels.csv", "again.csv", "coarse/labels.csv")
    ]
    assert max(gap(labels, people["sex"], weights) for labels in found) <= 0.02
    assert (found[0] == found[1]).mean() > 0.95

    assert "stand-ins" in run(f"{line} -k 3 --blind --out blind").out
    run("predict blind in.parquet --out blind.csv")
    labels = pd.read_csv("blind/labels.csv")
    assert labels["cluster"].equals(pd.read_csv("blind.csv")["cluster"])
    assert labels["moved"].any()


@needs_data
def test_the_surveys_weighted_gap_holds(run):
    path = DATA / "real/survey.csv"
    run(f"cluster {path} --sensitive Race3 --weights WTMEC2YR --max-gap 0.02 -k 5 --no-report --out out")
    survey = pd.read_csv(path)
    assert gap(pd.read_csv("out/labels.csv")["cluster"], survey["Race3"], survey["WTMEC2YR"]) <= 0.02
