"""What holds for every method, on any shape, type and container of data and under any settings."""

import os
import warnings

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tests.support import BARELY, SHARED, quick, shares
from unconfound import InputError, UnconfoundWarning, load
from unconfound.estimator.classes import ESTIMATORS

CONTAINERS = {
    "array": np.asarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, 1)[:, ::2],
    "lists": np.ndarray.tolist,
    "csr": lambda X: sparse.csr_matrix(X.astype(float)),
    "coo": lambda X: sparse.coo_array(X.astype(float)),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X.astype(float)).convert_dtypes(),
    "polars": lambda X: polars.DataFrame(X.astype(float), orient="row"),
    "views": lambda X: {"first": X[:, :1], "all": X},
    "images": lambda X: np.repeat(X[:, :, None], 2, 2),
}
CONFOUNDERS = {
    "none": lambda codes: None,
    "numbers": np.asarray,
    "booleans": lambda codes: codes > 0,
    "text": lambda codes: [f"g{code}" for code in codes],
    "categories": pd.Categorical,
    "partly known": lambda codes: np.where(np.arange(len(codes)) % 4 == 3, None, codes),
    "continuous": lambda codes: codes + np.linspace(0.1, 0.9, len(codes)),
    "several": lambda codes: {"a": codes, "b": np.arange(len(codes)) % 2},
}
TYPES = ["float64", "float32", "float16", "int64", "uint8", "bool"]


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))  # Hypothesis' own first choices are all the simplest
    shape, kind = (rng.choice([2, 5, 13, 40, 90]), rng.choice([1, 2, 3, 17, 70])), rng.choice(TYPES)
    X = rng.poisson(rng.choice([0.05, 1, 30]), shape).astype(kind)
    X = X * 10.0 ** rng.choice([-20, 0, 20]) if kind == "float64" else X
    X = X[rng.integers(2, size=len(X))] if rng.random() < 0.15 else X
    options = {"n_clusters": [1, 2, 3, 5, "2-3"][rng.integers(5)], "scale": rng.choice(["auto", "columns", "none"])}
    options |= [{}, {}, {"max_gap": 0.2}, {"min_ratio": 0.5}][rng.integers(4)]
    codes = rng.permutation(len(X)) % rng.integers(1, 4)
    return X, rng.choice(list(CONTAINERS)), codes, rng.choice(list(CONFOUNDERS)), options


@pytest.mark.parametrize("method", [ESTIMATORS[name] for name in SHARED], ids=SHARED)
def test_a_fit_is_refused_clearly_or_keeps_the_contract(method, tmp_path):
    fits = []

    @settings(max_examples=int(os.environ.get("UNCONFOUND_EXAMPLES", 16)))
    @given(cases())
    def check(case):
        X, container, codes, kind, options = case
        contain, confounder = CONTAINERS[container], CONFOUNDERS[kind](codes)
        model = quick(method, changes=BARELY, **options)
        if method.__method__.variants:
            model.set_params(variant=method.__method__.variants[len(X) % 2])
        before = X.copy()
        try:
            labels = model.fit(contain(X), confounder=confounder).labels_
        except InputError:
            return
        fits.append(case)
        np.testing.assert_array_equal(X, before)
        assert labels.shape == (len(X),)
        assert set(labels) <= set(range(model.n_clusters_))

        chances = model.predict_proba(contain(X))
        assert np.isfinite(model.transform(contain(X))).all()
        np.testing.assert_allclose(chances.sum(1), 1)
        np.testing.assert_allclose(model.predict_proba(contain(X[::-2])), chances[::-2], atol=1e-4)
        if model.balance_ is None:
            np.testing.assert_array_equal(model.predict(contain(X), confounder=confounder), labels)
        elif kind in ("numbers", "text", "categories", "several"):
            inside, overall = shares(labels, codes)
            assert (inside - overall).abs().max(axis=None) <= options.get("max_gap", 1) + 1e-9
            assert (inside / overall).min(axis=None) >= options.get("min_ratio", 0) - 1e-9
        model.save(tmp_path / "model")
        np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(contain(X)), chances)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UnconfoundWarning)
        check()
    assert len(fits) >= 8
