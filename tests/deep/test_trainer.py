import pytest
import torch

from unconfound import InputError, SCABRecipe, TrainingError
from unconfound.deep import trainer
from unconfound.deep.trainer import Phase, learning_rate, train
from unconfound.model.recipe import Recipe


def run(loss, recipe, n_rows=10, weights=None, progress=None):
    network = torch.nn.ParameterList([torch.zeros(1)])
    phases = [Phase(1.0, lambda rows: loss(network[0].sum(), rows))]
    history = train(network, phases, weights or {"only": 1.0}, recipe, n_rows, torch.Generator(), progress)
    return network[0].item(), history


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_the_weighted_sum_is_minimised(optimiser):
    recipe = Recipe(steps=300, learning_rate=0.03, optimiser=optimiser)
    value, history = run(lambda w, _: {"a": w**2, "b": (w - 1) ** 2}, recipe, weights={"a": 1, "b": 3})
    assert value == pytest.approx(0.75, abs=0.01)
    assert history[-1] == pytest.approx({"step": 300, "a": 0.75**2, "b": 0.25**2}, abs=0.01)


def test_a_misspelt_weight_is_an_error():
    with pytest.raises(KeyError, match=r"\['prior'\] have no weight"):
        run(lambda w, _: {"prior": w**2}, Recipe(steps=1), weights={"priro": 3.0})


def test_an_epoch_sees_each_row_once_and_has_no_tiny_batch():
    seen = []
    run(lambda w, rows: seen.append(rows.tolist()) or {"only": w}, Recipe(epochs=1, batch_size=4), n_rows=9)
    assert [len(batch) for batch in seen] == [3, 3, 3]
    assert sorted(row for batch in seen for row in batch) == list(range(9))


@pytest.mark.parametrize("n_rows", [3, 100_000])
def test_steps_do_not_grow_with_the_rows(n_rows):
    calls = []
    run(lambda w, _: {"only": w}, Recipe(steps=3), n_rows, progress=lambda *call: calls.append(call))
    assert calls == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(("loss", "culprit"), [(lambda w: w / 0, "the only term"), (lambda w: w.sqrt(), "a weight")])
def test_a_loss_or_gradient_that_is_not_finite_stops_training(loss, culprit):
    threads = torch.get_num_threads()
    with pytest.raises(TrainingError, match=culprit):
        run(lambda w, _: {"only": loss(w)}, Recipe(steps=1))
    assert torch.get_num_threads() == threads


def test_the_learning_rate_ramps_up_and_down():
    recipe = Recipe(learning_rate=1.0, ramp_up=0.2, ramp_down=0.4)
    assert [learning_rate(recipe, step, 10) for step in range(10)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 0},
        {"steps": None},
        {"hidden": (4, -1)},
        {"warm_up": 2},
        {"prior_weight": float("nan")},
        {"reconstruction": "mse"},
        {"clustering": "no"},
    ],
)
def test_a_bad_recipe_names_its_field(change):
    with pytest.raises(InputError, match=next(iter(change))):
        SCABRecipe(**change)


def test_the_moments_of_a_dead_unit_never_become_subnormal(monkeypatch):
    def smallest_moment_and_weight():
        layer, seen = torch.nn.Linear(1, 1, bias=False), []
        torch.nn.init.ones_(layer.weight)
        run = trainer._Run(layer, Recipe(steps=1_000), 1, torch.Generator())
        learn = run.learner(Phase(1.0, lambda rows: {"loss": layer.weight.sum() * (run.step == 0)}), {"loss": 1.0})
        for _ in range(1_000):
            run.advance(learn, 1.0)
            seen.append(run.optimiser.state[0]["exp_avg"].item())
        return min(filter(None, seen)), layer.weight.item()

    moment, weight = smallest_moment_and_weight()
    monkeypatch.setattr(trainer.Optimiser, "drop_faded_moments", lambda self: None)
    left_alone, same_weight = smallest_moment_and_weight()
    assert left_alone < torch.finfo(torch.float32).tiny < moment
    assert weight == same_weight
