"""The drift page, in a real browser: quiet on unchanged rows, and plain about each kind of change."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.report import browser as chromium
from tests.users import made_up
from unconfound import PlainKMeans, storage
from unconfound.io import slices
from unconfound.workflow import large_files

pytestmark = chromium.needs_browser
QUIET = "No change was found, and there is no need to fit again"
FEATURES = ["spend", "visits", "tenure", "rating", "plan"]


def people(n_rows=900, seed=0, women=(0.1, 0.2, 0.57)):
    """Three kinds, which differ in sex and age. The weights count the first kind five times."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n_rows, p=[0.27, 0.4, 0.33])
    table = pd.DataFrame(50 + 6 * np.eye(3, 4)[kind] + rng.normal(size=(n_rows, 4)), columns=FEATURES[:4])
    return table.assign(
        plan=rng.choice(["basic", "gold"], n_rows),
        sex=np.where(rng.random(n_rows) < np.take(women, kind), "f", "m"),
        age=rng.normal(40, 8, n_rows) + 6 * kind,
        weight=np.where(kind == 0, 5.0, 1.0),
        kind=kind,
    )


def fit(path, attributes=("sex",), weighted=False, **settings):
    table = people()
    model = PlainKMeans(3, random_state=0, **settings)
    weights = table["weight"] if weighted else None
    model.fit(table[FEATURES], confounder=table[list(attributes)], sample_weight=weights).save(path)
    return model


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.safetensors"
    fit(path, ["sex", "age"])
    return path


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """Opens the page of a table or file. Gives its headline, the changes under that, and all its text."""
    monkeypatch.chdir(tmp_path)

    def report(model, rows, *flags):
        if isinstance(rows, pd.DataFrame):
            rows.to_csv("new.csv", index=False)
            rows = "new.csv"
        outputs = ["--out", "labels.csv", "--report", "drift.html", "--overwrite"]
        run = made_up.command("predict", str(model), rows, *outputs, *flags)
        assert run.returncode == 0, run.stderr
        browser.get(Path("drift.html").resolve().as_uri())
        assert browser.get_log("browser") == []
        headline, changes, text = (
            [each.text for each in browser.find_elements("css selector", selector)]
            for selector in ("main > :first-child h1", "header li", "main")
        )
        return headline[0], changes, text[0]

    return report


@pytest.mark.parametrize("weighted", [False, True])
def test_unchanged_rows_are_quiet_under_a_bound_and_weights(report, weighted):
    model = fit("model.safetensors", weighted=weighted, max_gap=0.02)
    assert np.abs(model.balance_.sizes_after - model.balance_.sizes_before).max() > 0.03 * 900
    weights = ["--weights", "weight"] * weighted
    for flags in (weights, [*weights, "--max-gap", "0.02"], *[[]] * weighted):
        headline, changes, text = report("model.safetensors", people(), *flags)
        assert (headline, changes) == (QUIET, [])
        shares = re.findall(r"^Cluster \d.* (\S+%) (\S+%)$", text, re.MULTILINE)
        assert len(shares) == 3
        assert all(before == now for before, now in shares)
    assert report("model.safetensors", people(seed=1), *weights)[:2] == (QUIET, [])


def test_weights_that_make_up_for_another_design_are_no_drift(report):
    fit("model.safetensors", weighted=True)
    table = people(seed=1)
    oversampled = table.loc[table.index.repeat(table["weight"].astype(int))].assign(weight=1.0)
    assert report("model.safetensors", oversampled, "--weights", "weight")[:2] == (QUIET, [])
    assert report("model.safetensors", oversampled)[0] == "Fit again"


