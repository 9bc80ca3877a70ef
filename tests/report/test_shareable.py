"""The rows behind each figure of a shareable page. The ordinary report is the control, which must fail each check."""

import re
import warnings
from collections import Counter
from html import unescape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support import quick
from unconfound import RUV, UnconfoundWarning, audit
from unconfound.report.disclosure import RoundedTable
from unconfound.report.page import renamed

ATTRIBUTES = ["sex", "origin"]
TABLES = arrays(int, st.tuples(st.integers(1, 4), st.integers(1, 5)), elements=st.integers(0, 45), fill=st.nothing())


@pytest.fixture(autouse=True)
def tiny_groups_are_meant():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnconfoundWarning)
        yield


@pytest.fixture
def people():
    """Three large kinds and one of six rows, who alone have a rare illness. Two origins are rare too."""
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2, 3], [143, 118, 96, 6])
    table = pd.DataFrame(rng.normal(size=(363, 3)) + 8 * np.eye(4, 3)[kind], columns=["x", "y", "z"])
    table.loc[kind == 3, ["x", "y", "z"]] -= 20
    origin = rng.choice(["north", "south", "west"], 363, p=[0.6, 0.33, 0.07]).astype(object)
    origin[[5, 150, 151, 270]] = ["Atlantis", "Lemuria", "Lemuria", "Lemuria"]
    return table.assign(
        illness=np.where(kind == 3, "dropsy", "none"),
        plan=np.where(np.arange(363) < 7, "platinum", np.where(kind == 1, "gold", "basic")),
        sex=np.where(rng.random(363) < np.array([0.5, 0.96, 0.4, 0.5])[kind], "female", "male"),
        origin=origin,
        weight=rng.uniform(1, 5, 363),
        cluster=kind,
    )


def features(people):
    return people[["x", "y", "z", "illness", "plan"]]


def audit_of(people, labels=None):
    labels = people["cluster"] if labels is None else labels
    return audit(labels, people[ATTRIBUTES], X=features(people), sample_weight=people["weight"], sensitive=True)


def fit_of(people, **settings):
    return quick(RUV, 4, **settings).fit(
        features(people), confounder=people[ATTRIBUTES], sample_weight=people["weight"]
    )


def source(result, *, shareable):
    return result.to_html(shareable=shareable).partition("<main>")[2].partition("</main>")[0]


