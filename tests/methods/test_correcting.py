"""`correct`: the features at full width, with the groups' effects out."""

import numpy as np
import pandas as pd
import pytest

from unconfound import Auto, DataWarning, InputError, load


@pytest.fixture(scope="module")
def study():
    """Three kinds of row in four batches. The last batch, and the last rows of the others, are not fitted."""
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(3, size=600), np.arange(600) % 4
    clean = pd.DataFrame(50 + 4 * rng.normal(size=(3, 12))[kind] + rng.normal(size=(600, 12)), np.arange(600) + 7)
    clean = clean.add_prefix("level")
    effects = 2 * rng.normal(size=(4, 12))
    effects -= effects[:3].mean(0)
    X = clean + effects[batch]
    is_fitted = (batch < 3) & (np.arange(600) < 400)
    model = Auto(3, effort="quick", random_state=0).fit(X[is_fitted], confounder=batch[is_fitted])
    return model, X, batch, clean, effects


def test_old_and_new_rows_of_old_and_new_groups_lose_their_effects(study):
    model, X, batch, clean, _ = study
    corrected = model.correct(X, confounder=batch)
    assert corrected.index.equals(X.index)
    assert corrected.columns.equals(X.columns)
    assert (corrected - clean).abs().groupby(batch).mean().mean(axis=1).max() < 0.25
    assert (X - clean).abs().groupby(batch).mean().mean(axis=1).min() > 0.8


def test_a_row_is_corrected_alike_alone_and_by_a_saved_model(study, tmp_path):
    model, X, batch, *_ = study
    model.save(tmp_path / "model")
    alone = load(tmp_path / "model").correct(X[1:2], confounder=batch[1:2])
    pd.testing.assert_frame_equal(alone, model.correct(X, confounder=batch)[1:2], atol=1e-4)


def test_rows_move_to_a_chosen_group(study):
    model, X, batch, clean, effects = study
    moved = model.correct(X, to=1, confounder=batch)
    np.testing.assert_allclose(moved[batch == 1], X[batch == 1], atol=1e-3)
    assert (moved - clean - effects[1]).abs().mean(axis=None) < 0.25


def test_rows_without_a_group_are_not_passed_off_as_corrected(study):
    model, X, *_ = study
    with pytest.raises(InputError, match="give confounder="):
        model.correct(X)
    with pytest.warns(DataWarning, match="group of 1 row is unknown"):
        corrected = model.correct(X[:2], confounder=[0, None])
    np.testing.assert_allclose(corrected[1:], X[1:2], atol=1e-3)


def test_an_embedding_is_centred_and_measurements_are_not():
    rng = np.random.default_rng(0)
    language = np.arange(200) % 2
    X = (
        rng.normal(size=(200, 120))
        + (2 * rng.normal(size=(2, 120)))[language]
        + rng.normal(size=(2, 120))[np.arange(200) // 100]
    )
    for values, mean in ((X, 0), (X + 20, X.mean(0) + 20)):
        model = Auto(2, effort="quick", random_state=0).fit(values, confounder=language)
        np.testing.assert_allclose(model.correct(values, confounder=language).mean(0), mean, atol=1e-3)
