"""The one protocol, on a disk and in a store. A kill is an exit that lets nothing be tidied."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest
from upath import UPath

from unconfound import InputError
from unconfound.io import atomic, scratch, stores
from unconfound.io.publisher import Publisher
from unconfound.io.results import FILE_LIST, MODEL

NAMES = ["a", "b", "c", MODEL]
OLD = {"a": "old", "b": "old", MODEL: "old"}
NEW = {"a": "new", "c": "new", MODEL: "new"}
MINE = {"notes": "mine"}


@pytest.fixture(params=["disk", "store"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "out" if request.param == "disk" else UPath(f"memory://{tmp_path.as_posix()}/out")


def contents(folder, hidden=True):
    """A folder within shows as False."""
    names = [name for name in stores.names_in(folder) if name != FILE_LIST and (hidden or name[0] != ".")]
    return {name: (folder / name).is_file() and (folder / name).read_text() for name in names}


def write(folder, files, overwrite=True, meanwhile=lambda: None):
    with Publisher({folder: list(files)}, outdated=NAMES, overwrite=overwrite).staged() as stage:
        for name, text in files.items():
            (stage.folder / name).write_text(text)
        meanwhile()


def at_step(patch, number, action):
    """Act just before that step: a journal or marker written, or one name moved or removed."""
    steps = count()

    def step(function, *arguments):
        if next(steps) == number:
            action()
        function(*arguments)

    move, remove, write = stores.move, stores.remove, stores.write
    patch.setattr(stores, "move", lambda source, target, names: [step(move, source, target, [each]) for each in names])
    patch.setattr(stores, "remove", lambda folder, names: [step(remove, folder, [each]) for each in names])
    patch.setattr(stores, "write", lambda file, content: step(write, file, content))


def test_a_result_replaces_only_the_files_that_the_earlier_one_lists(folder):
    write(folder, {"a": "old", MODEL: "old"})
    (folder / "b").write_text("mine")
    write(folder, NEW)
    assert contents(folder) == NEW | {"b": "mine"}
    with pytest.raises(InputError, match="'b', which no result there lists"):
        write(folder, OLD)
    assert contents(folder) == NEW | {"b": "mine"}


def test_a_result_that_appeared_meanwhile_is_kept(folder):
    with pytest.raises(InputError, match="pass --overwrite"):
        write(folder, NEW, overwrite=False, meanwhile=lambda: write(folder, OLD))
    assert contents(folder) == OLD


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_stop_at_any_step_leaves_one_whole_result(folder, monkeypatch, is_killed):
    def stop():
        if is_killed:
            patch.setattr(scratch.Scratch, "_undo", lambda self: None)
            patch.setattr(scratch.Scratch, "clear", lambda self: None)
        stops.append(contents(folder, hidden=False))
        raise KeyboardInterrupt

    stops, found = [], []
    write(folder, OLD)
    (folder / "notes").write_text("mine")
    while len(stops) == len(found):
        write(folder, OLD)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            at_step(patch, len(found), stop)
            write(folder, NEW)
        if is_killed:
            scratch.tidy(folder)
        found.append(contents(folder, hidden=is_killed))
    n_undone = found.count(OLD | MINE)
    assert n_undone > len(OLD) + len(NEW)
    assert found[n_undone:] == [NEW | MINE] * (len(found) - n_undone)
    assert all(len(set(each.values()) - {"mine"}) <= 1 for each in stops)  # never mixed
    assert all(each in (OLD | MINE, NEW | MINE) for each in stops if MODEL in each)  # whole, if it has its model


def test_a_run_on_another_machine_is_refused_while_files_move(tmp_path, monkeypatch):
    folder = UPath(f"memory://{tmp_path.as_posix()}/out")

    def elsewhere():
        with monkeypatch.context() as patch:
            patch.setenv("UNCONFOUND_CACHE", str(tmp_path / "another machine"))
            with pytest.raises(InputError, match="Another run is replacing"):
                write(folder, {"b": "rival", MODEL: "rival"})
        refusals.append(True)

    refusals = []
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path / "cache"))
    write(folder, OLD)
    write(folder, NEW, meanwhile=lambda: at_step(monkeypatch, 2, elsewhere))
    assert (refusals, contents(folder)) == ([True], NEW)


def test_results_that_arrive_together_are_never_mixed(tmp_path):
    barrier = Barrier(4, timeout=30)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            list(pool.map(lambda text: write(tmp_path / "out", dict.fromkeys(NAMES, text), True, barrier.wait), "1234"))
            assert len(set(contents(tmp_path / "out").values())) == 1


def test_of_files_in_two_folders_none_stays_if_one_cannot_appear(folder):
    first, second = folder / "1" / "a", folder / "2" / "a"

    def write_both():
        with Publisher.of_files([first, second], overwrite=False).staged() as stage:
            stage[first].write_text("new")
            stage[second].write_text("new")
            stores.write(second, b"mine")

    with pytest.raises(InputError, match="already holds"):
        write_both()
    assert (contents(first.parent), contents(second.parent)) == ({}, {"a": "mine"})


def test_one_file_is_never_absent(tmp_path, monkeypatch):
    atomic.write(tmp_path / "a", b"old")
    replace, seen = Path.replace, []
    monkeypatch.setattr(Path, "replace", lambda old, new: (replace(old, new), seen.append(contents(tmp_path, False))))
    atomic.write(tmp_path / "a", b"new")
    assert seen == [{"a": "new"}]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_through_a_link_in_its_folder(tmp_path, link):
    (tmp_path / "months").mkdir()
    (tmp_path / "rows.csv").write_text("mine")
    link(tmp_path / "rows.csv", tmp_path / "months/may.csv")
    with pytest.raises(InputError, match="would be lost"):
        Publisher.of_files([tmp_path / "rows.csv"], [tmp_path / "months"], overwrite=True)


def test_the_lists_beside_a_matrix_are_inputs(tmp_path):
    for name in ("matrix.mtx.gz", "barcodes.tsv", "labels.tsv"):
        (tmp_path / name).touch()
    Publisher.of_files([tmp_path / "labels.tsv"], [tmp_path / "matrix.mtx.gz"], overwrite=True)
    with pytest.raises(InputError, match="would be lost"):
        Publisher.of_files([tmp_path / "barcodes.tsv"], [tmp_path / "matrix.mtx.gz"], overwrite=True)


def test_a_link_that_leads_nowhere_is_refused_first(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match="no folder"):
        Publisher.of_files([tmp_path / "out/a"], overwrite=False)


def test_only_the_scratch_folders_of_dead_runs_go(tmp_path):
    stores.write(tmp_path / ".unconfound-dead/new/a", b"half")
    stores.write(tmp_path / ".unconfound-notes/mine", b"")
    write(tmp_path, {"b": "slow"}, meanwhile=lambda: atomic.write(tmp_path / "a", b"quick"))
    assert contents(tmp_path) == {"a": "quick", "b": "slow", ".unconfound-notes": False}