def test_blank_and_constant_columns_are_named_with_their_values(report, plain):
    table = people(seed=1)
    table = table.assign(rating=table["rating"].mask(table.index % 5 < 3))
    assert report(plain, table)[:2] == (
        "Check the data before you use these labels",
        ["rating is blank in 60% of the rows, against next to none at the fit."],
    )
    headline, changes, _ = report(plain, people(seed=1).assign(rating=50.0, plan="gold"))
    assert headline.startswith("Check the data")
    gold = (people()["plan"] == "gold").mean()
    assert changes[0] == f"plan = gold has become constant: {gold:.0%} of the rows at the fit, and all now."
    assert re.match(r"rating has become constant: always 50, where it had a mean of (49\.9|50)", changes[1])


def test_a_change_of_groups_is_named_and_needs_no_new_fit(report, plain):
    old, new = people(), people(seed=1, women=(0.79, 0.79, 0.79))
    headline, changes, text = report(plain, new.assign(age=new["age"] + 20))
    assert headline == "The rows have changed, but there is no need to fit again"
    before, now = ((table["sex"] == "f").mean() for table in (old, new))
    assert f"sex = f went from {before:.0%} to {now:.0%} of the rows." in changes
    assert f"age went from a mean of {old['age'].mean():.1f} to {new['age'].mean() + 20:.4g}." in changes
    assert len(changes) == 3

    labels, quartiles = pd.read_csv("labels.csv")["cluster"], pd.qcut(new["age"], 4)
    gap = (pd.crosstab(labels, quartiles, normalize="index") - 0.25).abs().max(axis=None)
    assert f"The largest gap for age, cut at its quartiles, is {100 * gap:.1f} points." in text


def test_a_file_of_one_group_in_parts_has_the_page_of_the_whole(report, plain, monkeypatch):
    table = people(seed=1).query("sex == 'f'")
    whole = report(plain, table)
    assert "All these rows are in one group of sex, f," in whole[2]
    monkeypatch.setattr(large_files, "LARGE", 0)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 800)
    assert report(plain, table) == whole


def test_a_vanished_cluster_opens_the_page(report, plain, browser):
    table = people(1400, seed=1)
    table = table[(table["kind"] > 0) | (table.index == table["kind"].idxmin())]
    chromium.resize(browser, 380)
    headline, changes, _ = report(plain, table)
    assert headline == "Fit again"
    assert re.fullmatch(rf"Cluster \d \(.*\) fell from {(people()['kind'] == 0).mean():.1%} to 0.1%.", changes[0])
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 380


def test_a_few_rows_get_no_verdict(report, plain):
    assert report(plain, people(seed=1).head(2))[:2] == ("Too few rows to tell whether to fit again", [])


def test_drifted_counts_are_told_by_their_genes(report):
    counts = made_up.counts()
    made_up.cells(counts).write_h5ad("old.h5ad")
    assert made_up.cluster("old.h5ad", "--confounder", "batch").returncode == 0
    assert report("out", "old.h5ad")[:2] == (QUIET, [])
    counts[:, 200] = 8 * counts[:, 200] + 5
    made_up.cells(counts[:, ::-1], made_up.GENES[::-1]).write_h5ad("new.h5ad")
    _, changes, text = report("out", "new.h5ad")
    assert re.findall(r"(\w+) went from a mean", " ".join(changes)) == [made_up.GENES[200]]
    assert "component" not in text


def test_the_baseline_is_rounded_and_holds_nothing_of_under_five_rows(tmp_path):
    table = people(300)[FEATURES]
    table.loc[:3, "plan"] = "rare"
    table.loc[:2, "visits"] = np.nan
    table.loc[4:, "rating"] = np.nan
    PlainKMeans(3, random_state=0).fit(table).save(tmp_path / "model")
    means = storage.read_model(tmp_path / "model").baseline.table().set_index(["kind", "name"])["mean"]
    assert set(means["category"].index) == {"plan = basic", "plan = gold"}
    assert list(means["blank"].index) == ["rating"]
    assert np.isnan(means["number", "rating"])
    assert 1e-6 < abs(means["number", "spend"] - table["spend"].mean()) < table["spend"].std() / 60
