"""What follows a fit of segments: next month's refit, and the workbook for a manager."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.users.made_up import command
from tests.users.test_mixed_tables import three_segments
from unconfound import Auto, FitWarning, Inputs, PlainKMeans, load


@pytest.fixture
def customers():
    rng, kind, X = three_segments()
    return X.assign(
        customer=[f"c{row}" for row in range(600)],
        sex=np.where(rng.random(600) < np.take([0.3, 0.5, 0.7], kind), "f", "m"),
        weight=rng.integers(1, 4, 600),
        defaulted=rng.integers(2, size=600),
    )


FEATURES = ["spend", "visits", "basket"]


def gap(labels, sex):
    women = pd.Series(np.asarray(sex) == "f")
    return (women.groupby(np.asarray(labels)).mean() - women.mean()).abs().max()


def run(line, expect=0):
    outcome = command(*line.split())
    assert outcome.returncode == expect, outcome.stderr
    return outcome


def test_a_refit_keeps_the_earlier_bound_and_leaves_out_what_the_earlier_fit_did(customers):
    may, june = customers[::2], customers[1::2]
    earlier = Auto(3, effort="quick", max_gap=0.02, random_state=0).fit(may[FEATURES], confounder=may["sex"])
    later = june[[*FEATURES, "defaulted"]]
    model = Auto().fit(later, confounder=june["sex"], like=earlier)
    assert gap(model.labels_, june["sex"]) <= 0.02 + 1e-9 < gap(model.predict(later), june["sex"])
    assert gap(model.predict(may, confounder=may["sex"]), may["sex"]) <= 0.02 + 1e-9
    assert (model.predict_proba(later) == model.predict_proba(later.assign(defaulted=0))).all()
    assert model.get_params() == Auto().get_params()
    model.save("model")
    assert load("model").get_params() == earlier.get_params() | {"n_clusters": "auto"}


def test_an_argument_overrides_one_setting_and_nothing_inherited_outlasts_the_refit(customers):
    X, sex = customers[FEATURES], customers["sex"]
    inputs = Inputs(feature_weights={"spend": 2})
    earlier = PlainKMeans(3, max_gap=0.02, min_size=50, inputs=inputs, continuous=["visits"], random_state=0).fit(
        X, confounder=sex
    )
    model = PlainKMeans(3, max_gap=0.1, inputs=Inputs(missing=[-1]), continuous=["defaulted"])
    model.fit(customers, confounder=sex, like=earlier).save("model")
    saved = load("model")
    assert (saved.max_gap, saved.min_size) == (0.1, 50)
    assert saved.continuous == ["visits", "defaulted"]
    assert saved.inputs == Inputs(feature_weights={"spend": 2}, missing=[-1])
    assert list(saved.inputs_) == [*FEATURES, "defaulted"]

    model = PlainKMeans(3).fit(X, confounder=sex, like=earlier)
    assert gap(model.set_params(max_gap=0.1).predict(X, confounder=sex), sex) > 0.05
    assert model.set_params(max_gap=None).fit(X, confounder=sex).balance_ is None
    with pytest.warns(FitWarning, match="fitted with a confounder and this one is not"):
        PlainKMeans(3).fit(X, like=earlier.set_params(max_gap=None))


def test_like_alone_repeats_the_command_and_a_flag_overrides_one_setting(customers):
    customers.to_csv("in.csv", index=False)
    flags = "--id customer --sensitive sex --categorical sex --max-gap 0.02 --min-size 20 --seed 3 --scale none"
    run(f"cluster in.csv {flags} --view a=spend --view b=visits,basket --method kmeans -k 3 --no-report --out may")
    told = run("cluster in.csv --like may --no-report --out june").stderr
    assert "max_gap=0.02" in told
    assert "Left out 'weight', 'defaulted'" in told
    assert load("june").get_params() == load("may").get_params() | {"n_clusters": "auto"}
    assert [view.columns for view in load("june").__fitted__.encoding.views] == [["spend"], ["visits", "basket"]]
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{month}/labels.csv") for month in ("may", "june")), atol=0.02)
    assert json.loads(Path("june/audit.json").read_text())["sensitive"]
    assert "defaulted" not in run("cluster in.csv --like may --dry-run").stdout

    run("cluster in.csv --like june --max-gap none --confounder weight --seed=0 --scale auto --no-report --out july")
    july = load("july")
    assert (list(july.groups_), list(july.inputs_)) == (["weight"], FEATURES)
    assert (july.max_gap, july.random_state, july.scale, july.min_size) == (None, 0, "auto", 20)


def sheet_of(path):
    """The figures by their column and measure, and every cell."""
    rows = list(openpyxl.load_workbook(path)["Segments"].iter_rows())
    figures = {(row[0].value, row[1].value): [cell.value for cell in row[2:]] for row in rows if row[1].value}
    return figures, [cell for row in rows for cell in row]


def test_the_workbook_has_the_weighted_figures_of_each_bounded_segment(customers):
    table = customers.assign(joined=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "D"))
    table.loc[:59, "basket"] = np.nan
    table.drop(columns="defaulted").to_csv("in.csv", index=False)
    table.loc[:29, "defaulted"] = np.nan
    table[["customer", "defaulted"]][::-1].fillna(-999).to_csv("later.csv", index=False)
    flags = "--id customer --sensitive sex --weights weight --max-gap 0.02 --drop joined --method kmeans -k 3"
    run(f"cluster in.csv {flags} --no-report --out out")
    run("workbook out in.csv --metadata later.csv --outcome defaulted --outcome joined --out book.xlsx")

    figures, cells = sheet_of("book.xlsx")
    table = table.assign(segment=pd.read_csv("out/labels.csv")["cluster"])
    people = table.loc[table.index.repeat(table["weight"])]
    sets = [people, *(rows for _, rows in people.groupby("segment"))]
    assert figures["Column", "Measure"] == [
        "All rows",
        *(f"{at}: {name}" for at, name in enumerate(load("out").names_)),
    ]
    assert figures["Rows", "count"] == [600, *np.bincount(table["segment"])]
    for line, figure in {
        ("Rows", "share"): lambda rows: len(rows) / len(people),
        ("defaulted", "mean"): lambda rows: rows["defaulted"].mean(),
        ("sex", "f"): lambda rows: (rows["sex"] == "f").mean(),
        ("basket", "mean"): lambda rows: rows["basket"].mean(),
        ("basket", "median"): lambda rows: rows["basket"].median(),
        ("basket", "(missing)"): lambda rows: rows["basket"].isna().mean(),
    }.items():
        assert figures[line] == pytest.approx([figure(rows) for rows in sets]), line
    assert figures["joined", "median"] == [rows["joined"].median() for rows in sets]
    coloured = {cell.parent.cell(cell.row, 1).value for cell in cells if cell.fill.fill_type}
    assert coloured == set(FEATURES)

    assert "already holds" in run("workbook out in.csv --out book.xlsx", expect=2).stderr
    assert "no outcome" in run("workbook out in.csv --outcome spend --out other.xlsx", expect=2).stderr
    table[::-1].to_csv("other.csv", index=False)
    assert "not the 600 rows" in run("workbook out other.csv --out other.xlsx", expect=2).stderr
    assert not Path("other.xlsx").exists()


def test_text_stays_text_in_the_workbook(customers):
    texts = ["=1+1", "{=A1}", "mailto:a", "<r>a&b</r>", "@x", "007"]
    table = customers[FEATURES].assign(**{"=plan": np.resize(texts, 600), "left": np.resize(["yes", "no"], 600)})
    table.to_csv("in.csv", index=False)
    run("cluster in.csv --drop left --method kmeans -k 3 --no-report --out out")
    run("workbook out in.csv --outcome left --out book.xlsx")
    figures, cells = sheet_of("book.xlsx")
    assert {measure for column, measure in figures if column == "=plan"} == set(texts)
    assert figures["left", "yes"][0] == 0.5
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
