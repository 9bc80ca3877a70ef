from functools import partial

import pytest
import torch
from hypothesis import Phase, settings
from threadpoolctl import threadpool_limits

from tests.support import planted, quick
from unconfound.estimator.classes import ESTIMATORS
from unconfound.model.recipe import Recipe

threadpool_limits(1)  # the tests are small, and already run side by side
torch.set_num_threads(1)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UNCONFOUND_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def data():
    return planted()


def _each_method(condition):
    """A fixture that makes a quick model of each registered method that meets the condition."""

    @pytest.fixture(params=[name for name, method in ESTIMATORS.items() if condition(method)])
    def fixture(request):
        return partial(quick, ESTIMATORS[request.param])

    return fixture


any_method = _each_method(lambda method: True)
own_method = _each_method(lambda method: method.__method__.name in ("auto", "scab", "fair-mvc"))  # not the baselines
blind_method = _each_method(lambda method: not method.__method__.labels_use_groups)
removing_method = _each_method(lambda method: method.__method__.removes)
continuous_method = _each_method(lambda method: method.__method__.name != "dfc")
trained_method = _each_method(
    lambda method: issubclass(method.__method__.recipe_type, Recipe) and method.__method__.name != "ruv"
)
