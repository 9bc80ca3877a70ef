"""Any mix of flags gives a whole result, or a message and nothing."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import SHARED
from unconfound import cli

CHOICES = [
    ["--confounder batch", "--sensitive batch", "--confounder batch --confounder a_level", "--sensitive kind"],
    ["-k 1", "-k 3", "-k 3", "-k 2-4"],
    ["", "--id name", "--drop name"],
    ["", "", "--max-gap 0.1", "--min-ratio 0.7 --intersections"],
    ["", "--scale none", "--scale columns", "--categorical kind"],
    ["", "", "--view one=b_level:d_level --view two=e_level,f_level", "--drop '[g-h]*'"],
    ["", "", "", "--stability 1", "--keep h_level", "--correct-to b1", "--strength 1", "--truth name"],
]


@pytest.mark.parametrize("method", SHARED)
def test_any_mix_of_flags(run, table, method, capsys):
    rng, codes = np.random.default_rng(list(method.encode())), []
    while codes.count(0) < 2:
        flags = " ".join(map(rng.choice, CHOICES))
        codes.append(cli.run(shlex.split(f"cluster in.csv --method {method} --out out --no-report {flags}")))
        assert len(codes) < 20
        if codes[-1]:
            assert (codes[-1], Path("out").exists()) == (2, False), flags
            assert "Error: " in capsys.readouterr().err
            continue
        labels = pd.read_csv("out/labels.csv")
        run("predict out in.csv --out out/again.csv")
        stayed = ~labels.get("moved", pd.Series(method == "ruv", labels.index))
        assert len(labels) == len(table)
        assert (pd.read_csv("out/again.csv").cluster == labels.cluster)[stayed].all(), flags
        shutil.rmtree("out")
