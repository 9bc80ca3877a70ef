"""A fit does each piece of work once, and a transform needs no heavy library."""

import pickle
import subprocess
import sys
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from tests.support import mixed
from unconfound import Inputs
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset, NamedMatrix, checked_matrix
from unconfound.data.matrices import dense
from unconfound.encoding import cells, numbers, signals
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError


def fit(X, scale="auto", *, allow_missing=False):
    dataset = Dataset.of(X)
    choices = Choices(scale, Inputs(image_encoder="pixels", image_size=4), {}, allow_missing)
    return Encoding.fit(dataset, Confounder.read(None, dataset.shape), choices)


def every_kind_of_view():
    rng = np.random.default_rng(0)
    table, _, _ = mixed(60)
    return {
        "table": table,
        "text": table.astype(str),
        "numbers": rng.normal(size=(60, 5)),
        "sparse": sparse.random_array((60, 8), density=0.5, format="csr", random_state=rng),
        "pixels": rng.random((60, 4, 4)),
        "signals": rng.normal(size=(60, 2, 32)),
        "counts": NamedMatrix(rng.poisson(1, (60, 120)), [f"gene{number}" for number in range(120)]),
    }


def spy(monkeypatch, owner, name):
    watched = Mock(wraps=getattr(owner, name))
    monkeypatch.setattr(owner, name, watched)
    return watched


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{row}.png" for row in range(60)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).save(path)
    return pd.DataFrame({"photo": [str(path) for path in paths], "size": rng.normal(size=60)})


@pytest.mark.parametrize("allow_missing", [False, True])
@pytest.mark.parametrize("scale", ["auto", "columns", "none"])
def test_a_fit_gives_the_matrices_that_a_transform_does(photos, scale, allow_missing):
    views = every_kind_of_view() | {"photos": photos}
    encoding, fitted = fit(views, scale, allow_missing=allow_missing)
    read = {"number", "date", "category", "image", "plain", "signals", "counts"}
    assert set(encoding.treatments().values()) == {*read, "set aside: identifier"}
    for from_fit, replayed in zip(fitted, encoding.transform(Dataset.of(views), "the model"), strict=True):
        np.testing.assert_array_equal(dense(from_fit), dense(replayed), strict=True)


def test_a_fit_decodes_each_image_once(photos, monkeypatch):
    opened = spy(monkeypatch, Image, "open")
    fit(photos)
    assert Counter(str(call.args[0]) for call in opened.call_args_list) == dict.fromkeys(photos.photo, 1)


def test_a_fit_parses_each_column_of_text_once(monkeypatch):
    table = every_kind_of_view()["text"]
    trimmed = spy(monkeypatch, cells, "as_text")
    parsed = spy(monkeypatch, cells, "parse_numbers")
    dates = spy(monkeypatch, cells, "_parse_dates")
    scaled = spy(monkeypatch, numbers, "_soft_clip")
    fit(table)
    for step in (trimmed, parsed):
        assert Counter(call.args[0].name for call in step.call_args_list) == dict.fromkeys(table, 1)
    assert dates.call_count == 1
    assert scaled.call_count == 1


def test_a_fit_summarises_signals_once(monkeypatch):
    summarised = spy(monkeypatch, signals, "summaries")
    fit(every_kind_of_view()["signals"])
    assert summarised.call_count == 1


TRANSFORM = """
import pickle, sys
import unconfound.algorithms.effects, unconfound.data.confounder, unconfound.encoding.views

encoding, dataset = pickle.load(sys.stdin.buffer)
encoding.transform(dataset, "the model")
print(*sys.modules)
"""


def test_a_transform_imports_no_heavy_library():
    views = every_kind_of_view()
    encoding, _ = fit(views)
    job = pickle.dumps((encoding, Dataset.of(views)))
    finished = subprocess.run([sys.executable, "-c", TRANSFORM], input=job, stdout=subprocess.PIPE, check=True)
    imported = set(finished.stdout.decode().split())
    assert "unconfound.encoding.counts" in imported
    assert not imported & {"torch", "sklearn.decomposition", "sklearn.ensemble", "sklearn.cluster", "PIL"}


DAYS = pd.date_range("2024-01-01", periods=60)
NO_NUMBERS = {
    "dates": DAYS,
    "dates with a zone": DAYS.tz_localize("UTC"),
    "Python's dates": DAYS.date,
    "durations": DAYS - DAYS[0],
    "periods": DAYS.to_period(),
    "intervals": pd.cut(np.arange(60), 2),
    "words": ["a", "b"] * 30,
    "categories": pd.Categorical(["a", "b"] * 30),
}


@pytest.mark.parametrize("kind", NO_NUMBERS)
def test_a_column_that_holds_no_numbers_is_named_where_a_matrix_is_needed(kind):
    matrix = np.random.default_rng(0).normal(size=(60, 3))
    encoding, _ = fit(matrix)
    table = pd.DataFrame(matrix, columns=["a", "b", "odd"]).assign(odd=NO_NUMBERS[kind])
    only_odd = table.assign(a=table["odd"], b=table["odd"])
    with pytest.raises(InputError, match=r"fitted on a matrix.* Column 'odd' holds .* Drop the column"):
        encoding.transform(Dataset.of(table), "the model")
    with pytest.raises(InputError, match="Column 'a' holds"):
        encoding.transform(Dataset.of(only_odd), "the model")
    with pytest.raises(InputError, match="Column 'odd' holds"):
        checked_matrix(table)
    with pytest.raises(InputError, match="An array must hold numbers"):
        Dataset.of(table.to_numpy())


def test_a_gap_in_a_nullable_column_is_a_gap_in_the_matrix():
    matrix = np.arange(180.0).reshape(60, 3)
    table = pd.DataFrame(matrix, columns=["a", "b", "c"]).astype({"c": "Int64"})
    table.loc[7, "c"] = pd.NA
    encoding, _ = fit(matrix, allow_missing=True)
    (encoded,) = encoding.transform(Dataset.of(table), "the model")
    assert np.argwhere(np.isnan(encoded)).tolist() == [[7, 2]]
    encoding, _ = fit(matrix)
    with pytest.raises(InputError, match="row 7, column 'c' holds a missing value"):
        encoding.transform(Dataset.of(table), "the model")
