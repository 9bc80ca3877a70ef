import numpy as np
import pytest
from sklearn.cluster import KMeans

from unconfound import InputError, Inputs, load, metrics
from unconfound.encoding.signals import summaries


def waves():
    """Three pitches at random phases, on two devices that differ in gain and level."""
    rng = np.random.default_rng(0)
    pitch, device = np.arange(240) % 3, rng.integers(2, size=240)
    angles = 2 * np.pi * np.take([2, 6, 20], pitch)[:, None, None] * np.arange(64) / 64
    X = np.sin(angles + rng.uniform(0, 7, (240, 2, 1))) + rng.normal(0, 0.2, (240, 2, 64))
    return X * (1 + 3 * device[:, None, None]) + device[:, None, None], pitch, device


def test_windows_are_clustered_by_their_spectra(own_method, tmp_path):
    X, pitch, device = waves()
    own_method().fit(X, confounder=device).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert metrics.accuracy(pitch, model.predict(X)) > 0.97
    assert metrics.accuracy(pitch, KMeans(3, n_init=3, random_state=0).fit_predict(X.reshape(240, -1))) < 0.6
    with pytest.raises(InputError, match=r"64 × 2 features, .* expecting 2 × 64"):
        model.predict(X.swapaxes(1, 2))
    assert own_method(inputs=Inputs(matrix="pixels")).fit(X, confounder=device).inputs_ == {"X": "plain"}


def test_summaries_equal_a_naive_transform():
    x = np.random.default_rng(0).normal(3, 2, 128)
    tapered = (x - x.mean()) * np.hamming(128)
    power = [abs(np.mean(tapered * np.exp(-2j * np.pi * k * np.arange(128) / 128))) ** 2 for k in range(65)]
    bands = [sum(power[low:high]) for low, high in [(1, 2), (2, 4), (4, 8), (8, 16), (16, 32), (32, 65)]]
    np.testing.assert_allclose(summaries(x[None, None], np.zeros(1))[0], [x.mean(), *np.log([x.var(), *bands])])
