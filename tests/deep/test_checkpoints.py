import numpy as np
import pytest

from tests.methods.test_baselines import strokes
from tests.support import quick
from unconfound import DFC, SCAB, Auto, InputError
from unconfound.deep import checkpoints
from unconfound.io import model_file


@pytest.fixture(autouse=True)
def at_every_record(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)


def interrupted(model, X, batch, after):
    """Stops a fit after so many steps in all, and returns the list that later steps are noted in."""
    steps = []

    def progress(done, total):
        steps.append(done)
        if len(steps) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.set_params(progress=progress).fit(X, confounder=batch)
    return steps


@pytest.mark.parametrize("after", [5, 23])
@pytest.mark.parametrize("method", [SCAB, DFC])  # the last has several phases
def test_a_resumed_fit_is_the_unbroken_one(method, data, tmp_path, after):
    changes = {"steps": 30, "batch_size": 64}
    unbroken = quick(method, changes=changes).fit(data.X, confounder=data.batch)
    model = quick(method, changes=changes, checkpoint=tmp_path / "state")
    steps = interrupted(model, data.X, data.batch, after)
    model.fit(data.X, confounder=data.batch)
    assert steps == list(range(1, 31))
    np.testing.assert_array_equal(model.predict_proba(data.X), unbroken.predict_proba(data.X))
    assert model.history_ == unbroken.history_
    assert not list(tmp_path.iterdir())


def test_a_finished_training_is_not_done_again(tmp_path):
    images, batch = strokes(60)[0], np.arange(60) // 30
    unbroken = quick(Auto, 2, changes={"image_steps": 6}).fit(images, confounder=batch)
    model = quick(Auto, 2, changes={"image_steps": 6}, checkpoint=tmp_path / "state")
    steps = interrupted(model, images, batch, 7)  # at the first stage of the search
    np.testing.assert_array_equal(model.fit(images, confounder=batch).transform(images), unbroken.transform(images))
    assert steps == [1, 2, 3, 4, 5, 6, 1, 1, 2, 3]


def test_a_fit_with_no_network_removes_an_old_checkpoint_and_spares_any_other_file(data, tmp_path):
    path = tmp_path / "state"
    expected = quick(Auto).fit(data.X, confounder=data.batch)
    interrupted(quick(checkpoint=path), data.X, data.batch, 5)
    assert path.exists()
    model = quick(Auto, checkpoint=path).fit(data.X, confounder=data.batch)
    np.testing.assert_array_equal(model.predict_proba(data.X), expected.predict_proba(data.X))
    assert not path.exists()
    for write in (lambda: path.write_text("my notes"), lambda: expected.save(path)):
        write()
        content = path.read_bytes()
        model.fit(data.X, confounder=data.batch)
        assert path.read_bytes() == content
        path.unlink()


def test_a_checkpoint_of_other_data_or_settings_is_refused_and_spared(data, tmp_path):
    path = tmp_path / "state"
    interrupted(quick(checkpoint=path), data.X, data.batch, 5)
    stored = path.read_bytes()
    for model, X, batch in [
        (quick(checkpoint=path), data.X + 1e-9, data.batch),
        (quick(checkpoint=path), data.X, data.batch[::-1]),
        (quick(checkpoint=path, random_state=1), data.X, data.batch),
        (quick(checkpoint=path, changes={"code": 5}), data.X, data.batch),
    ]:
        with pytest.raises(InputError, match="no checkpoint of this fit"):
            model.fit(X, confounder=batch)
    assert path.read_bytes() == stored
    with pytest.raises(InputError, match="whole number"):
        quick(checkpoint=path, random_state=None).fit(data.X, confounder=data.batch)


def test_a_later_release_with_more_settings_goes_on(data, tmp_path):
    steps = interrupted(model := quick(checkpoint=tmp_path / "state"), data.X, data.batch, 5)
    content = model_file.read(model.checkpoint)[1]
    del content["settings"]["attraction"]
    model.checkpoint.write_bytes(model_file.to_bytes(content | {"release": "0.0.1"}))
    model.fit(data.X, confounder=data.batch)
    assert steps == list(range(1, 61))


def test_a_checkpoint_holds_the_real_device_and_sets_in_order(data, tmp_path):
    model = quick(checkpoint=tmp_path / "state", categorical=set("dcba"))
    interrupted(model, data.X, dict.fromkeys("abcd", data.batch), 5)
    settings = model_file.read(model.checkpoint)[1]["settings"]
    assert settings["device"] in ('"cpu"', '"cuda"')
    assert settings["categorical"] == '["a", "b", "c", "d"]'
