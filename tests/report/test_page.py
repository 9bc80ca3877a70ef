import pandas as pd
import pytest

from tests.report import browser as chromium
from tests.support import planted, quick
from unconfound import audit, compare

pytestmark = chromium.needs_browser
MARKUP = ["<b>bold</b> & co", "</script><i>x", "<a href='#'>go</a>"]
MARKS = "return [...document.querySelectorAll('.plot')].map(plot => plot.querySelectorAll('.point, .js-line').length)"
POINTS = "return [...document.querySelectorAll('.map')].map(map => map.querySelectorAll('path').length)"


@pytest.fixture(scope="module")
def result():
    data = planted()
    batch = pd.Series(data.batch, name="<u>site</u>").map(dict(zip(["b0", "b1", "b2"], MARKUP, strict=True)))
    table = data.frame.add_prefix("<img src=x>").assign(plan=[f"<s>{kind}</s>" for kind in data.truth])
    table.index = batch.index = [f"<em>{row}</em>" for row in table.index]
    return audit(quick(n_clusters="2-5").fit(table, confounder=batch), batch, X=table, stability=1)


@pytest.mark.parametrize("width", [1280, 380])
def test_every_plot_is_drawn_offline_with_no_error_and_markup_stays_text(browser, result, tmp_path, width):
    result.to_html(tmp_path / "report.html")
    chromium.resize(browser, width)
    browser.get((tmp_path / "report.html").as_uri())
    marks = browser.execute_script(MARKS)
    assert browser.execute_script(POINTS) == [240] * 5
    assert len(marks) == 2
    assert min(marks) > 0
    assert browser.get_log("browser") == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert not browser.find_elements("css selector", "main :is(b, i, a, u, s, em, img)")
    text = browser.find_element("tag name", "main").text
    assert all(each in text for each in [*MARKUP, "<u>site</u>", "<img src=x>", "<s>1</s>", "<em>"])
    assert set(MARKUP) <= {each.text for each in browser.find_elements("css selector", ".legend span")}


def test_the_notebook_frame_draws_too(browser, result, tmp_path):
    (tmp_path / "cell.html").write_text(f"<meta charset='utf-8'>{result._repr_html_()}", "utf-8")
    browser.get((tmp_path / "cell.html").as_uri())
    browser.switch_to.frame(0)
    assert browser.execute_script(POINTS)[0] == 240
    browser.switch_to.default_content()


def test_the_comparison_is_drawn(browser, tmp_path):
    data = planted()
    compare(data.X, data.batch, 3, methods={MARKUP[0]: "kmeans", "ruv": "ruv", "pica": "pica"}, seeds=2, out=tmp_path)
    browser.get((tmp_path / "compare.html").as_uri())
    assert browser.execute_script(MARKS) == [2] * 7
    assert browser.get_log("browser") == []
    assert MARKUP[0] in {each.text for each in browser.find_elements("css selector", ".ytick")}
