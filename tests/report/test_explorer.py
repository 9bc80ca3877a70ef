"""Each action of the explorer, in a real browser."""

import base64
import shutil
from pathlib import Path

import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.report import browser as chromium
from tests.report.browser import every, one
from tests.support import planted
from unconfound import cli, load

pytestmark = chromium.needs_browser
FILLS = "return [...document.querySelectorAll('#map path')].map(path => path.getAttribute('fill'))"
COLOURS = chromium.COLOURS
HOSTILE = '=cmd|"</script><img src=x>", ü'


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("explorer"), planted(n_clusters=4)
    data.frame.assign(id=[f"row-{row}" for row in range(240)], batch=data.batch).to_csv(folder / "in.csv", index=False)
    flags = ["--id", "id", "--confounder", "batch", "-k", "4", "--effort", "quick", "--shareable"]
    assert cli.run(["cluster", str(folder / "in.csv"), *flags, "--out", str(folder / "out")]) == 0
    return folder / "out"


@pytest.fixture
def page(browser, result):
    chromium.resize(browser, 1200)
    browser.get((result / "report.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []


def test_it_moves_between_levels(page, result):
    levels = load(result).levels_
    assert len(levels.columns) > 2
    for position, count in enumerate(levels):
        every(page, ".level > button")[position].click()
        assert one(page, "#level-note").text.startswith(f"{count} clusters")
        assert len(every(page, "#list button")) == len(every(page, ".level.chosen div button")) == count
        assert len(every(page, "#dots tbody tr")) == min(count, 40)


def test_a_click_on_the_tree_the_list_or_the_map_shows_a_cluster(page, result):
    labels, traits = pd.read_csv(result / "labels.csv"), pd.read_csv(result / "cluster_traits.csv")
    for cluster, selector in (
        (2, ".level.chosen [title^='2 ·']"),
        (3, "#list :nth-child(4)"),
        (1, "#map text[data-cluster='1']"),
    ):
        one(page, selector).click()
        assert one(page, "#details h3").text.startswith(f"Cluster {cluster}")
        assert traits.query("cluster == @cluster")["feature"].iloc[0] in one(page, "#details .traits tbody th").text
        assert {cell.text for cell in every(page, "#details .typical tbody th")} < set(
            labels.query("cluster == @cluster")["id"]
        )
        mix = pd.read_csv(result.parent / "in.csv")["batch"][labels["cluster"] == cluster].value_counts(normalize=True)
        assert one(page, "#details .mix tbody td").text == f"{mix['b0']:.0%}"


def test_the_map_is_coloured_by_cluster_group_confidence_or_marker(page):
    menu = Select(one(page, "#colouring"))
    assert len(set(page.execute_script(FILLS))) == 4
    menu.select_by_visible_text("batch")
    assert len(set(page.execute_script(FILLS))) == 3
    assert one(page, "#legend").text.split() == ["b0", "b1", "b2"]
    menu.select_by_visible_text("confidence")
    assert one(page, "#legend").text.split() == ["0.0%", "100%"]
    menu.select_by_value("marker 0")
    assert len(set(page.execute_script(FILLS))) > 20


def test_colours_follow_the_level_and_each_means_one_thing(page, result):
    meanings, sureness = {}, []
    labels = pd.read_csv(result / "levels.csv").iloc[:, 1:]
    Select(one(page, "#colouring")).select_by_visible_text("confidence")
    for position, level in enumerate(labels):
        every(page, ".level > button")[position].click()
        sureness.append(sorted(page.execute_script(FILLS)))
        colours = page.execute_script(COLOURS, "#list .dot")
        assert set(page.execute_script(COLOURS, ".pair:last-child path")) == set(colours)
        for colour, (_, rows) in zip(colours, labels.groupby(level), strict=True):
            assert meanings.setdefault(colour, set(rows.index)) == set(rows.index)
        if level == "k4":
            assert page.execute_script(COLOURS, ".shares .dot") == colours
    assert sureness[0] != sureness[-1]
    groups = set(page.execute_script(COLOURS, ".pair:first-child path"))
    assert len(groups) == 3
    assert not groups & set(meanings)


def test_it_works_by_keyboard(page):
    def press(*keys):
        ActionChains(page).send_keys(*keys).perform()
        return one(page, "#level-note").text.split()[0], one(page, "#details h3").text.split("\n")[0]

    start = press(Keys.TAB, Keys.HOME)
    assert press(Keys.RIGHT) != start == press(Keys.LEFT)
    assert int(press(Keys.DOWN)[0]) > 4
    assert press(Keys.UP) == start
    assert press(Keys.TAB, "3 ·", Keys.ENTER)[1].startswith("Cluster 3")
    assert press(Keys.BACKSPACE * 3, Keys.TAB, Keys.UP)[1].startswith("Cluster 2")
    press(Keys.TAB, Keys.DOWN)
    assert one(page, "#legend").text.startswith("b0")
    press(Keys.TAB, "typed")
    assert "typed" in one(page, "#tree [aria-pressed=true]").get_attribute("title")
    press(Keys.TAB)
    assert page.switch_to.active_element.text == "Download the names"


def test_only_typed_names_are_downloaded_and_they_come_back_through_the_command(page, result, tmp_path):
    page.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    one(page, "#name").send_keys(Keys.CONTROL, "a", Keys.NULL, HOSTILE)
    assert one(page, "[data-name-of='0']").text == HOSTILE
    one(page, "#download").click()
    WebDriverWait(page, 30, 0.05).until(lambda _: Path(tmp_path, "names.csv").exists())
    assert pd.read_csv(tmp_path / "names.csv").to_numpy().tolist() == [[4, 0, f"'{HOSTILE}"]]

    copy = shutil.copytree(result, tmp_path / "out")
    (tmp_path / "newer.csv").write_text("cluster,name\n1,Newer\n")
    for names in ("newer.csv", "names.csv"):
        assert cli.run(["name", str(copy), str(tmp_path / names)]) == 0
    assert load(copy).names_ == [HOSTILE, "Newer", *load(result).names_[2:]]
    page.get((copy / "report.html").as_uri())
    assert one(page, "#name").get_attribute("value") == one(page, "[data-name-of='0']").text == HOSTILE
    assert not every(page, "main img")


def test_it_prints_without_its_controls(page):
    assert base64.b64decode(page.print_page()).startswith(b"%PDF")
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    is_shown = [one(page, selector).is_displayed() for selector in ("#download", "#map", "#dots")]
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert is_shown == [False, True, True]


def test_the_shareable_copy_shows_traits_and_no_rows(page, result):
    page.get((result / "report_shareable.html").as_uri())
    assert len(every(page, "article .traits")) == 4
    assert not every(page, "#explorer, .typical, .plot")
