"""An audit of data in parts, against the same rows in memory."""

import json
from collections import Counter
from pathlib import Path

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.support import customers, peak_bytes, quick
from unconfound import RUV, InputError, audit, describe, metrics
from unconfound.api import given_labels
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.io import slices
from unconfound.streaming.tally import RunningTally, Tally
from unconfound.workflow import large_files

pytestmark = [
    pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning"),
    pytest.mark.usefixtures("small_forests"),
]

N_ROWS = 900


@pytest.fixture(scope="module")
def people():
    """Sorted by sex, with gaps, rows without a cluster, three tiny towns and two kinds of weight."""
    X, table = customers(N_ROWS)
    rng = np.random.default_rng(1)
    table = pd.concat([pd.DataFrame(X).add_prefix("x"), table], axis=1)
    table["label"] = np.where(rng.random(N_ROWS) < 0.1, rng.integers(-1, 3, N_ROWS), table.kind)
    table["town"] = rng.choice(list("abcdef"), N_ROWS, p=[0.4, 0.3, 0.24, 0.02, 0.02, 0.02])
    table["stratum_weight"] = rng.choice([0.0, 1.0, 2.5, 7.0], N_ROWS)
    table["own_weight"] = rng.lognormal(size=N_ROWS)
    table.loc[::17, "region"] = None
    table.loc[::19, "age"] = np.nan
    return table.sort_values("sex", ignore_index=True)


def counted(record):
    """The figures of an audit that count every row, by their paths."""
    figures = {key: record[key] for key in ("rows", "unassigned", "effective_rows", "leakage", "max_gap", "min_ratio")}
    figures["sizes"] = [[profile["rows"], profile["share"]] for profile in record["profiles"]]
    figures["truth"] = {score: whose["clusters"] for score, whose in record["truth"].items()}
    for evidence in filter(None, [*record["confounders"], record["intersections"]]):
        own = [evidence["clusters"]["leakage"], evidence["clusters"]["max_gap"]]
        figures[evidence["name"]] = [own, evidence["shares"], evidence["unassigned"]]
    return dict(leaves(figures))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    else:
        yield path, value


def test_a_tally_counts_as_a_counter_does_and_does_not_grow_with_the_rows(people):
    def of_piece(rows):
        groups = Confounder.read(rows[["sex", "town"]], (len(rows), 1))
        return Tally.of_rows({"cluster": rows.label}, Covariates(groups), {}).merged()

    pieces = [of_piece(people[start : start + 100]) for start in range(0, N_ROWS, 100)]
    running = RunningTally()
    for piece in pieces * 5:
        running.add(piece)
    tally = running.total()
    entries = zip(tally.columns.cluster, *tally.covariates.groups().values(), strict=True)
    naive = Counter(5 * list(zip(people.label, people.sex, people.town, strict=True)))
    assert dict(zip(entries, tally.repeats, strict=True)) == naive
    assert len(tally.columns) == len(naive)


CASES = {
    "two with gaps": "--sensitive sex --sensitive region",
    "continuous": "--confounder age",
    "pooled": "--sensitive town --sensitive sex --pool-under 40",
    "weighted": "--sensitive town --sensitive age --pool-under 40 --weights stratum_weight",
}


@pytest.mark.parametrize("case", CASES)
def test_the_command_audits_a_file_in_parts_as_it_does_whole(run, people, monkeypatch, case):  # noqa: F811
    flags = CASES[case]
    columns = ["x0", "x1", "label", "kind", *(word for word in flags.split() if word in people)]
    people[columns].to_csv("in.csv", index=False)
    line = f"audit in.csv --labels label --truth kind --no-report {flags}"
    run(f"{line} --out whole")
    monkeypatch.setattr(large_files, "LARGE", 0)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 4_000)
    assert "in parts" in run(f"{line} --out parts").err
    whole, parts = (json.loads(Path(name, "audit.json").read_text()) for name in ("whole", "parts"))
    assert counted(parts) == pytest.approx(counted(whole))
    assert parts["verdict"] == whole["verdict"]


