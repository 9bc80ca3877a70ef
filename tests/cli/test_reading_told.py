"""What a run says of how it read a file, and the flags that settle it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROWS = np.arange(120)
FIT = "cluster in.csv --id id --confounder region -k 2 --method kmeans --no-report"


@pytest.fixture
def people(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": ROWS,
            "region": ["north", "south", "east"] * 40,
            "surname": ["Ash", "Birch"] * 60,
            "income": np.where(ROWS % 10 == 0, -999, rng.normal(50, 5, 120).round(2)),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS * 3, "D"),
            "plan": ["Basic", "basic", "gold", None] * 30,
            "age": rng.permutation(120) + 18,
        }
    )
    table.to_csv(tmp_path / "in.csv", index=False, date_format="%d/%m/%Y")
    return table


def test_a_dry_run_shows_each_column_and_neither_encodes_nor_writes(run, people):
    people.assign(note=[f"a few words on row {row}" for row in ROWS]).to_csv("in.csv", index=False)
    outcome = run(f"{FIT} --dry-run --missing -999 --feature-weight plan=2 --drop age --text-encoder absent")
    assert [re.split(r"  +", line) for line in outcome.out.splitlines()[1:-2]] == [
        ["id", "id", "names the rows"],
        ["region", "confounder", "3 groups: 'north', 'south', 'east'"],
        ["age", "dropped", "set aside"],
        ["X (5)", "table", "each column by its kind"],
        ["surname", "names of people", "set aside"],
        ["income", "number", "12", "standardised"],
        ["joined", "date", "standardised"],
        ["plan", "category", "30", "2 indicators, weight 2"],
        ["note", "text", "encoded by absent"],
    ]
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_a_dry_run_gives_many_like_columns_one_line(run):
    pd.DataFrame(np.random.default_rng(0).random((30, 40))).add_prefix("pc").to_csv("wide.csv", index=False)
    assert re.search(r"pc0 … pc39 \(40\) +number +keeps its scale", run("cluster wide.csv --dry-run").out)


def test_a_run_tells_what_it_changed_and_predict_repeats_it(run, people):
    assert re.search(r"income +number +12 ", run(f"{FIT} --dry-run").out)
    said = run(f"{FIT} --missing income=-999 --missing region=east --out out").err
    for part in ("Set aside 'surname'", "'-999' in 'income'", "'plan' (30), 'income' (12)", "'basic' are merged"):
        assert part in said
    assert "'region' is read as 2 groups" in said

    def labels(flags):
        run(f"predict out new.csv --out new_labels.csv --overwrite {flags}")
        return pd.read_csv("new_labels.csv")

    people.assign(income=people.income.replace(-999, np.nan)).to_csv("new.csv", index=False)
    expected = labels("")
    assert expected.cluster.equals(pd.read_csv("out/labels.csv").cluster)

    people.to_csv("new.csv", index=False, date_format="%m/%d/%Y")
    assert "--dates month-first" in run("predict out new.csv --out refused.csv", expect=2).err
    pd.testing.assert_frame_equal(labels("--dates month-first"), expected)

    bound = "--dates month-first --sensitive age --max-gap 0.1"
    assert "--continuous age" in run(f"predict out new.csv --out refused.csv {bound}", expect=2).err
    shares = pd.crosstab(labels(f"{bound} --continuous age").cluster, pd.qcut(people.age, 4), normalize="index")
    assert (shares - 0.25).abs().max(axis=None) <= 0.1 + 1e-9
    assert "no attribute" in run("predict out in.csv --out refused.csv --continuous plan", expect=2).err


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "--out"),
        ("--dry-run --missing income=", "COLUMNS=CODES"),
        ("--dry-run --missing incme=9", "Did you mean 'income'"),
        ("--dry-run --feature-weight income", "NAME=W"),
        ("--dry-run --feature-weight income=much", "NAME=W"),
    ],
)
def test_bad_flags_are_refused(run, flags, said):
    assert said in run(f"{FIT} {flags}", expect=2).err
