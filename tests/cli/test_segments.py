"""Sensitive attributes, bounds and views on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import customers, read_predicted, shares
from unconfound import load

BASE = "cluster in.csv --id id --sensitive sex -k 3 --no-report --out out"
VIEWS = "--view money=income,debt --view visits=visits_*"


@pytest.fixture
def people(tmp_path):
    """Saved whole as in.csv, and in parts."""
    X, people = customers(400)
    table = pd.DataFrame(X, columns=["income", "debt", "visits_1", "visits_2", "visits_3", "visits_4"])
    table = table.assign(id=np.arange(400) * 3, sex=people.sex)
    table.to_csv(tmp_path / "in.csv", index=False)
    table[["id", "sex"]].to_csv(tmp_path / "who.csv", index=False)
    table[["id", "income", "debt"]][::-1].to_csv(tmp_path / "money.csv", index=False)
    table.filter(regex="id|visits").sample(frac=1, random_state=0).to_parquet(tmp_path / "visits.parquet", index=False)
    return table


def gap(path, people):
    found, overall = shares(pd.read_csv(path).cluster, people.sex)
    return (found - overall).abs().max(axis=None)


def test_without_a_bound_it_says_that_none_was_enforced(run, people):
    outcome = run(f"{BASE} --method kmeans")
    assert "No balance was enforced" in outcome.out
    assert f"{100 * gap('out/labels.csv', people):.1f} percentage points" in outcome.out
    assert "moved" not in pd.read_csv("out/labels.csv")


def test_a_bound_is_met_priced_and_solved_again_by_predict(run, people):
    outcome = run(f"{BASE.replace(' --no-report', '')} {VIEWS} --max-gap 0.02 --method FairMVC")
    assert "blind" in run("predict out in.csv --out blind.csv").err
    labels, blind = pd.read_csv("out/labels.csv"), pd.read_csv("blind.csv")
    assert gap("out/labels.csv", people) <= 0.02 + 1e-12 < gap("blind.csv", people)
    assert labels.moved.equals(labels.cluster != blind.cluster)
    assert f"Rows moved: {labels.moved.sum()} of 400" in outcome.out
    assert "No balance" not in outcome.out

    people[:200].to_csv("new.csv", index=False)
    assert "Rows moved" in run("predict out new.csv --max-gap 0.01 --out bound.csv").out
    assert gap("bound.csv", people[:200]) <= 0.01 + 1e-12
    people.rename(columns={"sex": "gender"}).to_csv("renamed.csv", index=False)
    assert "no column 'sex'" in run("predict out renamed.csv --max-gap 0.02 --out x.csv", expect=2).err
    run("predict out renamed.csv --max-gap 0.02 --sensitive gender --out x.csv")
    pd.testing.assert_frame_equal(read_predicted("x.csv"), labels)
    assert "add --max-gap" in run("predict out in.csv --sensitive sex --out y.csv", expect=2).err


def test_views_as_columns_or_as_joined_files_are_the_same(run, people):
    run(f"{BASE} {VIEWS}")
    files = "--view money=money.csv --view visits=visits.parquet"
    run(f"{BASE.replace('in.csv', 'who.csv')}2 {files}")
    run(f"predict out2 who.csv {files} --out again.csv")
    run("predict out2 in.csv --out merged.csv")
    for labels in (pd.read_csv("out2/labels.csv"), read_predicted("again.csv"), read_predicted("merged.csv")):
        pd.testing.assert_frame_equal(labels, pd.read_csv("out/labels.csv"))
    np.testing.assert_array_equal(load("out").predict(people), pd.read_csv("again.csv").cluster)
    assert "lacks the view 'visits'" in run("predict out2 who.csv --view money=money.csv --out one.csv").err


def test_a_joined_file_may_lack_rows_have_others_and_reuse_column_names(run, people):
    extra = people[["id", "visits_1", "visits_2"]].set_axis(["id", "income", "debt"], axis=1)
    pd.concat([extra[30:], extra[:1].assign(id=-1)]).to_csv("extra.csv", index=False)
    said = run(f"{BASE} --view extra=extra.csv").err
    assert all(words in said for words in ("lacks 30 rows", "Left out 1 row", "main: 6, extra: 2"))
    assert len(pd.read_csv("out/labels.csv")) == 400
    assert "lacks the view 'extra'" in run("predict out in.csv --out x.csv").err


def test_empty_cells_and_no_attribute(run, people):
    people.assign(income=people.income.mask(people.index % 4 == 0)).to_csv("in.csv", index=False)
    assert "Set aside 'id', 'sex'" in run(f"cluster in.csv {VIEWS} -k 3 --out out").err
    assert pd.read_csv("out/labels.csv").confidence.notna().all()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--max-gap 2", "--max-gap"),
        ("--min-ratio 80", "--min-ratio"),
        ("--confounder debt", "not both"),
        ("--view income", "NAME=COLUMNS"),
        ("--view a=income --view a=debt", "Two views are called 'a'"),
        ("--view a=incme", "Did you mean 'income'"),
        ("--view a=income,sex", "'sex' is named by another flag"),
        ("--view a=absent.csv", "no file at absent.csv"),
        ("--view a=twice.csv", "In twice.csv, the id '3' repeats"),
        ("--view a=strangers.csv", "No id in strangers.csv"),
        ("--view X=income", "another name"),
    ],
)
def test_bad_views_and_bounds_are_refused_before_training(run, people, flags, said):
    part = people[["id"]].assign(score=people.debt)
    part.iloc[[0, 1, 1]].to_csv("twice.csv", index=False)
    part.assign(id=part.id + 1).to_csv("strangers.csv", index=False)
    outcome = run(f"{BASE} {flags}", expect=2)
    assert said in outcome.err
    assert "Training" not in outcome.err
    assert not Path("out").exists()


def test_like_keeps_the_earlier_weights_unless_they_are_dropped(run, people):
    people.assign(w=np.random.default_rng(0).lognormal(0, 0.5, 400)).to_csv("in.csv", index=False)
    line = "cluster in.csv --id id --sensitive sex -k 3 --max-gap 0.02 --method kmeans --no-report"
    assert "Moved of each group, by weight" in run(f"{line} --weights w --out first").out
    assert "is an input of this run" in run(f"{line} --like first --weights w --out first --overwrite", expect=2).err
    assert "fitted with weights and this one is not" in run(f"{line} --like first --drop w --out second").err
    assert "in weighted shares from before any bound" in run(f"{line} --like first --out third").out


def test_joining_needs_an_id(run, people):
    assert "--id" in run("cluster in.csv --sensitive sex --view a=money.csv -k 3 --out out", expect=2).err


def test_predict_keeps_the_models_other_limit_and_never_writes_over_a_view(run, people):
    run(f"{BASE} --view money=money.csv --min-ratio 0.95 --method kmeans")
    predict = "predict out in.csv --view money=money.csv --max-gap 0.2 --overwrite --out"
    assert "Met max_gap=0.2 and min_ratio=0.95" in run(f"{predict} x.csv").err
    assert "would be lost" in run(f"{predict} money.csv", expect=2).err
