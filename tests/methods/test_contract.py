"""Every method is a scikit-learn estimator, and keeps to itself."""

import numpy as np
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import unconfound
from tests.support import BARELY, SHARED, quick
from unconfound.estimator.classes import ESTIMATORS

NOT_A_CLASSIFIER = "it takes whatever has predict_proba for a classifier; test_inputs.py covers sparse input"
EXCEPTIONS = dict.fromkeys(["check_estimator_sparse_array", "check_estimator_sparse_matrix"], NOT_A_CLASSIFIER)
EXCEPTIONS |= dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "as in KMeans, a weight is like repeating the row only up to the random draws",
)


@pytest.mark.filterwarnings("ignore::unconfound.errors.UnconfoundWarning")  # the checks pass no confounder
@parametrize_with_checks([quick(ESTIMATORS[name]) for name in SHARED], expected_failed_checks=lambda _: EXCEPTIONS)
def test_estimator_checks(estimator, check):
    needs_good_clusters = check.func.__name__ == "check_clustering"
    check(estimator if needs_good_clusters else quick(type(estimator), changes=BARELY))


def test_a_pipeline_passes_the_confounder_by_step_name_or_by_routing(any_method, data):
    expected = any_method().fit(StandardScaler().fit_transform(data.X), confounder=data.batch).labels_
    pipeline = make_pipeline(StandardScaler(), any_method())
    step = pipeline.steps[-1][0]
    np.testing.assert_array_equal(clone(pipeline).fit_predict(data.X, **{f"{step}__confounder": data.batch}), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(
            clone(pipeline).fit(data.X, confounder=data.batch).predict(data.X, confounder=data.batch), expected
        )


def test_fit_transform_and_pandas_output(any_method, data):
    model, frame = any_method().set_output(transform="pandas"), data.frame.add_prefix("r", axis=0)
    embedding = model.fit_transform(frame, confounder=data.batch)
    assert embedding.shape == (240, model.cluster_centers_.shape[1])
    assert embedding.index.equals(frame.index)
    np.testing.assert_array_equal(model.predict(frame, confounder=data.batch), model.labels_)


def test_a_fit_prints_nothing_and_leaves_global_randomness_alone(any_method, data, capfd, monkeypatch):
    monkeypatch.setattr(np.random.bit_generator, "randbits", lambda _: 0)  # so that an unseeded fit repeats
    before = torch.get_rng_state(), np.random.get_state()[1:3]  # noqa: NPY002
    any_method(random_state=None).fit(data.X, confounder=data.batch)
    assert torch.equal(before[0], torch.get_rng_state())
    np.testing.assert_equal(before[1], np.random.get_state()[1:3])  # noqa: NPY002
    assert capfd.readouterr() == ("", "")


def test_every_method_is_exported():
    assert all(getattr(unconfound, method.__name__) is method for method in ESTIMATORS.values())
