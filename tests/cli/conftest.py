import math
import shlex
from dataclasses import dataclass

import pytest

from tests.support import QUICK
from unconfound import cli
from unconfound.model.method import Method
from unconfound.report import maps


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, small_forests):
    """Runs a command line in an empty folder, with no t-SNE and with small forests as probes.

    A quick recipe stands in for a method's default one. Any other, such as that of an effort, is used as it is.
    """
    recipes = {type(recipe): recipe for recipe in QUICK.values()}
    resolve = Method.recipe

    def recipe(method, settings):
        asked = resolve(method, settings)
        return recipes[method.recipe_type] if asked == method.recipe_type() else asked

    monkeypatch.setattr(Method, "recipe", recipe)
    monkeypatch.setattr(maps, "_FEWEST_FOR_TSNE", math.inf)
    monkeypatch.chdir(tmp_path)

    def run(line, expect=0):
        outcome = Outcome(cli.run(shlex.split(line)), *capsys.readouterr())
        assert outcome.code == expect, outcome.err
        return outcome

    return run


@pytest.fixture
def table(data, tmp_path):
    """The planted data, which is also saved as in.csv."""
    table = data.frame.assign(name=[f"{row:04}" for row in range(240)], batch=data.batch, kind=data.truth)
    table.to_csv(tmp_path / "in.csv", index=False)
    return table
