import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.claims.bench import Bench
from tests.support import never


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
