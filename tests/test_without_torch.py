"""What the core install can do. Importing torch fails in the process that runs this file as a script."""

import os
import subprocess
import sys
from pathlib import Path


class NoTorch:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)


def use_the_core(folder):
    import numpy as np
    import pytest

    from tests.support import STORED, never, planted, stored_rows
    from unconfound import ISM, RUV, SCAB, Auto, FairMVC, InputError, PlainKMeans, audit, cli, describe, load, metrics

    os.chdir(folder)
    data = planted(effect=1)
    former = {"steps": 200, "hidden": (64,), "embedding_steps": 50, "restarts": 1, "rounds": 2}
    for model in (Auto(), Auto(3, recipe=former), Auto(3, effort="thorough"), RUV(), PlainKMeans(3), ISM(3)):
        model.set_params(random_state=0).fit(data.X, confounder=data.batch).save("model")
        assert metrics.accuracy(data.truth, model.labels_) > 0.95, model
        np.testing.assert_array_equal(load("model").predict(data.X, confounder=data.batch), model.labels_)
    assert audit(model, data.batch, X=data.X, stability=1).leakage < 0.05
    assert len(describe(model.labels_, data.frame))

    data.frame.assign(batch=data.batch).to_csv("in.csv", index=False)
    assert cli.run(["cluster", "in.csv", "--confounder", "batch", "--out", "out"]) == 0
    assert Path("out/report.html").stat().st_size

    stored = sorted(STORED.glob("*.safetensors"))
    assert stored
    for file in stored:
        model, rows = load(file), stored_rows(file)
        assert len(set(model.predict(rows))) > 1, file.name

    views = [data.X[:, :4], data.X[:, 4:]]
    for model in (SCAB(3), FairMVC(3), RUV(3, variant="latent"), Auto(3, effort="thorough")):
        with pytest.raises(InputError, match=r'pip install ".\[deep\]"'):
            model.set_params(progress=never).fit(views, confounder=data.batch)
    print("All done.")


def test_all_but_training_a_network_works_without_torch(tmp_path):
    command = [sys.executable, "-m", __name__, tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.stdout.endswith("All done.\n"), run.stderr


if __name__ == "__main__":
    sys.meta_path.insert(0, NoTorch())
    use_the_core(sys.argv[1])
