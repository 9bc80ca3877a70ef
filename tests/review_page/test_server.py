import base64
import errno
import io
import json
import os
import re
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from tests.support import planted, quick
from unconfound import Auto, InputError, cli, storage
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.workflow.outputs import RunOptions
from unconfound.workflow.review import reviewing

ANSWER = {"step": "answer", "row": 0, "name": "a"}


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left")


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
    def started(file="in.csv", port=0, out=tmp_path / "out", model=folder / "model.safetensors"):
        inputs = model, folder / file, ReadOptions(), Columns()
        options = RunOptions(overwrite=True, report=False)
        with reviewing(*inputs, tmp_path / "answers.jsonl", out, options, port) as server:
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
    with started() as ask:
        before = ask("step", {"step": ANSWER, "seen": 0})
        monkeypatch.setattr(os, "fsync", no_space)
        assert "No space left" in ask("step", {"step": step, "seen": 1})[1]["error"]
        assert ask("state") == before
        monkeypatch.undo()
    with started() as ask:
        assert ask("state") == before


def take(ask, step, **details):
    status, state = ask("step", {"step": {"step": step, **details}, "seen": ask("state")[1]["steps"]})
    assert status == 200, state
    return state


def names(state):
    return [cluster["name"] for cluster in state["clusters"]]


def test_a_later_run_goes_on_from_every_kind_of_step(started):
    with started() as ask:
        first, second, third = names(ask("state")[1])
        take(ask, "name", cluster=first, name="a")
        take(ask, "merge", cluster=second, other=third)
        take(ask, "split", cluster="a")
        take(ask, "skip", row=5)
        take(ask, "answer", row=6, name="b", check=True)
        take(ask, "answer", row=7, name="c")
        last = take(ask, "undo")
    assert (names(last), last["given"]) == (["a", second, "a (part 2)"], ["a", "b"])
    with started() as ask:
        assert ask("state")[1] == last


def test_naming_the_first_result_between_runs_never_turns_an_edit_on_another_class(started, folder, tmp_path):
    fitted = storage.read(folder / "model.safetensors")
    with started() as ask:
        take(ask, "name", cluster=fitted.names[0], name="a")
    for cluster in (0, 1):
        storage.write(fitted.with_names({cluster: "b"}), tmp_path / f"{cluster}.safetensors")
    with started(model=tmp_path / "1.safetensors") as ask:
        assert ask("state")[1]["given"] == ["b", "a"]
    with pytest.raises(InputError, match=r"Line 2 .* No class is called"), started(model=tmp_path / "0.safetensors"):
        pass


def test_an_answer_that_the_others_speak_against_is_pointed_out_until_it_is_given_again(started):
    truth = planted(90).truth
    with started() as ask:
        for row in range(1, 31):
            take(ask, "answer", row=row, name=f"kind {truth[row]}")
        careless = {"row": 0, "name": f"kind {(truth[0] + 1) % 3}"}
        (doubt,) = take(ask, "answer", **careless)["doubts"]
        assert (doubt["row"], doubt["likelier"]) == (0, f"kind {truth[0]}")
        assert not take(ask, "answer", **careless)["doubts"]


def test_a_question_shows_its_picture_in_more_detail_than_a_thumbnail(started, tmp_path):
    rng = np.random.default_rng(0)
    stripes = np.tile(np.arange(256) // 2 % 2 * 100, (256, 1))  # which a thumbnail blurs away
    (images := tmp_path / "images").mkdir()
    for row in range(20):
        Image.fromarray((stripes + rng.integers(30) + row % 2 * 120).astype(np.uint8)).save(images / f"{row}.png")
    flags = "--image-encoder pixels --clusters 2 --effort quick --no-report --out"
    assert cli.run(["cluster", str(images), *flags.split(), str(tmp_path / "result")]) == 0
    with started(images, model=tmp_path / "result") as ask:
        question = ask("row/0")[1]
    own, near = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(each["pictures"][0].partition(",")[2]))))
        for each in (question, question["around"])
    )
    assert near.std() < 10 < 40 < own.std()


@pytest.mark.parametrize(("width", "shown"), [(5, 5), (60, 12)])
def test_a_question_shows_a_matrix_rows_own_values(started, tmp_path, width, shown):
    X = np.random.default_rng(0).poisson(20, size=(60, width))
    X[0, 3] = X[0].sum() - X[0, 3]
    np.save(tmp_path / "in.npy", X)
    flags = "--matrix microbiome --clusters 2 --method kmeans --no-report --out"
    assert cli.run(["cluster", str(tmp_path / "in.npy"), *flags.split(), str(tmp_path / "result")]) == 0
    with started(tmp_path / "in.npy", model=tmp_path / "result") as ask:
        cells = dict(ask("row/0")[1]["cells"])
    assert len(cells) == shown
    assert max(map(float, cells.values())) == pytest.approx(0.5)


def test_a_finish_that_fails_can_be_tried_again(started, tmp_path, monkeypatch, small_forests):
    with started() as ask:
        first, *others = names(take(ask, "answer", row=0, name="a"))
        with monkeypatch.context() as patch:
            patch.setattr(storage, "write", no_space)
            assert "No space left" in ask("finish", {})[1]["error"]
        assert not (tmp_path / "out" / "labels.csv").exists()
        assert ask("finish", {})[0] == 200
    assert storage.read(tmp_path / "out").names == [first, *others]


def test_the_first_result_is_never_the_place_for_the_new_one(started, folder):
    with pytest.raises(InputError, match=r"model\.safetensors"), started(out=folder):
        pass


@pytest.mark.parametrize(("arguments", "words"), [(["reversed.csv"], "not the 90 rows"), (["in.csv", 70_000], "Port")])
def test_a_bad_start_is_refused(started, arguments, words):
    with pytest.raises(InputError, match=words), started(*arguments):
        pass
