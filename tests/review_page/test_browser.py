"""A whole review, with the real command and a real browser."""

import json

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.encoders import save_bert
from tests.report import browser as chromium
from tests.report.browser import every, needs_browser, one, texts
from tests.review_page.page import Page, serving
from unconfound import cli

pytestmark = needs_browser

_WORDS = ["goal match striker league", "flour oven dough butter", "orbit comet planet rocket"]
MARKUP = "<img src=x onerror=alert(1)></script>"


def cells():
    """Counts of three kinds of cell in two batches, each kind with its own ten genes."""
    rng = np.random.default_rng(0)
    kind, batch = np.arange(150) % 3, np.arange(150) // 75
    rates = (1 + 9 * (np.arange(60) // 10 == kind[:, None])) * rng.lognormal(0, 0.3, (2, 60))[batch]
    return pd.DataFrame(rng.poisson(rates)).add_prefix("GENE"), kind, batch


def posts():
    save_bert(" ".join(_WORDS).split())
    rng = np.random.default_rng(0)
    kind, batch = np.arange(150) % 3, np.arange(150) // 75
    words = [" ".join(rng.choice(_WORDS[each].split(), 12)) for each in kind]
    return pd.DataFrame({"post": [f"{each} {MARKUP} number {row}" for row, each in enumerate(words)]}), kind, batch


@pytest.fixture(scope="module")
def browser():
    with chromium.start() as browser:
        yield browser


@pytest.mark.parametrize(
    ("make", "flags", "trait"), [(cells, "--matrix counts", "GENE"), (posts, "--text-encoder bert", "“")]
)
def test_a_review_survives_a_second_tab_a_reload_and_a_kill(
    browser, make, flags, trait, tmp_path, monkeypatch, small_forests
):
    monkeypatch.chdir(tmp_path)
    table, kind, batch = make()
    table.assign(id=range(150), batch=batch).to_csv(tmp_path / "in.csv", index=False)
    fit = f"cluster in.csv --id id --confounder batch --clusters 3 --effort quick --no-report --out result {flags}"
    assert cli.run(fit.split()) == 0
    first = {path: path.read_bytes() for path in (tmp_path / "result").iterdir()}
    meant = np.array([MARKUP, "=Ünusual", "=Ünusual"])[kind]  # coarser than the clusters

    def shown():
        return [page.text(part) for part in ("#progress", "#question", "#choices", "#list", "#accuracy")]

    with serving(tmp_path, "result", "in.csv") as (_, address):
        page = Page(browser, address)
        assert trait in page.text("#around .traits")
        if make is posts:
            assert page.text("#question blockquote") == table["post"][int(page.asked)]
        else:
            assert int(texts(browser, "#question dt")[0].removeprefix("GENE")) // 10 == kind[int(page.asked)]
        skipped = page.asked
        page.press(Keys.RIGHT)
        assert page.asked != skipped
        page.press(Keys.LEFT)
        assert page.asked == skipped
        for _ in range(5):
            page.answer(meant[int(page.asked)])
        before, first_tab = shown(), browser.current_window_handle
        browser.switch_to.new_window("tab")
        page = Page(browser, address)
        assert shown() == before
        page.answer(meant[int(page.asked)])
        before = shown()
        browser.close()
        browser.switch_to.window(first_tab)
        WebDriverWait(browser, 60, 0.02).until(lambda _: shown() == before)
        assert sorted(texts(browser, "#list button span:not(.dot)")) == sorted(set(meant))
        assert len({each.get_attribute("fill") for each in every(browser, "#map path")[::15]}) == 2
        page = Page(browser, address)
        assert shown() == before
        assert not browser.get_log("browser")  # which would list any request that left loopback

    page.answer(meant[int(page.asked)])
    assert "not kept" in page.text("#problem")
    assert "CONNECTION_REFUSED" in str(browser.get_log("browser"))

    with serving(tmp_path, "result", "in.csv") as (process, address):
        page = Page(browser, address)
        assert shown() == before
        page.click("#check")
        assert not every(browser, "#map circle")
        for number in range(5):
            page.answer("Wrong" if number == 2 else meant[int(page.asked)])
        assert page.text("#accuracy").startswith(f"{(6 + 144 * 4 / 5) / 150:.0%}")  # the answered rows are right

        page.click("#list button")
        page.click("#split")
        assert len(every(browser, "#list button")) > 2
        page.press(Keys.LEFT)
        page.click("#list button")
        old = one(browser, "#name").get_attribute("value")
        one(browser, "#name").clear()
        one(browser, "#name").send_keys("7", Keys.ENTER)
        page.wait()
        assert "7 7" in texts(browser, "#choices button")  # a digit is its own key
        assert not every(browser, "img")
        assert not page.text("#problem")
        page.click("#finish")
        assert "result-reviewed" in page.text("#review")
        assert process.wait(60) == 0

    assert cli.run(["predict", "result-reviewed", "in.csv", "--out", "again.csv"]) == 0
    for file in ("result-reviewed/labels.csv", "again.csv"):
        names = pd.read_csv(file)["name"].str.removeprefix("'")
        assert names.tolist() == np.where(meant == old, "7", meant).tolist()
    assert json.loads((tmp_path / "result-reviewed/audit.json").read_bytes())
    assert first == {path: path.read_bytes() for path in (tmp_path / "result").iterdir()}
