"""Which device a network trains on, and what happens when a GPU fails."""

import pytest
import torch

from unconfound.system import gpu


@pytest.fixture
def listed(monkeypatch):
    """A GPU is listed, and passes its probe."""
    monkeypatch.setattr(gpu, "available", lambda: ["cuda", "cuda:0"])
    monkeypatch.setattr(gpu, "_works", lambda name: True)


def test_the_probe_passes_a_device_that_computes_and_tells_of_one_that_does_not(caplog):
    probe = gpu._works.__wrapped__
    assert probe("cpu")
    with caplog.at_level("INFO", "unconfound"):
        assert not probe("cuda:99")
    assert "so the CPU is used" in caplog.text


def test_auto_passes_over_a_gpu_that_fails_its_probe(listed, monkeypatch):
    assert gpu.automatic() == "cuda"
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
