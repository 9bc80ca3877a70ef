"""Training inside a user's program."""

import json
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import unconfound
from tests.support import never, planted
from tests.users.made_up import (
    BATCH,
    BY_ROW_NAMES,
    FEATURES,
    N_CLUSTERS,
    assert_planted,
    cluster,
    measurements,
    names_the_cause,
)
from unconfound.methods.auto.recipe import AutoRecipe


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
@pytest.mark.parametrize("method", ["FairMVC", "DEC", "IDEC", "DFC"])
def test_sgd(method):
    """A recipe names the other optimiser: the method trains, and finds clusters that lie far apart."""
    model = getattr(unconfound, method)(N_CLUSTERS, recipe={"optimiser": "sgd", "steps": 200}, random_state=0)
    X = measurements(shift=0)
    views = [X[FEATURES[:3]], X[FEATURES[3:]]] if method == "FairMVC" else X
    assert_planted(model.fit(views, confounder=BATCH).labels_)


@contextmanager
def float64_by_default():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@pytest.mark.parametrize(
    "state", [nullcontext, torch.no_grad, float64_by_default], ids=["control", "no_grad", "float64"]
)
def test_callers_torch_state(state):
    """The caller has turned gradients off, or made float64 the default: fit works, and leaves that as it was."""
    with state():
        before = torch.is_grad_enabled(), torch.get_default_dtype()
        model = unconfound.Auto(N_CLUSTERS, effort="quick", random_state=0).fit(measurements(), confounder=BATCH)
        assert (torch.is_grad_enabled(), torch.get_default_dtype()) == before
    assert_planted(model.labels_)


def test_effort_counts_beside_a_recipe_object():
    recipe = AutoRecipe(landmarks=20)
    model = unconfound.Auto(N_CLUSTERS, effort="quick", recipe=recipe).fit(measurements(), confounder=BATCH)
    assert (model.recipe_.landmarks, model.recipe_.corrections) == (20, 1)


@pytest.mark.parametrize(
    ("X", "n_clusters", "cause"), [(np.ones((40, 3)), 2, "constant"), (np.eye(40), 40, "each be a single row")]
)
def test_nothing_to_cluster_is_refused_before_training(X, n_clusters, cause):
    with pytest.raises(unconfound.InputError, match=cause):
        unconfound.Auto(n_clusters, progress=never).fit(X, confounder=np.arange(40) % 2)


@pytest.mark.parametrize("is_the_cluster", [True, False])
def test_a_confounder_that_holds_all_the_structure(is_the_cluster):
    data = planted(600, 4, width=20, effect=0 if is_the_cluster else 12)
    frame = pd.DataFrame(data.X).add_prefix("x").assign(batch=data.truth if is_the_cluster else data.batch)
    frame.to_csv("in.csv", index=False)
    run = cluster("in.csv", *BY_ROW_NAMES)
    assert names_the_cause(run, "all the structure") == is_the_cluster
    assert ("held all the structure" in json.loads(Path("out/audit.json").read_text())["verdict"]) == is_the_cluster


def test_steps_that_epochs_replace_are_warned_of(data):
    with pytest.warns(unconfound.UnconfoundWarning, match="epochs=30 replaces its steps"):
        unconfound.FairMVC(3, recipe={"epochs": 30, "steps": 5}, random_state=0).fit(data.X, confounder=data.batch)
