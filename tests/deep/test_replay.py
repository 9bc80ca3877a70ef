"""What a CPU can show about replayed steps, and what only a GPU can."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support import quick
from unconfound import DEC, DFC, IDEC, PICA, SCAB, metrics
from unconfound.deep import batches, layers, replay
from unconfound.deep.centroids import MovingCentroids

CASES = [(SCAB, {"components": None, "relative_distances": False})]
CASES += [(method, {}) for method in (SCAB, DEC, IDEC, DFC, PICA)]


class Unrecordable(TorchDispatchMode):
    """Notes each operation that brings a value to the host or one from it, or whose shape depends on values."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        is_indexing = operation is torch.ops.aten.index.Tensor and all(
            i is None or i.dtype != torch.bool for i in args[1]
        )
        is_dynamic = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if (is_dynamic and not is_indexing) or "lift_fresh" in str(operation):
            self.found.add(str(operation))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(("method", "changes"), CASES)
def test_steps_through_the_replay_give_the_same_model_and_could_be_recorded(data, monkeypatch, method, changes):
    changes = {"steps": 30, "batch_size": 35, **changes}  # batches of two sizes
    expected = quick(method, changes=changes, device="cpu").fit(data.X, confounder=data.batch)
    watcher, recordings = Unrecordable(), []

    def recorded(step, generator):
        recordings.append(outputs := {})

        def again():
            with watcher:
                terms = step()
            for name, term in terms.items():  # a graph writes to the same tensors every time
                outputs.setdefault(name, term).copy_(term)
            return outputs

        return again

    monkeypatch.setattr(replay, "is_possible", lambda device: True)
    monkeypatch.setattr(replay, "_aside", lambda step, device: step())
    monkeypatch.setattr(replay, "_recorded", recorded)
    model = quick(method, changes=changes, device="cpu").fit(data.X, confounder=data.batch)
    assert len(recordings) >= 2
    assert not watcher.found
    assert model.history_ == expected.history_
    np.testing.assert_array_equal(model.transform(data.X), expected.transform(data.X))
    with watcher:
        torch.ones(()).item()
    assert watcher.found


def test_centroids_move_in_place():
    centroids = MovingCentroids(torch.zeros(2, 3), torch.ones(2), 0.5)
    before = centroids.tensors()
    centroids.update(torch.ones(4, 3), torch.tensor([0, 0, 0, 0]))
    assert all(old is new for old, new in zip(before, centroids.tensors(), strict=True))
    assert before[0][0, 0] == pytest.approx(0.8)


def test_rows_that_do_not_fit_on_the_device_are_sent_in_batches(data, monkeypatch):
    expected = quick().fit(data.X, confounder=data.batch)
    monkeypatch.setattr(batches, "room_on", lambda device: 0)
    assert not batches.Rows(data.X, torch.device("cpu")).is_on_device
    np.testing.assert_allclose(
        quick().fit(data.X, confounder=data.batch).transform(data.X), expected.transform(data.X), atol=1e-3
    )


def test_a_large_product_in_bfloat16_is_close_and_only_for_training(monkeypatch):
    monkeypatch.setattr(layers, "_has_bfloat16", lambda: True)
    monkeypatch.setattr(layers, "_WORK_FOR_BFLOAT16", 0)
    layer, generator = layers.Linear(64, 8), torch.Generator().manual_seed(0)
    layers.initialise(layer, generator)
    rows = torch.randn(16, 64, generator=generator)
    exact = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    assert 0 < (layer(rows) - exact).abs().max() < 0.02
    assert torch.equal(layer.eval()(rows), exact)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("method", "changes"), CASES)
def test_a_gpu_learns_as_well_from_recorded_steps(data, monkeypatch, method, changes):
    recorded = quick(method, changes=changes, device="cuda").fit(data.X, confounder=data.batch)
    monkeypatch.setattr(replay, "is_possible", lambda device: False)
    plain = quick(method, changes=changes, device="cuda").fit(data.X, confounder=data.batch)
    assert metrics.ari(recorded.labels_, plain.labels_) > 0.95


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_fits_on_several_threads_give_what_each_gives_alone(data):
    def fit(seed):
        return quick(device="cuda", random_state=seed).fit(data.X, confounder=data.batch).transform(data.X)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, range(8)))
    np.testing.assert_allclose(together, [fit(seed) for seed in range(8)], atol=1e-3)
