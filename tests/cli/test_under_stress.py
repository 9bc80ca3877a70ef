"""Kills, two runs at once, outputs that land on inputs, and text that could command a terminal."""

import json
import os
import shutil
import stat
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from tests.support import planted
from unconfound import Auto, cli, load
from unconfound.io import stores
from unconfound.io.publisher import Publisher
from unconfound.io.scratch import Scratch

FIT = "--id id --confounder batch --method ruv --no-report"
STORED = Path(__file__).parents[1] / "stored"


def write_name(path, cluster, name):
    pd.DataFrame({"cluster": [cluster], "name": [name]}).to_csv(path, index=False)


def files(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("fitted"), planted(120)
    data.frame.assign(id=[f"r{row}" for row in range(120)], batch=data.batch).to_csv(folder / "rows.csv", index=False)
    write_name(folder / "alpha.csv", 0, "Alpha")
    write_name(folder / "beta.csv", 1, "Beta")
    assert cli.run(["cluster", str(folder / "rows.csv"), *FIT.split(), "-k", "4", "--out", str(folder / "result")]) == 0
    return folder


@pytest.fixture(autouse=True)
def here(fitted, tmp_path):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def before_publishing(monkeypatch):
    """Has another run start and end while the next one's files are staged."""

    def arrange(action):
        def publish(*arguments):
            monkeypatch.setattr(Publisher, "_publish", real)
            action()
            real(*arguments)

        real = Publisher._publish
        monkeypatch.setattr(Publisher, "_publish", publish)

    return arrange


@pytest.mark.parametrize(
    "line",
    [
        "predict result months --out months/labels.csv",
        f"cluster months {FIT} -k 4 --out months",
        "predict result file://HERE/rows.csv --out rows.csv",
        "predict result rows.csv --out file://HERE/rows.csv",
        "predict result rows.csv --out result/labels.csv",
        "export result rows.csv --sql result/model.safetensors",
        "export file://HERE/result rows.csv --text result/model.safetensors",
        "cut result/model.safetensors -k 2 --out result",
        f"cluster result/embedding.parquet {FIT} -k 2 --out result",
    ],
)
def test_overwrite_never_replaces_what_is_read(run, line):
    stores.write(Path("months/labels.csv"), Path("rows.csv").read_bytes())
    before = files()
    assert "would be lost" in run(f"{line.replace('HERE', Path.cwd().as_posix())} --overwrite", 2).err
    assert files() == before


@pytest.mark.parametrize("folder", ["project", "result"])
def test_overwrite_keeps_a_users_file_that_has_a_results_name(run, folder):
    for name in ("annotated.h5ad", "report.html"):
        stores.write(Path(folder, name), b"my own work")
    shutil.copytree("result", "source", ignore=shutil.ignore_patterns("*.h5ad", "*.html"))
    run(f"cut source -k 2 --no-report --out {folder} --overwrite")
    run(f"name {folder} alpha.csv")
    assert "no result there lists" in run(f"cluster rows.csv -k 2 --out {folder} --overwrite", 2).err
    assert {Path(folder, name).read_bytes() for name in ("annotated.h5ad", "report.html")} == {b"my own work"}


@pytest.mark.parametrize(
    ("line", "mine"),
    [("cut result -k 2", "model.safetensors"), ("cut result -k 2", "audit.json"), ("demo", "cells.csv")],
)
def test_another_programs_file_is_not_taken_for_a_result(run, line, mine):
    stores.write(Path("project", mine), b"my own work")
    run(f"{line} --out project --overwrite", 2)
    assert files("project") == {str(Path("project", mine)): b"my own work"}


@pytest.mark.parametrize("stored", ["1-result", "2-result"])
@pytest.mark.parametrize("is_named_first", [False, True])
def test_a_result_of_an_earlier_release_can_be_named_and_replaced(run, stored, is_named_first):
    shutil.copytree(STORED / stored, "old")
    Path("old/annotated.h5ad").write_bytes(b"my own work")
    if is_named_first:
        run("name old alpha.csv")
        assert load("old").names_[0] == "Alpha"
    run("cut result -k 2 --out old --overwrite")
    run("cut result -k 2 --out new")
    assert stores.names_in(Path("old")) == ["annotated.h5ad", *stores.names_in(Path("new"))]


def test_an_audit_in_a_result_folder_leaves_the_result_its_files(run):
    labels = "--metadata result/labels.csv --labels cluster --id id --confounder batch"
    run(f"audit rows.csv {labels} --no-report --out result --overwrite")
    assert json.loads(Path("result/unconfound_files.json").read_text())["files"] == stores.names_in(Path("result"))[:-1]


@pytest.mark.parametrize("next_step", ["name", "load"])
@pytest.mark.parametrize("n_moves", [2, 4])  # the first writes the staged model
def test_a_killed_name_is_undone_by_the_next_use(run, monkeypatch, n_moves, next_step):
    def move_until_killed(*arguments):
        if next(moves) == n_moves:
            raise KeyboardInterrupt
        move(*arguments)

    before, move, moves = files("result"), stores.move, iter(range(9))
    with monkeypatch.context() as patch:
        patch.setattr(stores, "move", move_until_killed)
        patch.setattr(Scratch, "_undo", lambda self: None)
        patch.setattr(Scratch, "clear", lambda self: None)
        run("name result alpha.csv", 130)
    assert not Path("result/model.safetensors").exists()
    if next_step == "name":
        run("name result alpha.csv")
        assert load("result").names_[0] == "Alpha"
    else:
        load("result")
        assert files("result") == before


def test_two_runs_of_name_lose_no_name_silently(run, before_publishing):
    before_publishing(lambda: run("name result beta.csv"))
    assert "Run this again" in run("name result alpha.csv", 2).err
    run("name result alpha.csv")
    assert list(load("result").names_[:2]) == ["Alpha", "Beta"]


def test_name_does_not_mix_an_old_model_into_a_new_result(run, before_publishing):
    before_publishing(lambda: run(f"cluster rows.csv {FIT} -k 3 --out result --overwrite"))
    run("name result alpha.csv", 2)
    assert load("result").n_clusters_ == len(json.loads(Path("result/audit.json").read_text())["profiles"]) == 3


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_two_runs_to_one_address_are_never_mixed(run, before_publishing, scheme):
    address = f"{scheme}://{Path.cwd().as_posix()}/store"
    before_publishing(lambda: run(f"cut result -k 3 --out {address}"))
    run(f"cut result -k 2 --out {address}", 2)
    assert load(address).n_clusters_ == pd.read_csv(f"{address}/labels.csv")["cluster"].nunique() == 3


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_name_keeps_private_files_private(run):
    for file in Path("result").iterdir():
        file.chmod(0o600)
    run("name result alpha.csv")
    assert {stat.S_IMODE(file.stat().st_mode) for file in Path("result").iterdir()} == {0o600}


@pytest.mark.parametrize("given", ["result/cluster_names.csv", "alpha.csv"])
def test_name_keeps_the_columns_that_a_user_added(run, given):
    names = pd.read_csv("result/cluster_names.csv", dtype=str)
    names = names.assign(Notes=[f"0{row}.10" for row in names.index])
    names[::-1].to_csv("result/cluster_names.csv", index=False)
    run(f"name result {given}")
    assert pd.read_csv("result/cluster_names.csv", dtype=str)["Notes"].equals(names["Notes"])


@pytest.mark.parametrize("control", ["\x1b[2J", "\x9b2J", "\x07"])
def test_control_characters_in_the_data_do_not_reach_the_terminal(run, control):
    rows = pd.read_csv("rows.csv")
    rows.rename(columns={rows.columns[0]: f"odd{control}"}).to_csv("odd.csv", index=False)
    write_name("names.csv", 0, f"odd{control}")
    told = run(f"cluster odd.csv {FIT} --dry-run").out, run("name result names.csv").out
    for text in (*told, run(f"predict result odd{control}.csv --out new.csv", 2).err):
        assert control not in text
        assert f"odd\\x{ord(control[0]):02x}" in text


def test_fits_in_threads_leave_the_warning_filters_alone():
    data = planted(120)
    inside = [threading.Event(), threading.Event()]
    first_is_done = threading.Event()

    def fit(number):
        def progress(*_):  # so that the first fit to start is the first to end
            inside[number].set()
            assert (first_is_done if number else inside[1]).wait(60)

        assert not number or inside[0].wait(60)
        Auto(3, effort="quick", random_state=0, progress=progress).fit(data.frame, confounder=data.batch)
        first_is_done.set()

    Auto(3, effort="quick", random_state=0).fit(data.frame, confounder=data.batch)  # for its imports
    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fit, range(2)))
    assert all(each.is_set() for each in inside)
    assert warnings.filters == before
