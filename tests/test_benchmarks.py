import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import level_weights, tasks, yardstick
from benchmarks.claims import schedule
from benchmarks.claims.bench import Bench
from tests.support import never
from unconfound import SCAB
from unconfound.data.confounder import Confounder
from unconfound.deep import layers
from unconfound.deep.centroids import MovingCentroids
from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.objective import Objective
from unconfound.methods.scab.preparation import prepare


@pytest.mark.skipif(sys.platform == "win32", reason="peak memory needs the resource module")
def test_the_runner_scores_each_seed_and_survives_a_failure(data, tmp_path):
    np.savez(tmp_path / "sc_cell_lines.npz", X=data.X, y=data.truth, c=pd.factorize(data.batch)[0])
    command = [sys.executable, "-m", "benchmarks", tmp_path, "--tasks", "cell_lines", "--seeds", "0", "1"]
    command += ["--methods", "nonsense", "scab:steps=60", "kmeans", "--out", tmp_path / "runs.csv"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    runs = pd.read_csv(tmp_path / "runs.csv").set_index("method")
    assert done.returncode == 1
    assert "no method 'nonsense'" in runs.error["nonsense"]
    assert runs.accuracy["kmeans"].max() < 0.6 < 0.95 < runs.accuracy["scab:steps=60"].min()
    assert runs.drop(index="nonsense", columns="error").notna().all(axis=None)
    assert len(runs) == 5


def test_the_claims_shorten_a_published_schedule_and_make_each_run_once(tmp_path, monkeypatch):
    brief, thorough = (Bench(tmp_path, tmp_path, [0, 1], jobs=2, is_thorough=each) for each in (False, True))
    assert brief.affordable("zafar", "scab:paper,clustering=False").endswith("steps=1000,warm_up=0.25,clustering=False")
    assert thorough.affordable("zafar", "scab:paper,clustering=False") == "scab:paper,epochs=750,clustering=False"
    assert brief.affordable("zafar", "scab") == thorough.affordable("zafar", "scab") == "scab"

    runs = brief.runs(["zafar"], {"k-means": "kmeans"})
    assert len(runs) == 2
    assert runs["accuracy"].min() > 0.99
    monkeypatch.setattr(Bench, "_made", never)
    assert brief.runs(["zafar"], {"k-means": "kmeans"}).equals(runs)


def test_a_run_that_is_looked_at_and_cut_short_goes_on_to_the_labels_of_a_plain_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "EPOCHS_BETWEEN_LOOKS", 2)
    monkeypatch.setattr("unconfound.deep.checkpoints.SECONDS_BETWEEN", 0)
    task = tasks.task([np.random.default_rng(0).normal(size=(60, 5))], np.arange(60) % 3, np.arange(60) % 2)
    recipe = replace(schedule.PAPER, hidden=(8,), epochs=8, batch_size=30, warm_up=0.25)
    assert list(schedule.looks(task, recipe, 0, 4, tmp_path)) == [2, 4]
    assert not (tmp_path / "6.npz").exists()
    last = schedule.looks(task, recipe, 0, 8, tmp_path)[8]
    plain = SCAB(3, recipe=recipe, random_state=0).fit(task.X, confounder=task.c)
    np.testing.assert_allclose(np.load(last)["code"], plain.transform(task.X), atol=1e-5)
    np.testing.assert_array_equal(schedule.labels_in(last, 3), plain.labels_)


def test_the_published_scab_has_the_loss_and_the_gradients_of_the_plain_one(monkeypatch):
    rng, groups, generator = np.random.default_rng(0), np.arange(40) % 2, torch.Generator().manual_seed(0)
    X, noise, centres = (torch.randn(shape, generator=generator) for shape in ((40, 5), (40, 10), (3, 10)))
    recipe, network = schedule.PAPER, ConditionalAutoencoder([5], 2, replace(schedule.PAPER, hidden=(8,)))
    layers.initialise(network, generator)
    rows = prepare(X.numpy(), Confounder.read(groups.astype(str), (40,)), 3, recipe, rng)[2]
    ours, plain = Objective(network, rows, 3, recipe, generator), yardstick.PlainSCAB(5, 2, 3, (8,))
    centres *= 0.1  # so that no assignment is certain, and the entropy counts
    plain.load_state_dict(plain.state_dict() | network.state_dict() | {"centroids": centres})
    for name in ("randn", "randn_like"):
        monkeypatch.setattr(torch, name, lambda *_, **__: noise)

    terms = ours.terms(torch.arange(40), MovingCentroids(centres, torch.ones(3), recipe.centroid_decay))
    loss, expected = sum(ours.weights[name] * term for name, term in terms.items()), plain.loss(X, torch.eye(2)[groups])
    torch.testing.assert_close(loss, expected, rtol=1e-6, atol=0)
    found = torch.autograd.grad(loss, list(network.parameters()))
    torch.testing.assert_close(found, torch.autograd.grad(expected, list(plain.parameters())), rtol=1e-5, atol=1e-7)


def test_some_classes_keeps_their_rows_whole_and_numbers_classes_and_groups_afresh():
    y = np.arange(60) % 6
    part = tasks.some_classes(tasks.task([np.column_stack([y, 10 * y])], y, 10 * y), 3, seed=0)
    assert np.bincount(part.y).tolist() == [10, 10, 10]
    assert np.array_equal(np.unique(part.X[:, 0], return_inverse=True)[1], part.y)
    assert np.array_equal(part.c, part.y)


def test_level_weights_find_a_planted_figure_and_never_see_the_task_that_they_score():
    counts = np.array([2, 8, 32, 128])

    def example(name, best, telling):
        figures = np.zeros((len(counts), len(level_weights.WEIGHTS)))
        figures[best, telling] = 1
        return level_weights.Levels(name, counts[best], counts, figures, np.eye(len(counts))[best])

    usual = [example(f"task {number}", number % 4, telling=0) for number in range(16)]
    odd = [example(name, 3, telling=1) for name in ("odd", "odd+2", "odd+3")]
    scores = level_weights.left_out(usual + odd)["ARI"]
    assert scores.tolist() == [1] * 16 + [0] * 3
    assert odd[0].scores(level_weights.fitted_weights(usual + odd))["ARI"] == 1
