"""The explorer with many clusters and groups, and with images, in a real browser."""

import json
from importlib.resources import files
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from tests.report import browser as chromium
from tests.report.browser import COLOURS, every, one, texts
from unconfound import audit

pytestmark = chromium.needs_browser
LABELS = np.arange(450) % 150
WEIGHTS = np.where(LABELS == 0, 50.0, 1.0)
BOXES = "return [...document.querySelectorAll(arguments[0])].map(each => each.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(450, 2)) + 30 * rng.normal(size=(150, 2))[LABELS], columns=["a", "b"])
    groups = pd.DataFrame({"site": [f"laboratory_{row % 43}" for row in range(450)], "arm": ["x", "y"] * 225})
    groups.loc[:4, "site"] = None
    table.index = groups.index = [f"of-{cluster}-row-{row}" for row, cluster in enumerate(LABELS)]
    path = tmp_path_factory.mktemp("crowded") / "report.html"
    audit(LABELS, groups, X=table, sample_weight=WEIGHTS).to_html(path)
    return path.as_uri()


@pytest.fixture
def page(browser, address):
    chromium.resize(browser, 1200)
    if browser.current_url != address:
        browser.get(address)
    yield browser
    assert browser.get_log("browser") == []


def test_a_cluster_has_one_share_under_weights(page):
    one(page, "#list button").click()
    assert texts(page, "#details h3 small") == [f"3 rows, {150 / WEIGHTS.sum():.1%} by weight"]


def test_every_cluster_has_a_colour_of_its_own_and_shows_its_typical_rows(page):
    colours = set(page.execute_script(COLOURS, "#list .dot"))
    assert len(colours) == 150
    assert min(sum(map(int, colour[4:-1].split(","))) for colour in colours) > 100  # an outline shows on each
    (level,) = json.loads(*texts(page, "#explorer-data"))["levels"]
    assert [len(cluster["typical"]) for cluster in level["clusters"]] == [3] * 150
    for cluster in (75, 149):
        one(page, f"#list :nth-child({cluster + 1})").click()
        assert one(page, "#details .typical").text.count(f"of-{cluster}-") == 3


def test_no_label_on_the_map_covers_another(page):
    boxes = page.execute_script(BOXES, "#map text")
    assert len(boxes) > 20
    for a, b in combinations(boxes, 2):
        assert max(a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"], b["top"] - a["bottom"]) > -1


@pytest.mark.parametrize("chosen", [0, None])
def test_a_label_lies_on_its_cluster_and_not_at_its_strays_or_between_its_islands(page, chosen):
    islands = [[0.1, 0.1]] * 9 + [[0.45, 0.2]] * 9 + [[0.9, 0.1]] * 8 + [[0.9, 0.9]] * 2
    script = "".join(
        (files("unconfound.report") / "templates" / name).read_text("utf-8") for name in ("elements.js", "map.js")
    )
    script += "const [label] = mapLabels(...arguments); return ['x', 'y'].map(axis => +label.getAttribute(axis))"
    assert page.execute_script(script, islands, [0] * 28, ["0"], chosen) == pytest.approx([45, 80], abs=4)


def test_the_search_finds_a_cluster_on_a_phone(page):
    chromium.resize(page, 360, 740)
    one(page, "#search").send_keys("149", Keys.ENTER)
    assert texts(page, "#list button")[0] == "149" + "3"
    assert len(texts(page, "#list button")) < 5
    assert one(page, "#details h3").text.startswith("Cluster 149")
    search, details = page.execute_script(BOXES, "#search, #details")
    assert 0 < details["top"] - search["top"] < 370
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    one(page, "#search").send_keys(Keys.BACKSPACE * 3)


def test_every_dot_is_in_its_legend_and_no_two_groups_share_a_colour(page):
    menu, legends = Select(one(page, "#colouring")), {}
    for position, name in enumerate(["site", "arm"], 1):
        menu.select_by_visible_text(name)
        legends[name] = page.execute_script(COLOURS, "#legend .dot")
        assert set(page.execute_script(COLOURS, "#map path")) == set(legends[name])
        assert page.execute_script(COLOURS, f".pair:nth-child({position}) .dot") == legends[name]
    assert texts(page, ".pair:first-child .legend > span")[-2:] == ["3 smaller groups", "unknown"]
    assert len({*legends["site"], *legends["arm"], *page.execute_script(COLOURS, "#list .dot")}) == 42 + 2 + 150


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A page of 13 groups and 36 markers, one of which has gaps."""
    labels = np.arange(234) % 9
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(234, 36)) + 9 * np.eye(9).repeat(4, 1)[labels])
    table.iloc[:6, 0] = np.nan
    path = tmp_path_factory.mktemp("wide") / "report.html"
    audit(labels, [f"laboratory_{row % 13}" for row in range(234)], X=table.add_prefix("marker ")).to_html(path)
    return path.as_uri()


def test_wide_tables_print_whole(browser, wide):
    chromium.resize(browser, 700)  # an A4 page, less its margins
    browser.get(wide)
    assert min(box["right"] for box in browser.execute_script(BOXES, ".shares, #dots")) > 700
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    boxes = browser.execute_script(BOXES, "table")
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert max(box["right"] for box in boxes) <= 700


def test_the_gaps_of_a_marker_are_in_the_legend(browser, wide):
    browser.get(wide)
    Select(one(browser, "#colouring")).select_by_visible_text("marker 0")
    assert texts(browser, "#legend > span")[-1] == "unknown"
    assert browser.execute_script(COLOURS, "#map path").count(*browser.execute_script(COLOURS, "#legend .dot")) == 6


def test_images_are_shown_as_pictures_of_the_chosen_cluster(browser, tmp_path):
    labels = np.arange(40) % 2
    is_bright = np.arange(16) < 2 + 12 * labels[:, None, None]
    images = (np.random.default_rng(0).integers(40, size=(40, 16, 16)) + 200 * is_bright).astype(np.uint8)
    audit(labels, np.arange(40) // 20, X=images).to_html(tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    shades = """return Promise.all([...document.querySelectorAll('#details img')].map(async image => {
        await image.decode();
        const canvas = new OffscreenCanvas(1, 1).getContext('2d');
        canvas.drawImage(image, 0, 0, 1, 1);
        return canvas.getImageData(0, 0, 1, 1).data[0];
    }))"""
    dark = browser.execute_script(shades)
    every(browser, "#list button")[1].click()
    light = browser.execute_script(shades)
    assert len(dark) == len(light) == 8
    assert max(dark) < 128 < min(light)