@pytest.mark.parametrize("case", ["continuous", "weighted"])
def test_a_fit_in_parts_is_audited_as_its_labels_are(run, people, monkeypatch, case):  # noqa: F811
    flags = f"{CASES[case]} --truth kind"
    table = people[["x0", "x1", "x2", "kind", *(word for word in CASES[case].split() if word in people)]]
    table.to_parquet("in.parquet", row_group_size=200)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 1_000)
    run(f"cluster in.parquet {flags} -k 3 --method ruv --partitioned --shareable --out parts")
    table.assign(label=pd.read_parquet("parts/labelled_parts").cluster).to_parquet("labelled.parquet")
    run(f"audit labelled.parquet {flags} --labels label --no-report --out whole")
    whole, parts = (json.loads(Path(name, "audit.json").read_text()) for name in ("whole", "parts"))
    assert counted(parts) == pytest.approx(counted(whole))


def test_every_row_counts_though_the_sample_is_small(people, monkeypatch):
    monkeypatch.setattr(given_labels, "_SAMPLE", 100)
    frame = dask.dataframe.from_pandas(people, 4)
    features = ["x0", "x1", "x2"]
    whole = audit(people.label, people[["sex", "town"]], X=people[features], sample_weight=people.own_weight)
    parts = audit(frame.label, frame[["sex", "town"]], X=frame[features], sample_weight=frame.own_weight)
    assert parts.max_gap == pytest.approx(whole.max_gap)
    assert parts.min_ratio == pytest.approx(whole.min_ratio)
    assert parts.to_dict()["rows"] == N_ROWS
    assert parts.to_dict()["effective_rows"] == pytest.approx(whole.to_dict()["effective_rows"], rel=1e-3)


def test_a_dask_collection_is_described_as_in_memory(people):
    frame = dask.dataframe.from_pandas(people, 4)
    features = ["x0", "x1", "x2"]
    whole = describe(people.label, people[features], confounder=people.sex, sample_weight=people.own_weight)
    parts = describe(frame.label, frame[features], confounder=frame.sex, sample_weight=frame.own_weight)
    pd.testing.assert_frame_equal(parts, whole)


def test_a_model_stands_for_its_labels_on_a_dask_array(people):
    X = people[["x0", "x1", "x2"]].to_numpy()
    lazy = dask.array.from_array(X, 250)
    sex = people.sex.to_numpy()
    model = quick(RUV, pool_under=40).fit(lazy, confounder=people.town)
    pd.testing.assert_frame_equal(describe(model, lazy), describe(model, X))
    whole = audit(model, people.town, X=X).to_dict()
    assert counted(audit(model, people.town, X=lazy).to_dict()) == pytest.approx(counted(whole))
    with pytest.raises(InputError, match="900 rows"):
        audit(model.labels_[:5], sex, X=lazy)


@pytest.mark.parametrize("bound", [{}, {"max_gap": 0.02}])
def test_a_dask_array_is_audited_with_an_embedding_and_refits(people, monkeypatch, bound):
    X = people[["x0", "x1", "x2"]].to_numpy()
    lazy = dask.array.from_array(X, 250)
    model = quick(RUV, **bound).fit(X, confounder=people.sex)
    whole = audit(model, people.sex, X=X)
    monkeypatch.setattr(given_labels, "_SAMPLE", 400)
    parts = audit(model, people.sex, X=lazy, stability=2)
    assert counted(parts.to_dict()) == pytest.approx(counted(whole.to_dict()))
    assert len(parts.row_stability) == N_ROWS
    assert 300 < np.isfinite(parts.row_stability).sum() < 500
    with pytest.raises(InputError, match="not the 900 rows"):
        audit(model, people.sex, X=lazy[::-1])

    telling = np.c_[pd.factorize(people.sex)[0], X[:, 0] / 100]
    figures = [
        audit(people.label, people.sex, X=lazy, embedding=dask.array.from_array(space, 300)).to_dict()
        for space in (telling, np.random.default_rng(0).permutation(telling))
    ]
    found, by_chance = (each["confounders"][0]["embedding"]["linear_probe"] for each in figures)
    assert found == 1
    assert by_chance < 0.2


def test_dask_columns_are_audited_without_features(people):
    frame = dask.dataframe.from_pandas(people, 4)
    whole = audit(people.label, people.sex).to_dict()
    assert counted(audit(frame.label, frame.sex).to_dict()) == pytest.approx(counted(whole))


def test_the_leakage_of_many_rows_takes_no_memory_for_each():
    counts = np.full((4, 3), 5_000_000) + np.eye(4, 3, dtype=int) * 1_000_000
    assert peak_bytes(lambda: metrics.leakage_of_table(counts)) < counts.sum() / 4
