"""A reference of labelled cells and a query from raw counts: new types, a treatment, one class, another scale."""

import numpy as np
import pandas as pd
import pytest

from unconfound import Auto, NoveltyWarning, load
from unconfound.cli.demo import cells

pytestmark = pytest.mark.filterwarnings("ignore::unconfound.errors.FitWarning")
N_GENES = 2_400  # more than the variable ones, so that the rest are pooled
KNOWN = ["T", "NK", "mono", "DC"]


def profiles(rng, types):
    """Long-tailed expression, with 30 markers for each type."""
    base = rng.lognormal(0, 1.5, N_GENES)
    return {name: base + 25 * (np.arange(N_GENES) // 30 == number) for number, name in enumerate(types)}


def sequenced(rng, profile_of, types):
    rates = np.array([profile_of[name] / profile_of[name].sum() for name in types])
    counts = rng.poisson(300 * rates * rng.lognormal(0, 0.3, (len(types), 1)))
    return pd.DataFrame(counts).add_prefix("gene")


def quick(*arguments):
    return Auto(*arguments, effort="quick", random_state=0)


@pytest.fixture(scope="module")
def reference():
    rng = np.random.default_rng(0)
    profile_of = profiles(rng, [*KNOWN, "B"])
    types = rng.choice(KNOWN, 900, p=[0.5, 0.2, 0.25, 0.05])
    groups = rng.choice(["d1", "d2"], 900)
    return quick().fit(sequenced(rng, profile_of, types), confounder=groups, known=types), profile_of


def test_ordinary_new_cells_spread_evenly_and_keep_their_labels(reference):
    model, profile_of = reference
    rng = np.random.default_rng(1)
    types = rng.choice(KNOWN, 600, p=[0.5, 0.2, 0.25, 0.05])
    query = sequenced(rng, profile_of, types)
    assert 0.35 < np.median(model.novelty(query)) < 0.65
    mapped = model.map(query)
    assert (mapped["label"] == types).mean() > 0.95
    assert not mapped["new_class"].any()


def test_a_type_that_the_reference_lacks_is_a_new_class_with_its_markers(reference, tmp_path):
    model, profile_of = reference
    rng = np.random.default_rng(2)
    types = rng.choice(["T", "NK", "mono", "B"], 600, p=[0.45, 0.2, 0.2, 0.15])
    query = sequenced(rng, profile_of, types)
    model.save(tmp_path / "model")
    with pytest.warns(NoveltyWarning, match=r"new classes: 1, about 1\d% .* high 'gene1[234]\d'"):
        mapped, again = (each.map(query) for each in (model, load(tmp_path / "model")))
    pd.testing.assert_frame_equal(mapped, again)
    new, known = mapped[types == "B"], mapped[types != "B"]
    assert ((new["novelty"] > 0.99) & (new["label"] == "unassigned") & (new["new_class"] == 1)).mean() > 0.9
    assert new["likeliest"].isin(KNOWN).all()
    assert (known["label"] == types[types != "B"]).mean() > 0.95


@pytest.mark.filterwarnings("ignore::unconfound.errors.NoveltyWarning")
def test_stimulated_cells_keep_their_type():
    rng = np.random.default_rng(0)
    resting = profiles(rng, ["T", "B", "CD14", "CD16"])
    response = np.arange(N_GENES) // 120 == 5
    for name in ("CD14", "CD16"):
        resting[name][300:360] += 25
    resting["CD16"] += 6 * response
    treated = {name: own + response * (30 if name.startswith("CD") else 4) for name, own in resting.items()}
    old, new = rng.choice(list(resting), (2, 900), p=[0.55, 0.15, 0.23, 0.07])
    mapped = quick().fit(sequenced(rng, resting, old), known=old).map(sequenced(rng, treated, new))
    assert (mapped["likeliest"][new == "CD14"] == "CD14").mean() > 0.9


@pytest.fixture(scope="module")
def demo():
    table = cells()
    old = table[table["batch"] != "June"]
    model = quick(4).fit(old.filter(like="marker"), confounder=old["batch"], known=old["kind"])
    return model, table[table["batch"] == "June"]


@pytest.mark.filterwarnings("ignore::unconfound.errors.NoveltyWarning")
def test_a_new_batch_of_one_class_is_right_or_in_doubt(demo):
    model, june = demo
    for kind, new in june.groupby("kind"):
        mapped = model.map(new.filter(like="marker"), confounder=new["batch"])
        assert mapped["label"].isin([kind, "unassigned"]).mean() > 0.85, kind
        assert mapped["confidence"].mean() < 0.8 or (mapped["likeliest"] == kind).mean() > 0.85, kind


@pytest.mark.parametrize("gain", [0.2, 5])
def test_a_change_of_scale_is_taken_out(demo, gain):
    model, june = demo
    plain, scaled = (model.map(june.filter(like="marker") * each, confounder=june["batch"]) for each in (1, gain))
    assert (scaled["label"] == june["kind"]).mean() > 0.9
    assert (scaled["cluster"] == plain["cluster"]).mean() > 0.95


def test_a_group_with_none_of_the_classes_is_unassigned(demo):
    model, june = demo
    features = june.filter(like="marker")
    noise = features * 0 + 3 * features.std().mean() * np.random.default_rng(0).normal(size=features.shape)
    with pytest.warns(NoveltyWarning):
        mapped = model.map(noise, confounder=june["batch"])
    assert (mapped["label"] == "unassigned").mean() > 0.5
