"""What a killed run leaves. A copy of the files at some instant is what a kill then would leave, with no lock held."""

import shutil
from pathlib import Path

import pytest

from tests.io.test_atomic import contents
from unconfound.io.atomic import require_writable, staged


def write(folder, text, names):
    with staged(folder, overwrite=True, outdated="abc") as scratch:
        for name in names:
            (scratch / name).write_text(text)


@pytest.mark.parametrize("others", [{}, {"notes": "mine"}])
def test_after_a_kill_at_any_move_the_next_run_finds_one_whole_result(tmp_path, monkeypatch, others):
    home = tmp_path / "home"
    write(home / "out", "old", "ab")
    for name, text in others.items():
        (home / "out" / name).write_text(text)
    copies = []

    def copying(step):
        def copied(*arguments, **options):
            copies.append(shutil.copytree(home, tmp_path / str(len(copies))))
            return step(*arguments, **options)

        return copied

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        write(home / "out", "new", "ac")
    found = []
    for copy in copies:
        require_writable(copy / "out", ["a"], overwrite=True)
        assert [entry.name for entry in copy.iterdir()] == ["out"]
        found.append(contents(copy / "out"))
    old, new = {"a": "old", "b": "old", **others}, {"a": "new", "c": "new", **others}
    assert all(each in (old, new) for each in found)
    assert (found[0], found[-1]) == (old, new)


def test_only_the_scratch_folders_of_dead_runs_go(tmp_path):
    (tmp_path / ".unconfound-dead/new").mkdir(parents=True)
    (tmp_path / ".unconfound-dead/new/a").write_text("half")
    (tmp_path / ".unconfound-notes/mine").mkdir(parents=True)
    with staged(tmp_path, overwrite=True) as living:
        (living / "b").write_text("slow")
        write(tmp_path, "quick", "a")
    assert contents(tmp_path) == {
        "a": "quick",
        "b": "slow",
        ".unconfound-notes": False,
        ".unconfound-notes/mine": False,
    }
