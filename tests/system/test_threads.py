import io
import threading
from functools import partial

import numpy as np
import pytest
import scipy.io
from threadpoolctl import threadpool_info

from tests.support import planted, quick
from unconfound import Auto
from unconfound.system import threads


@pytest.fixture
def allow(monkeypatch):
    """Sets the number of threads, whatever the machine and the environment have."""

    def set_to(n_threads):
        monkeypatch.setattr(threads, "_allowed", threads.ContextVar("allowed", default=n_threads))

    return set_to


def test_jobs_run_side_by_side_and_come_back_in_order(allow):
    allow(2)
    barrier = threading.Barrier(2, timeout=30)

    def meet(number):
        barrier.wait()
        return number

    assert threads.at_once(partial(meet, number) for number in range(2)) == [0, 1]


@pytest.mark.parametrize("failing", range(3))
def test_the_failure_of_any_job_is_raised(allow, failing):
    allow(2)
    with pytest.raises(ZeroDivisionError):
        threads.each_at_once(lambda number: 1 // (number - failing), range(3))


def test_the_libraries_get_their_threads_back():
    before = threadpool_info()
    inside = threads.each_at_once(lambda _: {each["num_threads"] for each in threadpool_info()} - {0}, range(2))
    assert inside == [{1}, {1}]
    assert threadpool_info() == before


def test_a_library_that_reports_no_threads_does_not_count():
    scipy.io.mmwrite(io.BytesIO(), np.eye(2))
    assert threads.each_at_once(abs, [-1, -2]) == [1, 2]


def test_a_fit_does_not_depend_on_the_number_of_threads(allow):
    data, results = planted(400, effect=3), []
    for n_threads in (1, 4):
        allow(n_threads)
        model = quick(Auto, 5, changes={"corrections": 6, "embedding_steps": 20}).fit(data.X, confounder=data.batch)
        results.append(model.predict_proba(data.X))
    np.testing.assert_allclose(*results, atol=1e-4)
