import os

import pytest

from unconfound import InputError
from unconfound.review_page.journal import Journal, Subject, held
from unconfound.review_page.steps import Answer, Merge, Skip, Undo

SUBJECT = Subject("a result", "an input")
STEPS = [Answer(3, 'two\nlines, "ü"'), Merge("a", "b"), Undo(), Answer(4, "T cell", check=True)]


@pytest.fixture
def path(tmp_path):
    journal = Journal(tmp_path / "answers.jsonl", SUBJECT)
    for step in STEPS:
        journal.add(step)
    return journal.path


def test_a_file_cut_at_any_byte_keeps_every_whole_step_and_goes_on(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        Journal(path, SUBJECT).add(Skip(9))
        assert Journal(path, SUBJECT).steps == [*STEPS[: max(whole[:length].count(b"\n") - 1, 0)], Skip(9)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("a result", "other"), "about another result"),
        (lambda text: text.replace("an input", "other"), "about another input"),
        (lambda text: text.replace("merge", "m"), "Line 3 .* is damaged"),
        (lambda _: "my own notes", "is not the answers of a review"),
    ],
)
def test_another_file_is_refused_and_left_alone(path, change, message):
    path.write_text(text := change(path.read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=message):
        Journal(path, SUBJECT)
    assert path.read_text("utf-8") == text


def test_only_one_review_holds_a_journal(path):
    with held(path), pytest.raises(InputError, match="Another review"), held(path):
        pass
    with held(path):
        assert Journal(path, SUBJECT).steps == STEPS
