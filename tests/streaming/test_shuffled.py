"""Dask frames whose rows come in another order each time."""

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from unconfound import InputError
from unconfound.data.rows import Rows
from unconfound.streaming.collections import source_of

IDS = np.random.default_rng(0).permutation(200)


def rows():
    return dask.dataframe.from_pandas(pd.DataFrame({"id": IDS, "x": IDS / 1, "tie": IDS % 5}), npartitions=4)


def merged():
    return rows().merge(dask.dataframe.from_pandas(pd.DataFrame({"id": range(200), "batch": range(200)}), 3), on="id")


def read(X, *roles):
    source = source_of(X, **dict(zip(("confounder", "keep", "known", "weights"), roles, strict=False)))
    return Rows.joined(list(source.each(lambda data, place: data)))


def assert_paired(data, *tables):
    x = data.dataset.views["X"]["x"].tolist()
    assert sorted(x) == list(range(200))
    for table in tables:
        assert table.iloc[:, 0].tolist() == x


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("shuffled", [merged, lambda: rows().shuffle("tie"), lambda: rows().set_index("tie")])
def test_each_row_keeps_its_own_columns(shuffled, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = shuffled()
        data = read(frame[["x"]], frame["id"], {"kept": frame["id"]}, frame[["id"]])
    assert_paired(data, data.confounder, data.keep, data.known)


def test_so_it_does_on_workers():
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **local):
        frame = merged()
        data = read(frame[["x"]], frame["batch"])
    assert_paired(data, data.confounder)


def test_what_was_computed_apart_is_refused_unless_the_order_is_settled():
    frame = merged()
    for X, confounder in [(frame[["x"]], frame["batch"].compute()), (frame[["x"]].values, frame["batch"])]:
        with pytest.raises(InputError, match="persist"):
            read(X, confounder)
    frame = frame.persist()
    data = read(frame[["x"]], frame["batch"].compute())
    assert_paired(data, data.confounder)
    data = read(rows().set_index("id")[["x"]], np.arange(200))
    assert_paired(data, data.confounder)


def test_a_kept_factor_in_another_order_is_refused():
    with pytest.raises(InputError, match="index of keep"):
        read(rows()[["x"]], None, pd.Series(IDS)[::-1])
