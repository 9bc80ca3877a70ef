import errno
import json
import os
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlsplit

import pytest

from tests.support import planted, quick
from unconfound import Auto, InputError
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.workflow.outputs import RunOptions
from unconfound.workflow.review import reviewing

ANSWER = {"step": "answer", "row": 0, "name": "a"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("review"), planted(90)
    table = data.frame.assign(batch=data.batch)
    table.to_csv(folder / "in.csv", index=False)
    table[::-1].to_csv(folder / "reversed.csv", index=False)
    quick(Auto).fit(data.frame, confounder=table["batch"]).save(folder / "model.safetensors")
    return folder


@pytest.fixture
def started(folder, tmp_path):
    """Starts the server on a thread, and gives a function that makes a request of it."""

    @contextmanager
    def started(file="in.csv", port=0):
        inputs = folder / "model.safetensors", folder / file, ReadOptions(), Columns()
        with reviewing(*inputs, tmp_path / "answers.jsonl", tmp_path / "out", RunOptions(), port) as server:
            address = urlsplit(server.address)
            assert address.hostname == server._listener.getsockname()[0] == "127.0.0.1"

            def ask(path, body=None, query=address.query, **headers):
                with closing(HTTPConnection(address.netloc)) as connection:
                    text = body if body is None or isinstance(body, bytes) else json.dumps(body)
                    connection.request("GET" if body is None else "POST", f"/{path}?{query}", text, headers)
                    response = connection.getresponse()
                    return response.status, json.load(response)

            thread = Thread(target=server.run)
            thread.start()
            try:
                yield ask
            finally:
                server._uvicorn.should_exit = True
                thread.join()

    return started


def test_only_its_own_page_is_answered(started, tmp_path):
    step = {"step": ANSWER, "seen": 0}
    others = [{"query": ""}, {"query": "token=%C3%BC"}, {"Host": "other.test"}, {"Origin": "http://other.test"}]
    requests = [("", None), ("state", None), ("row/0", None), ("cluster/0", None), ("step", step), ("finish", {})]
    with started() as ask:
        assert {ask(*request, **other)[0] for request in requests for other in [*others, {"Origin": "null"}]} == {403}
        assert not (tmp_path / "answers.jsonl").exists()
        assert ask("step", step)[1]["answers"] == 1


def test_a_bad_step_is_explained_and_changes_nothing(started, tmp_path):
    steps = {
        "90": ANSWER | {"row": 90},
        "row": ANSWER | {"row": -1},
        "name": ANSWER | {"name": " "},
        "No class is called 'x'": {"step": "merge", "cluster": "x", "other": "y"},
        "undo": {"step": "undo"},
        "other": {"step": "other"},
    }
    with started() as ask:
        before = ask("state")
        bad = [(words, ask("step", {"step": step, "seen": 0})) for words, step in steps.items()]
        bad += [("JSON", ask("step", b"\xff")), ("Another tab", ask("step", {"step": ANSWER, "seen": 1}))]
        for words, (status, reply) in [*bad, ("no row 90", ask("row/90")), ("no cluster 77", ask("cluster/77"))]:
            assert status == 400
            assert re.search(words, reply["error"])
        assert ask("state") == before
    assert not (tmp_path / "answers.jsonl").exists()


@pytest.mark.parametrize("step", [ANSWER | {"row": 1}, {"step": "undo"}])
def test_a_step_that_cannot_be_written_is_not_taken(started, monkeypatch, step):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    with started() as ask:
        before = ask("step", {"step": ANSWER, "seen": 0})
        monkeypatch.setattr(os, "fsync", full)
        assert "No space left" in ask("step", {"step": step, "seen": 1})[1]["error"]
        assert ask("state") == before
        monkeypatch.undo()
    with started() as ask:
        assert ask("state") == before


@pytest.mark.parametrize(("arguments", "words"), [(["reversed.csv"], "not the 90 rows"), (["in.csv", 70_000], "Port")])
def test_a_bad_start_is_refused(started, arguments, words):
    with pytest.raises(InputError, match=words), started(*arguments):
        pass
