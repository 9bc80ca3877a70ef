"""A model that a person's answers shaped says so in its audit, with the accuracy that was measured."""

import numpy as np
import pytest

from tests.report.browser import needs_browser, one, texts
from tests.report.conftest import browser  # noqa: F401
from tests.support import planted, quick
from unconfound import RUV, Review, audit, load

pytestmark = pytest.mark.usefixtures("small_forests")

DATA = planted(240)
KIND = np.array(["ant", "bee", "cod"], object)[DATA.truth]


@pytest.fixture(scope="module")
def model():
    return quick(RUV, 3).fit(DATA.frame, confounder=DATA.batch)


def answered(model, n_checks=0, n_wrong=0):
    review = Review(model, DATA.frame, confounder=DATA.batch)
    review.answer({row: KIND[row] for row in review.questions(9)})
    rows = review.checks(n_checks)
    review.answer({row: "other" if place < n_wrong else KIND[row] for place, row in enumerate(rows)}, check=True)
    return review


def audited(model):
    return audit(model, DATA.batch, X=DATA.frame)


@needs_browser
def test_the_audit_and_its_pages_tell_of_the_answers_and_the_accuracy(model, browser, tmp_path):  # noqa: F811
    review = answered(model, n_checks=40, n_wrong=4)
    review.name(0, "first")
    estimate, low, high = review.accuracy
    review.to_model().save(tmp_path / "model.safetensors")
    result = audited(load(tmp_path / "model.safetensors"))
    counts = {"answers": 9, "edits": 1, "checks": 40, "skipped_checks": 0, "moved": 0}
    assert result.to_dict()["review"] == counts | {"accuracy": estimate, "accuracy_low": low, "accuracy_high": high}
    assert result.verdict.startswith(
        "Ready to use: a person's answers shaped the clusters, and about 90% of the rows have the right name "
        f"(95% interval {low:.0%} to {high:.0%})"
    )
    result.to_html(tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    assert one(browser, "h1").text == result.verdict
    assert "9 answers and made 1 edit" in one(browser, "header").text
    assert f"90%{low:.0%} to {high:.0%}" in texts(browser, "#record td")
    assert "review shaped these clusters" in result.to_html(shareable=True)


def test_a_model_with_no_review_claims_none(model):
    result = audited(model)
    assert result.to_dict()["review"] is None
    assert "person" not in str(result) + result.to_html(shareable=True)


def test_no_accuracy_is_claimed_without_checks_nor_for_other_clusters(model):
    reviewed = answered(model, n_checks=40).to_model()
    for each, told in [(answered(model).to_model(), "accuracy is unknown"), (reviewed.cut(2), "no longer holds")]:
        result = audited(each)
        assert "a person's answers shaped" in result.verdict
        assert result.to_dict()["review"]["accuracy"] is None
        assert told in str(result)


def test_the_verdict_asks_only_for_names_that_are_lacking(model):
    review = Review(model, DATA.frame, confounder=DATA.batch)
    review.name(1, "regulars")
    assert "left 2 clusters without a name: '0', '2'" in str(audited(review.to_model()))
    assert "without a name" not in str(audited(answered(model).to_model()))
    named = quick(RUV, 3).fit(DATA.frame, confounder=DATA.batch, known=KIND)
    assert "and name it" in str(audited(model))
    assert "and name it" not in str(audited(named))


def test_names_that_a_bound_took_away_are_not_called_right():
    group = np.where(np.arange(240) % 10, DATA.truth == 0, DATA.truth != 0)
    model = quick(RUV, 3, max_gap=0.02).fit(DATA.frame, confounder=group)
    review = Review(model, DATA.frame, confounder=group)
    review.answer({row: KIND[row] for row in range(120)})
    review.answer({row: review.labels[row] for row in review.checks(40)}, check=True)
    reviewed = review.to_model()
    moved = (np.array(reviewed.names_)[reviewed.labels_] != review.labels).mean()
    result = audit(reviewed, group, X=DATA.frame, sensitive=True)
    assert f"before {moved:.1%} were moved" in result.verdict
    assert "many rows have a wrong name" in result.verdict


def test_classes_that_cut_across_neighbours_are_judged_by_their_checks(model):
    side = np.where(DATA.frame.iloc[:, 0].groupby(KIND).rank(pct=True) > 0.5, "high", "low")
    review = Review(model, DATA.frame, confounder=DATA.batch)
    review.answer(dict(enumerate(side)))
    assert "split up" not in audited(review.to_model()).verdict


def test_an_accuracy_is_not_claimed_for_rows_that_were_skipped(model, tmp_path):
    review = answered(model, n_checks=20)
    for row in review.checks(7):
        review.skip(row)
    review.to_model().save(tmp_path / "model.safetensors")
    result = audited(load(tmp_path / "model.safetensors"))
    assert "of the rows that could be judged have the right name" in result.verdict
    assert "leaves out 7 more" in str(result)


def test_a_low_accuracy_is_a_warning(model):
    result = audited(answered(model, n_checks=40, n_wrong=16).to_model())
    assert result.verdict.startswith("Check before use")
    (warning,) = result.warnings
    assert "Answer more questions" in warning


def test_a_name_that_no_person_gave_stays_off_the_shareable_page(model):
    review = Review(model, DATA.frame, confounder=DATA.batch)
    review.name(0, "regulars")
    reviewed = review.to_model()
    assert reviewed.names_ == ["regulars", *model.names_[1:]]
    page = audited(reviewed).to_html(shareable=True)
    assert "regulars" in page
    assert not any(name in page for name in model.names_[1:])