def lines_of(table):
    """The words in each cell of each line."""
    cells = (re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", line, re.S) for line in table.split("<tr")[1:])
    return [[unescape(re.sub("<[^>]*>", " ", cell)).strip() for cell in line] for line in cells]


def rows_behind_mixes(page, people):
    for attribute in ATTRIBUTES:
        head, *lines, _ = lines_of(page.partition(f"Clusters by {attribute}</h2>")[2].partition("</table>")[0])
        for line in lines:
            own = people.loc[people["cluster"] == int(line[0].split()[0]), attribute]
            shown = [group for group, cell in zip(head, line, strict=True) if "%" in cell]
            yield from (int((~own.isin(shown) if group == "The rest" else own == group).sum()) for group in shown)


def rows_behind_traits(page, people):
    for card in page.partition("The clusters</h2>")[2].split("<article>")[1:]:
        own = people[people["cluster"] == int(re.search(r"</span>(?:Cluster )?(\d+)", card)[1])]
        yield len(own)
        for name, *_ in lines_of(card.partition("</table>")[0])[1:]:
            if found := re.search(r"(\w+) = (\w+)", name):
                yield int((own[found[1]] == found[2]).sum())
            elif found := re.fullmatch(r"(high|low) (\w+)", name):
                yield int(((own[found[2]] > people[found[2]].median()) == (found[1] == "high")).sum())


def faults(page, people):
    counts = [int(found.replace(",", "")) for found in re.findall(r"(\d[\d,]*) rows?\b", page)]
    found = {
        "mix": min(rows_behind_mixes(page, people)) < 10,
        "trait": min(rows_behind_traits(page, people)) < 10,
        "difference": any(0 < abs(first - second) < 10 for first in [0, *counts] for second in counts),
        "name": any(name in page for name in ("Atlantis", "Lemuria", "dropsy", "platinum")),
        "data": "<script" in page,
    }
    return {kind for kind, is_found in found.items() if is_found}


@pytest.mark.parametrize("settings", [None, {}, {"max_gap": 0.1}, {"max_gap": 0.1, "pool_under": 8}], ids=str)
def test_no_figure_is_of_under_ten_rows(people, settings):
    model = None if settings is None else fit_of(people, **settings)
    result = audit_of(people, model)
    people = people if model is None else people.assign(cluster=model.labels_)
    page = source(result, shareable=True)
    assert faults(page, people) == set()
    assert all(shown in page for shown in ("north", "female", "plan = gold", "high x"))
    assert ("max_gap=0.1 is met" in page) == bool(settings)
    control = faults(source(result, shareable=False), people)
    assert control >= {"mix", "difference", "name", "data"} | (set() if settings else {"trait"})


def test_the_page_is_the_same_whatever_a_few_rows_are(people):
    """So nothing about them follows from its figures, by any arithmetic."""
    other = people.copy()
    is_tiny = other["cluster"] == 3
    other.loc[is_tiny, ["sex", "origin", "illness"]] = ["male", "Mu", "gout"]
    other.loc[[150, 151], "origin"] = "Avalon"
    pair = [people, other.drop(other.index[is_tiny][:2])]
    results = [audit(each["cluster"], each[ATTRIBUTES], sample_weight=each["weight"]) for each in pair]
    assert len({source(result, shareable=True) for result in results}) == 1
    assert len({source(result, shareable=False) for result in results}) == 2


def test_rows_of_no_weight_do_not_make_up_the_ten(people):
    people.loc[people.index[people["cluster"] == 2][4:], "weight"] = 0
    page = source(audit_of(people), shareable=True)
    assert set(re.findall(r'name-of="(\d+)"', page)) == {"0", "1"}


def test_the_ends_of_a_measurement_s_ranges_are_not_shown(people):
    result = audit(people["cluster"], people["weight"])
    end = f"{people['weight'].quantile(0.5, 'lower'):.10g}"[:6]
    assert end in source(result, shareable=False)
    assert end not in source(result, shareable=True)
    assert "Range 4" in source(result, shareable=True)


def test_a_table_of_only_tiny_clusters_shows_none():
    page = source(audit(np.arange(12) % 3, np.arange(12) % 2, X=np.eye(12)), shareable=True)
    assert "No cluster has ten rows" in page
    assert "%" not in page.partition("exact counts")[2]


def test_renaming_brings_in_only_the_given_names_of_shown_clusters(people):
    model = fit_of(people)
    result = audit_of(people, model)
    page, control = (source(result, shareable=shareable) for shareable in (True, False))
    (large, _), *_, (tiny, rows) = Counter(model.labels_.tolist()).most_common()
    assert rows == 6
    fitted = model.__fitted__
    assert renamed(page, fitted) == page
    named = fitted.with_names({large: "<Regulars>", tiny: "The Smiths"})
    assert "The Smiths" in renamed(control, named)
    assert renamed(page, named).replace("&lt;Regulars&gt;", "") == page != renamed(page, named)
    assert renamed(renamed(page, named), fitted) == page


def test_names_from_an_earlier_model_are_not_taken_for_the_user_s(people):
    earlier = fit_of(people)
    model = quick(RUV, 4).fit(features(people), confounder=people[ATTRIBUTES], like=earlier)
    assert model.__fitted__.given_names()
    assert set(re.findall(r'name-of="\d+">([^<]*)', source(audit_of(people, model), shareable=True))) == {""}


def table_of(counts, weights=None):
    """With each cell as one entry of a tally."""
    labels, codes = np.indices(counts.shape).reshape(2, -1)
    weights = None if weights is None else weights.ravel()
    return RoundedTable.of(labels, codes, len(counts), weights, counts.ravel(), most_groups=3)


@given(TABLES, st.integers(0, 99))
def test_a_rounded_table_matches_a_naive_one(counts, seed):
    rng = np.random.default_rng(seed)
    labels, codes = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), 1)
    weights = rng.lognormal(size=len(labels))
    table = RoundedTable.of(labels, codes, len(counts), weights, most_groups=3)
    assert len(table.groups) == min(3, (counts >= 10).any(0).sum())
    for line in range(len(counts)):
        cells = [(labels == line) & (codes == group) & (counts[line, group] >= 10) for group in table.groups]
        cells.append((labels == line) & ~np.any([np.zeros(len(labels), bool), *cells], 0))
        tens = [cell.sum() - cell.sum() % 10 for cell in cells]
        amounts = np.array(
            [rows * weights[cell].mean() if rows else np.nan for rows, cell in zip(tens, cells, strict=True)]
        )
        assert list(table.rows[line]) == tens
        np.testing.assert_allclose(table.shares[line], amounts / np.nansum(amounts))


@given(TABLES, st.integers(0, 99))
def test_neither_odd_rows_nor_the_weights_of_a_few_change_a_table(counts, seed):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(size=counts.shape)
    table = table_of(counts, weights)
    is_shown = (counts >= 10) & np.isin(np.arange(counts.shape[1]), table.groups)
    is_left_out = ~is_shown & (table.rows[:, -1:] == 0)
    other = np.where(is_shown, counts - counts % 10 + rng.integers(10, size=counts.shape), counts)
    for line, is_free in zip(other, is_left_out, strict=True):
        if is_free.any():
            line[is_free] = rng.multinomial(rng.integers(10), is_free[is_free] / is_free.sum())
    changed = table_of(other, np.where(is_left_out, 1e6, weights))
    np.testing.assert_array_equal(changed.groups, table.groups)
    np.testing.assert_array_equal(changed.rows, table.rows)
    np.testing.assert_allclose(changed.shares, table.shares)
