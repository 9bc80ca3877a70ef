"""What a release wrote opens in every later one. Add files to stored/, and never write one again."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support import STORED, stored_rows
from unconfound import SCAB, SCABRecipe, cli, load, metrics
from unconfound.estimator.registry import METHODS

FILES = sorted(STORED.glob("*.safetensors"))


def test_every_method_has_a_file():
    assert {type(load(file)) for file in FILES} == set(METHODS.values())


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_model_gives_the_labels_that_it_gave(file, tmp_path):
    model, rows = load(file), stored_rows(file)
    site = pd.read_parquet(STORED / "table.parquet")["site"].to_numpy() if model._labels_use_groups else None
    blind = slice(None) if model.balance_ is None else ~model.balance_.moved
    assert len(set(model.labels_)) > 1
    np.testing.assert_array_equal(model.predict(rows, confounder=site)[blind], model.labels_[blind])
    model.save(tmp_path / "again")
    np.testing.assert_array_equal(load(tmp_path / "again").transform(rows), model.transform(rows))


def test_a_result_folder_from_raw_counts_gives_its_labels(tmp_path):
    folder, out = STORED / "1-result", tmp_path / "labels.csv"
    assert cli.run(["predict", str(folder), str(STORED / "counts.npy"), "--out", str(out)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(out), pd.read_csv(folder / "labels.csv"), atol=1e-4)


def checkpointed(path, progress):
    """On whole numbers, which every machine encodes alike."""
    kind, batch = np.arange(90) % 3, np.arange(90) // 45
    X = 20.0 * np.eye(4)[kind] + 30 * batch[:, None] + np.arange(360).reshape(90, 4) % 7
    recipe = SCABRecipe(steps=60, hidden=(8,), code=2, learning_rate=0.03)
    model = SCAB(3, recipe=recipe, device="cpu", random_state=0, checkpoint=path, progress=progress)
    return metrics.accuracy(kind, model.fit(X, confounder=batch).labels_)


def test_a_checkpoint_goes_on(tmp_path):
    steps = []
    accuracy = checkpointed(shutil.copy(STORED / "1-scab.checkpoint", tmp_path), lambda done, _: steps.append(done))
    assert (steps[0], accuracy) == (41, 1)
