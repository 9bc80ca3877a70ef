from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from unconfound import InputError
from unconfound.io.atomic import require_writable, staged


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def write(folder, text, overwrite=True):
    with staged(folder, overwrite=overwrite) as scratch:
        for name in "ab":
            (scratch / name).write_text(text)


def test_a_result_replaces_only_its_own_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "old")
    write(tmp_path, "new")
    assert contents(tmp_path) == {"a": "new", "b": "new", "notes": "mine"}


def test_a_result_that_appeared_meanwhile_is_kept(tmp_path):
    write(tmp_path, "first")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, "second", overwrite=False)
    assert contents(tmp_path) == {"a": "first", "b": "first"}


@pytest.mark.parametrize(("earlier", "moves"), [(True, 0), (True, 1), (True, 2), (True, 3), (False, 0), (False, 1)])
def test_an_interruption_between_any_two_moves_restores_what_was_there(tmp_path, monkeypatch, earlier, moves):
    if earlier:
        write(tmp_path, "old")
    before, real, calls = contents(tmp_path), Path.replace, iter(range(99))

    def interrupted(source, target):
        if next(calls) == moves:
            raise KeyboardInterrupt
        return real(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    assert contents(tmp_path) == before


def test_at_every_move_an_overwritten_result_is_whole_or_absent(tmp_path, monkeypatch):
    folder, seen = tmp_path / "out", []
    write(folder, "old")
    identity = folder.stat().st_ino

    def watched(move):
        def moved(source, target):
            result = move(source, target)
            seen.append({path.name: path.read_text() for path in folder.glob("[!.]*")} if folder.exists() else None)
            return result

        return moved

    for name in ("replace", "rename"):
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    with staged(folder, overwrite=True, outdated="abc") as scratch:
        for name in "ac":
            (scratch / name).write_text("new")
    assert seen == [{"a": "old", "b": "old"}] + [None] * 5 + [{"a": "new", "c": "new"}]  # the first is the journal's
    assert (folder.stat().st_ino, len(contents(tmp_path))) == (identity, 3)


def test_results_that_arrive_together_are_never_mixed(tmp_path):
    def write_all(text):
        with staged(tmp_path / "out", overwrite=True, outdated="abcdef") as scratch:
            for name in "abcdef":
                (scratch / name).write_text(text)
            barrier.wait()

    barrier = Barrier(4, timeout=30)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(write_all, "1234"))
            assert len(set(contents(tmp_path / "out").values())) == 1


def test_a_link_that_leads_nowhere_is_refused_first(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match="no folder"):
        require_writable(tmp_path / "out", ["a"], overwrite=False)
