"""The examples in the README and the docs run as written, on the demo's table, and print what the pages show."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from unconfound import cli, metrics
from unconfound.cli.demo import cells
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.model.method import Problem

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block of text directly below an example is its output.
EXAMPLE = re.compile(r"```(python|sh(?=\nunconfound))\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = r"(?<![\w.])(-?\d+(?:\.\d+)?%?)"
ROWS_ON_A_BOUNDARY = 0.02  # the share of a count that another processor's rounding may move


def is_near(shown, printed):
    """Whether a fraction or percentage is within one of its last digit, or a count within a few rows in a hundred."""
    digits = shown.rstrip("%")
    is_count = digits == shown and "." not in shown
    room = ROWS_ON_A_BOUNDARY * abs(int(shown)) if is_count else 1.001 * 10 ** -len(digits.partition(".")[2])
    return abs(float(digits) - float(printed.rstrip("%"))) <= room


def agrees(shown, printed):
    """Whether the words are the same and the numbers near. Spacing is free, and … stands for any text."""
    parts = re.split(NUMBER, " ".join(shown.split()))
    pattern = NUMBER.join(re.sub(r"(\\ )?…(\\ )?", ".*?", re.escape(words)) for words in parts[::2])
    match = re.fullmatch(pattern, " ".join(printed.split()))
    return match is not None and all(map(is_near, parts[1::2], match.groups()))


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("4 clusters of 340 rows: leakage 0.11, 12% moved. Done", True),
        ("4  clusters of 345 rows:\nleakage 0.1, 13% moved.", True),
        ("5 clusters of 340 rows: leakage 0.11, 12% moved.", False),
        ("4 clusters of 360 rows: leakage 0.11, 12% moved.", False),
        ("4 clusters of 340 rows: leakage 0.13, 12% moved.", False),
        ("4 clusters of 340 rows: leakage 0.11, 14% moved.", False),
        ("4 clusters of 340 cells: leakage 0.11, 12% moved.", False),
    ],
)
def test_output_may_differ_only_by_rounding(printed, expected):
    assert agrees("4 clusters of 340 rows: leakage 0.11, 12% moved. …", printed) == expected


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unconfound.report.maps._MOST_POINTS", 150)  # full maps would take most of the time
    cells().to_csv("cells.csv", index=False)
    names = {}
    stale = []
    for language, code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                assert cli.run(shlex.split(line)[1:]) == 0
        printed = capsys.readouterr().out
        if shown and not agrees(shown, printed):
            stale.append(f"The page shows:\n{shown}\nThe example prints:\n{printed}")
    assert not stale, "\n".join(stale)


def test_the_method_shown_to_contributors_ignores_the_batch():
    ((_, code, _),) = EXAMPLE.findall((ROOT / "docs" / "contributing.md").read_text("utf-8"))
    names = {}
    exec(code, names)
    table = cells()
    X = table.filter(like="marker").to_numpy()
    batch = Covariates(Confounder.read(table["batch"], X.shape))
    problem = Problem([X], batch, 4, None, np.random.default_rng(0), {"device": "cpu", "progress": None})

    _, costs = names["fit"](problem, names["InfoMaxRecipe"]()).predictor([X])
    assert len(np.unique(costs.argmin(1))) == 4
    assert metrics.leakage(costs.argmin(1), table["batch"]) < 0.1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        text = (page.parent / (target or page.name)).read_text("utf-8", "replace")
        headings = [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall(r"#+ (.*)", text)]
        assert not anchor or anchor in headings
