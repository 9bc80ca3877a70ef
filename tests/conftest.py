import gc
import os
from functools import partial

import pytest
import torch
from hypothesis import Phase, settings
from threadpoolctl import threadpool_limits

from tests.support import SHARED, planted, quick
from unconfound.estimator.classes import ESTIMATORS

threadpool_limits(1)  # the tests are small, and already run side by side
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that they start
gc.set_threshold(100_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection searches all the libraries that the tests import


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def small_forests(monkeypatch):
    """For a test that passes through an audit, but is not about its probes."""
    monkeypatch.setattr("unconfound.evaluation.leakage._TREES", 5)


@pytest.fixture
def data():
    return planted()


def _each_method(names):
    """A fixture that makes a quick model of each of these methods."""

    @pytest.fixture(params=names)
    def fixture(request):
        return partial(quick, ESTIMATORS[request.param])

    return fixture


every_method = _each_method(list(ESTIMATORS))
any_method = _each_method(SHARED)
own_method = _each_method(["auto", "scab", "fair-mvc"])  # whose labels are blind
trained_method = _each_method(["scab", "dfc"])  # the last has several phases
