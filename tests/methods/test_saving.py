import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tests.support import QUICK, STORED, peak_bytes, planted, quick
from unconfound import DEC, DFC, InputError, load
from unconfound.io import model_file


@pytest.fixture(scope="module")
def saved_bytes(tmp_path_factory):
    data, path = planted(), tmp_path_factory.mktemp("model") / "model.safetensors"
    quick().fit(data.frame, confounder=data.batch).save(path)
    return path.read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.safetensors"


def test_a_loaded_model_is_the_saved_one(every_method, data, path):
    model = every_method(random_state=np.uint32(3), categorical=["confounder"]).fit(data.frame, confounder=data.batch)
    model.save(path)
    loaded = load(str(path))
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.labels_, model.labels_)
    np.testing.assert_array_equal(loaded.predict_proba(data.frame), model.predict_proba(data.frame))
    np.testing.assert_array_equal(clone(loaded).fit_predict(data.frame, confounder=data.batch), model.labels_)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("changes", [{}, {"components": None}, {"disentangling": False}])
def test_a_loaded_model_decodes_the_same(data, path, changes):
    model, to = (
        quick(changes=changes).fit(data.frame, confounder=data.batch),
        None if "disentangling" in changes else "b1",
    )
    model.save(path)
    np.testing.assert_array_equal(load(path).correct(data.frame, to), model.correct(data.frame, to))


def test_callbacks_and_generators_are_not_saved(data, path):
    quick(progress=lambda *_: None, random_state=np.random.RandomState(0)).fit(data.X, confounder=data.batch).save(path)
    assert (load(path).progress, load(path).random_state) == (None, None)


def test_a_file_that_names_a_gpu_predicts_without_one(any_method, data, path):
    model = any_method().fit(data.X, confounder=data.batch)
    model.set_params(device="cuda:7").save(path)
    np.testing.assert_array_equal(load(path).predict(data.X, confounder=data.batch), model.labels_)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_gives_the_same_labels_when_loaded(any_method, data, path):
    model = any_method(device="cuda").fit(data.X, confounder=data.batch)
    model.save(path)
    np.testing.assert_array_equal(load(path).predict(data.X, confounder=data.batch), model.labels_)


def test_an_unfitted_model_cannot_be_saved(path):
    with pytest.raises(NotFittedError):
        quick().save(path)


def test_arrays_of_any_layout_come_back(path):
    array = np.arange(12.0).reshape(3, 4)
    path.write_bytes(model_file.to_bytes({"views": [array.T, array[:, ::2], array[:0]]}))
    np.testing.assert_equal(model_file.read(path)[1], {"views": [array.T, array[:, ::2], array[:0]]})


@pytest.mark.parametrize("length", [0, 5, 200, -1])
def test_a_truncated_file_is_refused_by_name(saved_bytes, path, length):
    path.write_bytes(saved_bytes[:length])
    with pytest.raises(InputError, match=r"mine\.safetensors.*truncated"):
        load(path)


def test_a_flipped_bit_anywhere_is_refused_by_name(saved_bytes, path):
    rng = np.random.default_rng(0)
    for position in rng.integers(len(saved_bytes), size=400):
        altered = bytearray(saved_bytes)
        altered[position] ^= 1
        path.write_bytes(altered)
        with pytest.raises(InputError, match=r"mine\.safetensors"):
            load(path)


def test_a_newer_file_is_refused_by_name(path):
    safetensors.numpy.save_file({"0": np.ones(1)}, path, {"unconfound": json.dumps({"format_version": 99})})
    with pytest.raises(InputError, match=r"mine\.safetensors has format version 99.*Upgrade"):
        load(path)


@pytest.mark.parametrize("content", [pickle.dumps({"a": 1}), safetensors.numpy.save({"weights": np.ones(3)})])
def test_a_foreign_file_is_refused_by_name(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"mine\.safetensors"):
        load(path)


def test_a_method_is_looked_up_in_the_registry_only(path):
    path.write_bytes(model_file.to_bytes({"method": "os.system", "labels": np.ones(1)}))
    with pytest.raises(InputError, match=r"'os\.system', is not in this release"):
        load(path)


def test_a_model_file_cannot_name_a_path_to_write(saved_bytes, path):
    path.write_bytes(saved_bytes)
    content = model_file.read(path)[1]
    content["settings"]["checkpoint"] = "elsewhere"
    path.write_bytes(model_file.to_bytes(content))
    assert load(path).checkpoint is None


def test_a_model_with_another_methods_recipe_opens(data, path):
    model = DEC(3, recipe=QUICK[DFC], random_state=0).fit(data.X)
    model.save(path)
    assert load(path).recipe_ == load(path).recipe == model.recipe_


def many_long_levels(content):
    content["encoding"]["views"][0]["encoder"]["blocks"][1] |= {"column": "x" * 10_000, "levels": [""] * 10_000}


def recipes_that_broadcast(content):
    content["settings"]["recipe"], content["recipe"] = np.zeros((10_000, 1), bool), np.zeros((1, 10_000), bool)


def a_wide_span(content):
    content["centres"], content["state"]["effects"]["span"] = np.zeros((1_000, 1)), np.zeros((1, 10_000))


@pytest.mark.parametrize("forge", [many_long_levels, recipes_that_broadcast, a_wide_span])
def test_sizes_that_multiply_are_refused_before_they_do(path, forge):
    forge(content := model_file.read(STORED / "1-ruv.safetensors")[1])
    path.write_bytes(model_file.to_bytes(content, version=1))

    def refuse():
        with pytest.raises(InputError, match="not a usable model file"):
            load(path)

    assert peak_bytes(refuse) < 10_000_000


@pytest.mark.parametrize("content", [b"id,x\n1,2\n", safetensors.numpy.save({"weights": np.ones(3)}, {"format": "pt"})])
def test_a_file_that_is_no_model_is_never_replaced(saved_bytes, path, content):
    path.write_bytes(saved_bytes)
    model = load(path)
    for replaceable in (b"", saved_bytes[:100], saved_bytes):
        path.write_bytes(replaceable)
        model.save(path)
        assert load(path).names_ == model.names_
    path.write_bytes(content)
    with pytest.raises(InputError, match="exists and is not a model"):
        model.save(path)
    assert path.read_bytes() == content
