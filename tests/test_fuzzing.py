import os
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.parametrize(("name", "rounds"), [("texts", 60), ("models", 100)])
def test_hostile_input_is_refused_within_a_cap_on_memory_and_time(name, rounds):
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", name, str(rounds), "0"],
        cwd=Path(__file__).parents[1],
        env=os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3_000:]
    assert {"taken", "refused"} <= set(literal_eval(done.stdout))
