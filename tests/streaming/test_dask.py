"""A real scheduler and worker processes, on loopback."""

import os
import signal
import socket
from functools import partial

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from tests.cli.conftest import run  # noqa: F401
from tests.methods.test_bounds import gap
from tests.support import customers, planted, quick
from unconfound import RUV, InputError, metrics
from unconfound.io import slices
from unconfound.workflow import large_files

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:distributed")


@pytest.fixture
def people(tmp_path, monkeypatch):
    monkeypatch.setattr(large_files, "LARGE", 0)
    monkeypatch.setattr(slices, "CELLS_IN_A_SLICE", 2_000)
    X, people = customers(2000)
    pd.DataFrame(X).assign(sex=people.sex).rename(columns=str).to_parquet(tmp_path / "in.parquet", row_group_size=300)
    return people


def dying_once(block, marker, number):
    """Kills the worker that is the second to read this block: the one in the labelling pass."""
    with marker.open("a") as file:
        file.write(f"{number}\n")
    if number == 3 and marker.read_text().split().count("3") == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_workers_give_the_labels_of_one_process_even_if_one_is_killed(run, people, tmp_path):  # noqa: F811
    line = "cluster in.parquet --sensitive sex --max-gap 0.02 --clusters 3 --method kmeans --no-report"
    run(f"{line} --out alone")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        run(f"{line} --out shared --scheduler {cluster.scheduler_address}")
        pd.testing.assert_frame_equal(pd.read_csv("shared/labels.csv"), pd.read_csv("alone/labels.csv"))
        assert gap(pd.read_csv("shared/labels.csv").cluster, people.sex) <= 0.02

        data, marker = planted(1200), tmp_path / "reads"
        blocks = [dask.delayed(dying_once)(block, marker, number) for number, block in enumerate(np.split(data.X, 6))]
        X = dask.array.concatenate([dask.array.from_delayed(block, (200, 8), float) for block in blocks])
        with Client(cluster):
            model = quick().fit(X, confounder=data.batch)
    assert marker.read_text().split().count("3") >= 3
    np.testing.assert_array_equal(model.labels_, model.predict(data.X))
    assert metrics.accuracy(data.truth, model.labels_) > 0.99


def test_the_command_starts_its_own_workers(run, people):  # noqa: F811
    run("cluster in.parquet --sensitive sex --clusters 3 --method kmeans --no-report --out out --workers 1")
    assert metrics.accuracy(people.kind, pd.read_csv("out/labels.csv").cluster) > 0.95


def test_a_scheduler_that_does_not_answer_is_told(run, people, monkeypatch):  # noqa: F811
    monkeypatch.setattr("unconfound.streaming.runner._SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        line = f"cluster in.parquet --sensitive sex --clusters 3 --out out --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Dask scheduler" in run(line, 2).err
        assert "not both" in run(f"{line} --workers 2", 2).err


@pytest.mark.parametrize(
    "wrap", [partial(dask.array.from_array, chunks=(70, 3)), lambda X: dask.dataframe.from_pandas(pd.DataFrame(X), 4)]
)
def test_estimators_take_dask_collections(data, wrap):
    X, in_memory = wrap(data.X), wrap(data.X).compute()
    model = quick(RUV).fit(X, confounder=dask.array.from_array(data.batch, 100))
    np.testing.assert_array_equal(model.labels_, model.predict(in_memory, confounder=data.batch))
    np.testing.assert_array_equal(model.labels_, model.predict(X, confounder=data.batch))
    np.testing.assert_allclose(model.transform(X), model.transform(in_memory), atol=1e-4)


def test_a_confounder_that_does_not_line_up_is_refused(data):
    X = dask.dataframe.from_pandas(data.frame, 4)
    with pytest.raises(InputError, match="240 rows"):
        RUV(3).fit(X, confounder=data.batch[:100])
    with pytest.raises(InputError, match=r"partition .*index"):
        RUV(3).fit(X, confounder=pd.Series(data.batch)[::-1])


def test_a_frame_whose_partitions_dask_would_fuse_loses_no_row(data, tmp_path):
    dask.dataframe.from_pandas(data.frame, npartitions=8).to_parquet(tmp_path)
    columns, model = ["a_level", "b_level"], quick()
    model.fit(dask.dataframe.read_parquet(tmp_path)[columns], confounder=data.batch)
    np.testing.assert_array_equal(model.labels_, model.predict(data.frame[columns]))
