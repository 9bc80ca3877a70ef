"""Inputs, models and results at addresses, against an S3 server on loopback that can be made to fail."""

import logging
import os
import re
import secrets
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from tests.support import planted
from unconfound import InputError, load
from unconfound.io import partitions, slices

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:distributed")

FLAGS = "--id name --confounder batch --method ruv --no-report"
# Unlike an internal error, it is not tried again after a pause.
REFUSAL = b"<Error><Code>AccessDenied</Code><Message>The token has expired</Message></Error>"


class Server:
    """moto, behind a gate: it refuses each request, as in "PUT /bucket/key", for which `refuses` holds."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self.store = create_backend_app("s3")
        self.lock = threading.Lock()
        self.refuses = lambda request: False

    def __call__(self, environ, start_response):
        with self.lock:
            if not self.refuses(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"):
                return self.store(environ, start_response)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response("403 Forbidden", [("Content-Type", "application/xml")])
        return [REFUSAL]

    def refuse_once(self, pattern):
        self._refuse_at(pattern, stays_down=False)

    def go_down_at(self, pattern):
        self._refuse_at(pattern, stays_down=True)

    def _refuse_at(self, pattern, *, stays_down):
        def refuses(request):
            if re.search(pattern, request):
                self.refuses = lambda request: stays_down
                return True
            return False

        self.refuses = refuses

    def recover(self):
        self.refuses = lambda request: False


@pytest.fixture(scope="module")
def server():
    """The environment names it before s3fs is touched, so no other host is ever asked, even for credentials."""
    from werkzeug.serving import make_server

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", "fake")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "fake")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        gate = Server()
        listener = make_server("127.0.0.1", 0, gate, threaded=True)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listener.server_port}")
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        from s3fs import S3FileSystem

        S3FileSystem.clear_instance_cache()
        yield gate
        S3FileSystem.clear_instance_cache()
        listener.shutdown()
        listener.server_close()


@pytest.fixture
def bucket(server, tmp_path, monkeypatch):
    """A new one, with in.parquet and in.csv, which are also in the working folder."""
    from upath import UPath

    server.recover()
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 1_000)
    data = planted(300)
    table = data.frame.assign(batch=data.batch, name=[f"r{row:03}" for row in range(300)])
    table.to_parquet(tmp_path / "in.parquet", row_group_size=100)
    table.to_csv(tmp_path / "in.csv", index=False)
    root = UPath(f"s3://bucket-{secrets.token_hex(4)}")
    root.fs.mkdir(root.path)
    for name in ("in.parquet", "in.csv"):
        (root / name).write_bytes((tmp_path / name).read_bytes())
    return str(root).rstrip("/")


def contents(address):
    from upath import UPath

    folder = UPath(address)
    folder.fs.invalidate_cache()
    return {path.removeprefix(f"{folder.path}/"): folder.fs.cat_file(path) for path in folder.fs.find(folder.path)}


def visible(files):
    return {name: content for name, content in files.items() if not name.startswith(".")}


def test_every_command_gives_at_an_address_what_it_gives_on_disk(run, bucket):
    run(f"cluster in.parquet {FLAGS} -k 3 --out local")
    outcome = run(f"cluster {bucket}/in.parquet {FLAGS} -k 3 --out {bucket}/out")
    assert f"in {bucket}/out" in outcome.out
    sent = contents(f"{bucket}/out")
    assert sent.keys() == {path.name for path in Path("local").iterdir()}
    assert sent["labels.csv"] == Path("local/labels.csv").read_bytes()
    assert "--overwrite" in run(f"cluster in.csv {FLAGS} -k 3 --out {bucket}/out", 2).err

    run("predict local in.csv --out new.csv")
    run(f"predict {bucket}/out {bucket}/in.csv --out {bucket}/new/new.csv")
    assert contents(f"{bucket}/new") == {"new.csv": Path("new.csv").read_bytes()}

    run(f"cut {bucket}/out -k 2 --out {bucket}/cut --partitioned")
    np.testing.assert_array_equal(load(f"{bucket}/cut").labels_, load("local").cut(2).labels_)

    metadata = f"--metadata {bucket}/out/labels.csv --labels cluster --id name --confounder batch"
    run(f"audit {bucket}/in.csv {metadata} --no-report --out {bucket}/audited")
    assert "audit.json" in contents(f"{bucket}/audited")

    load("local").save(f"{bucket}/saved.safetensors")
    np.testing.assert_array_equal(load(f"{bucket}/saved.safetensors").labels_, load("local").labels_)
    assert not any(Path(os.environ["UNCONFOUND_CACHE"], "sending").glob("*/*"))


def test_a_folder_of_parquet_is_read_where_it_lies(run, bucket):
    table = pd.read_parquet("in.parquet")
    for batch, rows in table.groupby("batch"):
        rows.drop(columns="batch").to_parquet(f"{bucket}/rows/batch={batch}/part.parquet", index=False)
    run(f"cluster {bucket}/rows {FLAGS} -k 3 --out out --partitioned")
    assert pd.read_parquet("out/labelled_parts").name.tolist() == table.sort_values(["batch", "name"]).name.tolist()


def test_what_cannot_work_is_refused_before_any_work(run, bucket):
    line = f"{FLAGS} -k 3 --out"
    assert f"nothing at {bucket}/none.csv" in run(f"cluster {bucket}/none.csv {line} out", 2).err
    assert "Check the address" in run(f"cluster in.csv {line} {bucket}-absent/out", 1).err
    assert "would be lost" in run(f"predict model {bucket}/in.csv --out {bucket}/in.csv --overwrite", 2).err
    assert "needs a local folder" in run(f"name {bucket}/out names.csv", 2).err
    assert "cannot be opened here" in run(f"cluster nosuch://rows.csv {line} out", 2).err
    run(f"cluster in.csv {line} {bucket}/out")
    assert "would be lost" in run(f"cut {bucket}/out -k 2 --out {bucket}/out --overwrite", 2).err
    other_name = bucket.replace("s3:", "s3a:")
    assert "would be lost" in run(f"predict {bucket}/out {bucket}/in.csv --out {other_name}/in.csv --overwrite", 2).err
    with pytest.raises(InputError, match=f"{bucket}/in.csv is a data file"):
        load(f"{bucket}/in.csv")


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_other_file_systems_serve_too_and_a_name_is_no_pattern(run, table, tmp_path, scheme):
    root = f"{scheme}://{tmp_path.as_posix()}"
    line = f"cluster in.csv {FLAGS} --drop kind -k 3"
    run(f"{line} --out {root}/out1 --partitioned")
    neighbour = contents(f"{root}/out1")
    run(f"{line} --out {root}/out[1] --partitioned")
    run(f"{line} --out {root}/out[1] --overwrite")
    assert contents(f"{root}/out1") == neighbour
    assert not any("/" in name for name in contents(f"{root}/out[1]"))
    np.testing.assert_array_equal(load(f"{root}/out[1]").labels_, load(f"{root}/out1").labels_)


STEPS = {
    "reading the input": r"GET .*/in\.parquet",
    "writing a part": r"PUT .*/\.unconfound-\w+/new/labelled_parts/part-0000001",
    "sending the model": r"PUT .*/\.unconfound-\w+/new/model",
    "copying the earlier result": r"PUT .*/old/labels\.csv",
    "removing the earlier result": r"DELETE .*/out/labels\.csv",
    "moving a part in": r"PUT .*/out/labelled_parts/part-0000001",
    "moving the model in": r"PUT .*/out/model",
}


def test_a_store_that_fails_at_any_step_leaves_the_earlier_result(run, bucket, server):
    run(f"cluster in.parquet {FLAGS} -k 2 --out {bucket}/out")
    before = contents(f"{bucket}/out")
    for step, pattern in STEPS.items():
        server.refuse_once(pattern)
        told = run(f"cluster {bucket}/in.parquet {FLAGS} -k 3 --out {bucket}/out --partitioned --overwrite", 1).err
        assert re.search(r"Error: Could not \w+ s3://.*token has expired.*credentials", told), step
        assert contents(f"{bucket}/out") == before, step


def test_a_store_that_stays_down_leaves_no_half_result_and_loses_nothing(run, bucket, server):
    line = f"cluster in.parquet {FLAGS} --out {bucket}/out"
    run(f"{line} -k 2")
    before = contents(f"{bucket}/out")
    server.go_down_at(r"PUT .*/out/labels\.csv")
    told = run(f"{line} -k 3 --overwrite", 1).err
    server.recover()
    assert not {"model.safetensors", "audit.json"} & contents(f"{bucket}/out").keys()
    assert contents(re.search(r"that had left it are in (\S+)\.", told)[1]) == before
    assert load(re.search(r"is kept in (\S+)\.", told)[1]).n_clusters_ == 3
    assert "already holds" in run(f"{line} -k 3", 2).err
    assert contents(f"{bucket}/out") == before


def test_of_several_files_all_appear_or_none(run, bucket, server):
    run(f"cluster in.parquet {FLAGS} -k 3 --out model")
    line = f"predict model in.parquet --out {bucket}/new/labels --embedding {bucket}/new/codes --partitioned"
    server.refuse_once(r"PUT .*/new/codes/part-0000002")
    run(line, 1)
    assert not contents(f"{bucket}/new")
    run(line)
    assert len(pd.read_parquet(f"{bucket}/new/codes")) == 300


def die_while_writing(marker, times):
    """On a worker: its process is killed halfway through the second part, until that has happened so many times."""
    write_part = partitions.write_part

    def dying(folder, place, ids, table):
        if place[0] == 1 and marker.stat().st_size < times:
            with marker.open("a") as file:
                file.write("x")
            write_part(folder, place, ids[:7], table[:7])
            os.kill(os.getpid(), signal.SIGKILL)
        write_part(folder, place, ids, table)

    partitions.write_part = dying


def test_workers_write_their_own_parts_even_if_one_is_killed(run, bucket, tmp_path, monkeypatch):
    line = f"cluster {bucket}/in.parquet {FLAGS} -k 3 --partitioned"
    run(f"{line} --out alone")
    expected = pd.read_parquet("alone/labelled_parts")
    monkeypatch.setattr(partitions, "write_part", None)  # the command itself must write none
    marker = tmp_path / "deaths"
    marker.touch()
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        shared = f"--scheduler {cluster.scheduler_address}"
        with Client(cluster, set_as_default=False) as client:
            client.run(die_while_writing, marker, 1)
        run(f"{line} {shared} --out {bucket}/out")
        assert marker.read_text() == "x"
        assert contents(f"{bucket}/out") == visible(contents(f"{bucket}/out"))
        pd.testing.assert_frame_equal(pd.read_parquet(f"{bucket}/out/labelled_parts"), expected)

        run(f"{line} {shared} --out on-disk")
        pd.testing.assert_frame_equal(pd.read_parquet("on-disk/labelled_parts"), expected)
        run(f"audit on-disk/labelled_parts --labels cluster --id name --confounder k2 --no-report --out a {shared}")

        cluster.scheduler.allowed_failures = 0
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
            client.run(die_while_writing, marker, 2)
        assert "use fewer workers" in run(f"{line} {shared} --out absent", 1).err
    assert not Path("absent").exists()
