"""The linear algebra that goes to a GPU: on a real one if there is one, and else on the CPU under a GPU's rules."""

import numpy as np
import pytest
import torch
from sklearn import cluster
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tests.support import planted, quick
from unconfound import Auto, metrics
from unconfound.algorithms import kmeans as lloyd
from unconfound.algorithms.neighbours import nearest
from unconfound.encoding.projection import Projection
from unconfound.system import gpu

CARD = torch.device("meta")  # only a name here
MAY_MIX = {"_has_compatible_shallow_copy_type", "__set__"}


def is_on_card(tensor):
    return hasattr(tensor.untyped_storage(), "on_card")


class Pretence(TorchFunctionMode):
    """Marks the tensors that were sent to the card. They may not meet others, nor be read by NumPy."""

    operations = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        places = {is_on_card(each) for each in tree_leaves([args, kwargs]) if torch.is_tensor(each) and each.ndim}
        is_sent = any(isinstance(each, torch.device) and each == CARD for each in [*args, *kwargs.values()])
        if name in MAY_MIX or name == "_parse_to" or not (is_sent or True in places):
            return function(*args, **kwargs)
        assert len(places) < 2, f"{name} mixes devices"
        assert name not in ("numpy", "__array__"), "NumPy cannot read from a GPU"
        if function == torch.Tensor.device.__get__:
            return CARD
        args = [torch.device("cpu") if isinstance(each, torch.device) else each for each in args]
        result = function(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        result = result.clone() if is_sent or name == "cpu" else result
        for each in result if isinstance(result, tuple | list) else [result]:
            if torch.is_tensor(each) and name != "cpu":
                each.untyped_storage().on_card = True
        self.operations += 1
        return result


@pytest.fixture
def on_card(monkeypatch):
    """Calls a function with a GPU at hand for any number of rows."""

    def call(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(gpu, "FEWEST_ROWS", 0)
            if torch.cuda.is_available():
                with gpu.using("cuda"):
                    return function(*arguments, **options)
            patch.setattr(gpu, "for_rows", lambda n_rows: CARD)
            with Pretence() as pretence:
                result = function(*arguments, **options)
        assert pretence.operations
        return result

    return call


def test_the_pretence_refuses_what_a_gpu_would():
    with Pretence():
        sent = torch.ones(2).to(CARD)
        for mistake in (lambda: sent + torch.ones(2), lambda: (2 * sent).numpy()):
            with pytest.raises(AssertionError):
                mistake()
        assert sent.cpu().numpy().tolist() == [1, 1]


def test_restarts_side_by_side_equal_lloyds_iteration_on_each():
    rng = np.random.default_rng(0)
    points = torch.tensor(rng.normal(size=(200, 3)))
    starts = lloyd.seeded_centres(points, 5, 4, rng)
    fits = [cluster.KMeans(5, init=start.numpy(), n_init=1, tol=0).fit(points.numpy()) for start in starts]
    assert len({fit.inertia_ for fit in fits}) > 1
    best = min(fits, key=lambda fit: fit.inertia_)
    np.testing.assert_allclose(lloyd.best_centres(points, starts, 300), best.cluster_centers_)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_kmeans_finds_a_rare_cluster_at_any_scale(on_card, scale):
    rng, truth = np.random.default_rng(0), np.repeat(range(6), [200] * 5 + [5])
    rows = scale * (1_000 + 30 * np.eye(6)[truth] + rng.normal(size=(len(truth), 6)))
    assert metrics.accuracy(truth, on_card(lloyd.KMeans(6, n_init=3, random_state=0).fit_predict, rows)) == 1


def test_neighbours_and_components_are_those_of_the_cpu(on_card):
    rows = planted(600).X
    assert (on_card(nearest, rows, 5) == nearest(rows, 5)).mean() > 0.99
    found = on_card(Projection.principal, rows, 4, np.random.default_rng(0))
    np.testing.assert_allclose(found(rows), Projection.principal(rows, 4, np.random.default_rng(0))(rows), atol=1e-8)


def test_auto_finds_the_clusters(on_card, data):
    assert metrics.accuracy(data.truth, on_card(quick(Auto).fit, data.X, confounder=data.batch).labels_) > 0.95


@pytest.fixture
def listed(monkeypatch):
    """A GPU is listed, and passes its probe."""
    monkeypatch.setattr(gpu, "available", lambda: ["cuda", "cuda:0"])
    monkeypatch.setattr(gpu, "_works", lambda name: True)


def test_only_a_gpu_that_is_there_and_wanted_is_used(listed):
    for device, expected in {"auto": "cuda", "cuda:0": "cuda:0", "cuda:7": "None", "cpu": "None"}.items():
        with gpu.using(device):
            assert (str(gpu.for_rows(10**6)), gpu.for_rows(10)) == (expected, None)
    assert gpu.for_rows(10**6) is None


def test_the_probe_passes_a_device_that_computes_and_tells_of_one_that_does_not(caplog):
    probe = gpu._works.__wrapped__
    assert probe("cpu")
    with caplog.at_level("INFO", "unconfound"):
        assert not probe("cuda:99")
    assert "so the CPU is used" in caplog.text


def test_auto_passes_over_a_gpu_that_fails_its_probe(listed, monkeypatch):
    monkeypatch.setattr(gpu, "_works", lambda name: False)
    assert gpu.automatic() == "cpu"


def test_work_that_runs_out_of_gpu_memory_starts_again_on_the_cpu_only_under_auto(listed):
    def work():
        if gpu.automatic() == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return "done on the CPU"

    assert gpu.or_on_the_cpu("auto", work) == "done on the CPU"
    assert gpu.automatic() == "cuda"
    with pytest.raises(torch.OutOfMemoryError):
        gpu.or_on_the_cpu("cuda", work)


def test_a_failure_that_is_not_the_cards_is_not_hidden_by_a_retry(listed):
    calls = []

    def work():
        calls.append(None)
        raise RuntimeError("shapes differ")

    with pytest.raises(RuntimeError, match="shapes"):
        gpu.or_on_the_cpu("auto", work)
    assert len(calls) == 1
