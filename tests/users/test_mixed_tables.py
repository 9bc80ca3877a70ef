"""Tables with columns that should not make clusters, unticked boxes, and codes for "missing"."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.users.made_up import (
    BATCH,
    BY_ID,
    FEATURES,
    IDS,
    KIND,
    N_ROWS,
    assert_recovered,
    cluster,
    names_the_cause,
    table,
)
from unconfound import Auto, FitWarning, PlainKMeans, audit, describe, metrics


def three_segments(n_rows=600):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=n_rows)
    centres = np.array([[0, 0, 0], [4, 4, 0], [0, 4, 4]])
    values = centres[kind] + rng.normal(size=(n_rows, 3))
    return rng, kind, pd.DataFrame(values, columns=["spend", "visits", "basket"])


def yes_or_no(rng, n_rows):
    return {name: rng.choice(["yes", "no"], n_rows) for name in ("newsletter", "paperless")}


def zero_or_one(rng, n_rows):
    return {name: rng.integers(2, size=n_rows) for name in ("newsletter", "paperless", "app")}


def copies(rng, n_rows):
    age = rng.normal(40, 12, n_rows)
    return {"age": age, "age_months": age * 12, "birth_year": 2024 - age, "age_days": age * 365}


def bookkeeping(rng, n_rows):
    entered = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    place = {axis: rng.uniform(0, 1024, n_rows) for axis in "xy"}
    return {"entered": entered, "tube": rng.permutation(n_rows), "branch": rng.integers(1, 4, n_rows), **place}


@pytest.mark.parametrize(
    ("extra", "k"),
    [(None, "auto"), (yes_or_no, "auto"), (yes_or_no, 3), (zero_or_one, 3), (copies, "auto"), (bookkeeping, 3)],
)
def test_idle_columns_leave_three_segments(extra, k):
    rng, kind, X = three_segments()
    X = X.assign(**extra(rng, len(X))) if extra else X
    with pytest.warns(FitWarning, match="No confounder"):
        model = Auto(k, effort="quick", random_state=0).fit(X)
    assert metrics.ari(kind, model.labels_) > 0.9


def test_one_measurement_may_hold_the_clusters():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=400)
    X = pd.DataFrame({"dose": 6 * kind + rng.normal(size=400), "height": rng.normal(size=400), **yes_or_no(rng, 400)})
    X[["reach", "pulse"]] = rng.uniform(size=(400, 2))
    assert metrics.ari(kind, PlainKMeans(2, random_state=0).fit(X).labels_) > 0.9


def noise_and_a_box():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    return X.assign(newsletter=rng.integers(2, size=300))


def test_clusters_that_are_just_one_column_are_pointed_out():
    with pytest.warns(FitWarning, match="'newsletter' alone"):
        PlainKMeans(2, scale="columns", random_state=0).fit(noise_and_a_box())


def test_with_no_number_given_one_column_is_not_passed_off_as_clear_clusters():
    X = noise_and_a_box()
    with pytest.warns(FitWarning) as told:
        labels = Auto(effort="quick", random_state=0).fit(X).labels_
    is_said = any("newsletter" in str(each.message) or "no clear" in str(each.message) for each in told)
    assert is_said or metrics.ari(X["newsletter"], labels) < 0.9


def test_the_audit_says_what_drives_the_clusters():
    X = noise_and_a_box()
    result = audit(X["newsletter"], np.arange(300) % 2, X=X)
    found = result.to_dict()
    assert found["influence"][0] == {"column": "newsletter", "explained": pytest.approx(1, abs=0.02)}
    assert "one-column" in json.dumps(found)
    result.to_html("report.html")
    assert "What drives the clusters" in Path("report.html").read_text()

    _, kind, X = three_segments(300)
    assert "one-column" not in json.dumps(audit(kind, np.arange(300) % 2, X=X).to_dict())


@pytest.mark.parametrize(("ticked", "unticked"), [(None, "No"), (None, ""), ("1", "")])
def test_tick_all_that_apply(ticked, unticked):
    """Survey services write the option's name, or 1, where it was ticked, and nothing where it was not."""
    rng = np.random.default_rng(8)
    options = ["Tea", "Coffee", "Juice", "Water", "Milk", "Cocoa", "Cider", "Soda", "Broth"]
    is_ticked = rng.random((N_ROWS, 9)) < np.where(np.arange(9) // 3 == KIND[:, None], 0.97, 0.02)
    frame = pd.DataFrame(np.where(is_ticked, ticked or options, unticked), columns=[f"Drinks: {o}" for o in options])
    frame.assign(id=IDS, batch=BATCH, age=rng.integers(18, 80, N_ROWS)).to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


def test_a_doubtful_code_in_every_column_is_a_question():
    """A logger writes -200 in all its channels when it is off."""
    frame = table()
    frame.loc[:11, FEATURES[:-1]] = -200
    frame.to_csv("in.csv", index=False)
    assert names_the_cause(cluster("in.csv", *BY_ID), "--missing .*=-200")
    assert not Path("out/labels.csv").exists()


def test_an_unmistakable_code_in_scattered_cells_is_missing():
    frame = table()
    frame[FEATURES[:3]] = frame[FEATURES[:3]].mask(np.random.default_rng(9).random((N_ROWS, 3)) < 0.08, -999)
    frame.to_csv("in.csv", index=False)
    assert_recovered(cluster("in.csv", *BY_ID))


OPEN_ENDED = [
    dt.datetime(9999, 12, 31) if row % 2 else dt.datetime(2020, 1, 1) + dt.timedelta(row) for row in range(60)
]


@pytest.mark.parametrize("convert", [lambda dates: np.array(dates, "datetime64[us]"), lambda dates: [*map(str, dates)]])
def test_a_date_in_the_year_9999_is_later_than_one_in_2020(convert):
    traits = describe(np.arange(60) % 2, pd.DataFrame({"ends": convert(OPEN_ENDED)})).set_index(["cluster", "feature"])
    assert traits.loc[(1, "ends"), "inside"] == pytest.approx((dt.date(9999, 12, 31) - dt.date(1970, 1, 1)).days)


@pytest.mark.parametrize("ending", ["sav", "dta", "csv"])
def test_a_file_with_a_date_in_the_year_9999_is_read(ending):
    frame = table().assign(ends=[moment.date() for moment in OPEN_ENDED] * (N_ROWS // 60))
    if ending == "csv":
        frame.to_csv("in.csv", index=False)
    else:
        getattr(pytest.importorskip("pyreadstat"), f"write_{ending}")(frame, f"in.{ending}")
    assert_recovered(cluster(f"in.{ending}", *BY_ID))
