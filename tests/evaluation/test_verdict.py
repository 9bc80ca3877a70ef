"""The one verdict: what it advises, what counts as a warning, and that the page agrees with it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.tasks import TASKS
from tests.cli.conftest import run  # noqa: F401
from tests.evaluation.test_leakage import kinds
from tests.report.browser import needs_browser
from tests.report.conftest import browser  # noqa: F401
from tests.support import DATA, needs_data, planted, quick
from unconfound import Auto, PlainKMeans, audit
from unconfound.evaluation import measurements
from unconfound.evaluation.verdict import in_brief
from unconfound.fitting import checks
from unconfound.model.choice import CLEAR

pytestmark = pytest.mark.usefixtures("run")  # for its quick maps and probes


def unlike_mix(n_rows=600):
    """Three kinds in two shifted batches, which hold them in other proportions."""
    rng = np.random.default_rng(0)
    batch = np.arange(n_rows) % 2
    kind = np.where(batch, rng.choice(3, n_rows, p=[0.7, 0.25, 0.05]), rng.choice(3, n_rows, p=[0.05, 0.25, 0.7]))
    X = 9 * np.eye(6)[kind] + 3 * np.eye(6)[4 + batch] + rng.normal(size=(n_rows, 6))
    return X, kind, np.array(["a", "b"])[batch]


def test_an_unlike_mix_is_told_from_a_leftover_effect():
    X, kind, batch = unlike_mix()
    mix = audit(kind, batch, X=X)
    assert mix.leakage > 0.3
    assert mix.verdict == "Ready to use: the groups of 'confounder' hold the same clusters in another mix."
    assert not mix.warnings

    data = planted(600, n_batches=2, effect=2)
    one_kind_is_split = audit(np.where((data.truth == 0) & (data.batch == "b0"), 3, data.truth), data.batch, X=data.X)
    assert 0.1 < one_kind_is_split.leakage < mix.leakage + 0.1
    assert {"confounded", "lonely-cluster"} <= kinds(one_kind_is_split)
    assert audit(data.batch, data.batch, X=data.X).verdict.startswith("Do not use as is: the clusters follow")
    assert "cannot tell" in audit(kind, batch).warnings[0]  # with no features


def test_clusters_that_follow_a_family_of_batches_are_no_unlike_mix():
    """The batches of one technology match each other in every cluster, which says nothing of the other's."""
    rng = np.random.default_rng(0)
    batch, kind = np.arange(800) % 4, np.arange(800) // 4 % 2
    labels = 2 * (batch // 2) + kind
    result = audit(labels, np.array(list("abcd"))[batch], X=9 * np.eye(6)[labels] + rng.normal(size=(800, 6)))
    assert "confounded" in kinds(result)


@needs_data
def test_the_mice_differ_in_their_mix_of_cells():
    task = TASKS["pancreas_mice"](DATA)
    result = audit(task.y, task.c.astype(str), X=task.X)
    assert result.leakage > 0.1
    assert "unlike-mix" in kinds(result)
    assert not result.warnings


@needs_data
def test_poses_are_structure_that_the_person_does_not_hold():
    task = TASKS["faces"](DATA)
    assert "no-structure-left" not in kinds(audit(task.y % 2, np.char.add("p", task.c.astype(str)), X=task.X))


def test_the_headline_tells_every_warning_and_each_asks_for_an_action(data):
    labels = np.where((data.batch == "b0") & (data.truth == 0), -1, np.unique(data.batch, return_inverse=True)[1])
    result = audit(labels, data.batch, X=data.X, embedding=data.X)
    verdict = result._assessment.verdict
    assert len(verdict.warnings) == 4
    assert all(flag.action and in_brief([flag]) and in_brief([flag]) in result.verdict for flag in verdict.warnings)
    assert kinds(result) - {flag.kind for flag in verdict.warnings} == {"recoverable", "stand-in", "noise"}
    assert result.to_dict()["advice"] == "reject"


def test_a_tiny_cluster_is_judged_against_chance_and_the_remedy_is_named():
    labels, groups = np.r_[np.arange(2000) // 10 % 5, 5], np.r_[np.tile(list("abcdefghij"), 200), ["a"]]
    assert audit(labels, groups).verdict.startswith("Ready to use")
    (warning,) = audit(labels, groups, sensitive=True).warnings
    assert "a segment of 1 row" in warning
    assert "--min-size" in warning


def test_small_distinct_clusters_are_clear_and_slices_of_a_lump_are_not():
    rng, kind = np.random.default_rng(0), np.arange(180) % 12
    noise, groups = rng.normal(size=(180, 12)), np.tile(["a", "b"], 90)[rng.permutation(180)]
    clear, lump = (
        audit(quick(PlainKMeans, 12, changes={"restarts": 10}).fit(X), groups, X=X)
        for X in (12 * np.eye(12)[kind] + noise, noise)
    )
    assert "no-clear-clusters" not in kinds(clear)
    assert lump.verdict.startswith("Check before use")
    assert "do not stand clearly apart" in lump.verdict


def test_a_level_that_halves_one_of_many_clear_clusters_is_not_called_clear():
    rng, kind = np.random.default_rng(0), np.arange(720) % 8
    X = 12 * np.eye(20)[kind] + rng.normal(size=(720, 20))
    model = quick(PlainKMeans, 8, changes={"restarts": 10}).fit(X)
    finer, groups = model.cut(9), rng.choice(["a", "b"], 720)
    assert finer._record.tree.clarity[8] > CLEAR
    halves = np.flatnonzero(np.bincount(finer.labels_) < 90)
    assert "Clusters {} and {} do not stand clearly apart".format(*halves) in str(audit(finer, groups, X=X))
    assert "touching-clusters" not in kinds(audit(model, groups, X=X))


def test_a_result_that_is_ready_gives_a_reason_before_any_doubt(run):  # noqa: F811
    planted(effect=0).frame.to_csv("in.csv", index=False)
    verdicts = [run(f"cluster in.csv -k {k} --method kmeans --no-report --out k{k}").out for k in (3, 4)]
    assert "Ready to use: on the whole, the clusters stand clearly apart." in verdicts[0]
    assert "Ready to use: the audit finds no fault, but the clusters do not stand clearly apart." in verdicts[1]


def test_pairs_are_too_small_to_be_called_unclear():
    rng, kind = np.random.default_rng(0), np.arange(26) // 2
    X = 20 * np.eye(13)[kind] + rng.normal(size=(26, 13))
    result = audit(quick(PlainKMeans, 13).fit(X), np.tile(["a", "b"], 13), X=X)
    assert "the clusters are too small to judge" in result.verdict
    assert "no-clear-clusters" not in kinds(result)


@pytest.mark.parametrize(("n_unknown", "advice"), [(5, "Ready to use"), (40, "Check before use")])
def test_a_few_unknown_groups_are_counted_and_are_no_warning(run, data, n_unknown, advice):  # noqa: F811
    data.frame.assign(batch=np.where(np.arange(240) < n_unknown, "", data.batch)).to_csv("in.csv", index=False)
    printed = run("cluster in.csv --confounder batch -k 3 --method ruv --no-report --out out").out
    assert f"\n{advice}" in printed
    assert f"'batch' is unknown in {n_unknown} rows" in printed


def opened(browser, path):  # noqa: F811
    browser.get(Path(path).resolve().as_uri())
    return browser.find_element("css selector", "header")


@needs_browser
def test_the_strength_plot_marks_the_leakage_that_the_verdict_gives(browser, tmp_path):  # noqa: F811
    X, _, batch = unlike_mix(1_200)  # more rows than the curve is estimated on
    model = quick(Auto, effort="quick").fit(X, confounder=batch)
    result = audit(model, batch, X=X)
    estimates = model._record.solution.choice.trade_off
    assert estimates.leakage[estimates.strengths.index(0.5)] != pytest.approx(result.leakage, abs=1e-4)
    result.to_html(tmp_path / "report.html")
    assert f"is {result.leakage:.2f} on a scale" in opened(browser, tmp_path / "report.html").text
    drawn = browser.execute_script(
        "return [...document.querySelectorAll('.plot')].flatMap(plot => plot.data).find(line => line.name == 'leakage')"
    )
    assert drawn["y"][drawn["x"].index(0.5)] == pytest.approx(result.leakage)


@needs_browser
def test_the_warnings_of_the_fit_are_in_the_verdict(browser, run, data, monkeypatch):  # noqa: F811
    """The fit and the audit test other rows, so only one may find that the groups held all the structure."""
    monkeypatch.setattr(checks, "emptying_confounder", lambda *_: ["batch"])
    monkeypatch.setattr(measurements, "emptying_confounder", lambda *_: [])
    data.frame.assign(batch=data.batch, twin=data.batch).to_csv("in.csv", index=False)
    outcome = run("cluster in.csv --confounder batch -k 3 --method ruv --out out")
    header = opened(browser, "out/report.html")
    assert header.get_attribute("class") == "flagged"
    assert "held all the structure" in header.find_element("css selector", "h1").text
    for told in ("these clusters may be arbitrary", "are copies of 'batch'"):
        assert header.text.count(told) == (outcome.out + outcome.err).count(told) == 1


@needs_browser
def test_with_no_confounder_there_is_no_verdict_on_groups(browser, run):  # noqa: F811
    planted(effect=0).frame.to_csv("in.csv", index=False)
    run("cluster in.csv -k 3 --method kmeans --shareable --out out")
    for page in ("report.html", "report_shareable.html"):
        header = opened(browser, f"out/{page}")
        assert header.get_attribute("class") == "clean"
        assert "Ready to use" in header.text
        assert "group" not in header.text


@needs_browser
def test_weights_are_captioned_and_rows_of_no_weight_keep_their_group(browser, data, tmp_path):  # noqa: F811
    weights = np.where(np.arange(240) < 150, 0, 1 + 4 * (data.truth == 0))
    result = audit(data.truth, data.batch, X=data.frame, sample_weight=weights)
    assert not kinds(result) & {"unknown-values", "unmeasured"}
    result.to_html(tmp_path / "report.html")
    opened(browser, tmp_path / "report.html")
    text = browser.execute_script("return document.querySelector('main').textContent")
    assert "weighted means" in text
    assert "plain means" not in text
    assert "Rows unknown" not in text
    assert browser.find_elements("css selector", ".shares tfoot td")[-1].text == "150"
    assert f"80 rows, {weights[data.truth == 0].sum() / weights.sum():.1%} by weight" in text
    assert "80 rows, 33" not in text


@needs_browser
def test_a_reader_of_a_comparison_can_choose(browser, run, data):  # noqa: F811
    data.frame.assign(batch=data.batch).to_csv("in.csv", index=False)
    flags = "--confounder batch -k 3 --max-gap 0.1 --method kmeans --method ruv --seeds 2 --out out"
    printed = run(f"compare in.csv {flags}").out
    header = opened(browser, "out/compare.html")
    for told in ("Pick ruv", "between seeds", "3 clusters of 240 rows, despite 'batch', with max_gap=0.1"):
        assert told in header.text
        assert told in printed
    assert "in.csv" in browser.find_element("css selector", "pre").text
    columns, terms = ([each.text for each in browser.find_elements("css selector", tag)] for tag in ("thead th", "dt"))
    assert columns[1:] == terms
    assert all(f"  {term}: " in printed for term in terms)
    assert browser.find_element("css selector", ".chosen th").text == "ruv"
    assert pd.read_csv("out/compare.csv")["pick"].tolist() == [False, True]
