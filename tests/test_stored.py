"""What a release wrote opens in every later one. Add files to stored/, and never write one again."""

import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from tests.support import STORED, read_predicted, stored_rows
from unconfound import DFC, SCAB, Auto, FairMVC, cli, load, metrics
from unconfound.estimator.classes import ESTIMATORS
from unconfound.storage.records import RECORDS, attribute_names

FILES = sorted(STORED.glob("*.safetensors"))


def test_every_method_has_a_file():
    for version in "123":
        assert {type(load(file)) for file in STORED.glob(f"{version}-*.safetensors")} == set(ESTIMATORS.values())


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_model_gives_the_labels_that_it_gave(file, tmp_path):
    model, rows = load(file), stored_rows(file)
    site = pd.read_parquet(STORED / "table.parquet")["site"].to_numpy() if model.__method__.labels_use_groups else None
    blind = slice(None) if model.balance_ is None else ~model.balance_.moved
    assert len(set(model.labels_)) > 1
    np.testing.assert_array_equal(model.predict(rows, confounder=site)[blind], model.labels_[blind])
    model.save(tmp_path / "again")
    np.testing.assert_array_equal(load(tmp_path / "again").transform(rows), model.transform(rows))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_model_gives_the_figures_that_its_release_gave(file):
    model, rows = load(file), stored_rows(file, 12)
    expected = np.load(STORED / f"{file.stem.partition('-')[0]}-outputs.npz")
    found = {"embedding": model.transform(rows), "probabilities": model.predict_proba(rows)}
    if not file.stem.startswith("1-"):
        found["novelty"] = model.novelty(rows)
    if isinstance(model, SCAB):
        corrected = model.correct(rows, {name: groups[0] for name, groups in model.groups_.items()} or None)
        found["corrected"] = corrected.select_dtypes("number") if isinstance(corrected, pd.DataFrame) else corrected
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[f"{file.stem}/{name}"], atol=1e-3, rtol=1e-6)


def test_the_schema_stores_every_field_of_the_records():
    for part, record in RECORDS.items():
        assert set(attribute_names(part).values()) == {
            each.name for each in fields(record) if each.metadata.get("stored", True)
        }


def test_labelling_imports_neither_torch_nor_the_report(tmp_path):
    program = """
import pathlib, sys
import numpy as np, pandas as pd, unconfound, unconfound.cli
stored, out = map(pathlib.Path, sys.argv[1:])
table = pd.read_parquet(stored / "table.parquet").drop(columns="site")
rows = {"": table, "views": [table.iloc[:, :3], table.iloc[:, 3:]]}
rows |= {kind: np.load(stored / f"{kind}.npy") for kind in ("images", "counts")}
for file in stored.glob("*.safetensors"):
    model = unconfound.load(file)
    for function in (model.predict, model.predict_proba, model.transform):
        function(rows[file.stem.partition(".")[2]])
assert unconfound.cli.run(["predict", str(stored / "1-result"), str(stored / "counts.npy"), "--out", str(out)]) == 0
heavy = {"torch", "plotly", "sklearn.cluster", "sklearn.ensemble"} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", program, STORED, tmp_path / "labels.csv"], check=True)


def test_a_result_folder_from_raw_counts_gives_its_labels(tmp_path):
    folder, out = STORED / "1-result", tmp_path / "labels.csv"
    assert cli.run(["predict", str(folder), str(STORED / "counts.npy"), "--out", str(out)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(out), pd.read_csv(folder / "labels.csv"), atol=1e-4)


def test_a_result_folder_that_lists_its_files_gives_its_labels(tmp_path):
    folder, out = STORED / "3-result", tmp_path / "labels.csv"
    assert cli.run(["predict", str(folder), str(STORED / "table.parquet"), "--out", str(out)]) == 0
    pd.testing.assert_frame_equal(read_predicted(out), pd.read_csv(folder / "labels.csv"), atol=1e-4)


def test_a_reviewed_model_keeps_its_names_and_what_was_measured():
    model = load(file := STORED / "3-auto-reviewed.safetensors")
    (revision,) = model.__fitted__.revisions
    assert (revision.n_answers, revision.n_checks, revision.accuracy[0]) == (12, 20, 1)
    site = pd.read_parquet(STORED / "table.parquet")["site"]
    assert model.map(stored_rows(file), confounder=site)["likeliest"].tolist() == ["ant", "bee", "cod"] * 100


def test_a_partitioned_result_opens_with_its_rows():
    model, table = load(STORED / "2-result"), pd.read_parquet(STORED / "table.parquet")
    parts = pd.read_parquet(STORED / "2-result" / "labelled_parts")
    np.testing.assert_array_equal(model.labels_, parts["cluster"])
    np.testing.assert_array_equal(model.predict(table, confounder=table["site"]), parts["cluster"])
    np.testing.assert_array_equal(model.cut(2).labels_, parts["k2"])


@pytest.mark.parametrize(("method", "code"), [(SCAB, 2), (FairMVC, 4), (DFC, 2), (Auto, 30)])
def test_a_checkpoint_goes_on(tmp_path, method, code):
    """On whole numbers, which every machine encodes alike."""
    kind, batch, steps = np.arange(90) % 3, np.arange(90) // 45, []
    X = 20.0 * np.eye(4)[kind] + 30 * batch[:, None] + np.arange(360).reshape(90, 4) % 7
    recipe = {"steps": 60, "hidden": (8,), "code": code, "learning_rate": 0.03}
    path = shutil.copy(STORED / f"1-{method.__method__.name}.checkpoint", tmp_path)
    model = method(3, recipe=recipe, device="cpu", random_state=0)
    unbroken = model.fit(X, confounder=batch).labels_
    model.set_params(checkpoint=path, progress=lambda done, _: steps.append(done)).fit(X, confounder=batch)
    assert steps[0] > 40 or method is Auto  # whose network has other clusters to learn now, and starts again
    assert metrics.accuracy(kind if method is SCAB else unbroken, model.labels_) == 1
