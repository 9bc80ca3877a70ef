"""The work of `unconfound review`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from unconfound import storage
from unconfound.api.review import Review
from unconfound.estimator.classes import estimator_of
from unconfound.evaluation.assessment import Assessment
from unconfound.io import results
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.review_page.journal import Journal, Subject, held
from unconfound.review_page.scene import Scene
from unconfound.review_page.server import Server, listening
from unconfound.review_page.session import Session
from unconfound.workflow.cluster import write_revised
from unconfound.workflow.inputs import origin_of, read_again
from unconfound.workflow.outputs import RunOptions, result_publisher
from unconfound.workflow.refit import is_of_a_sensitive_attribute


def beside(result: Path, ending: str) -> Path:
    """Name a path next to a result, such as result-reviewed."""
    folder = result.parent if result.name == results.MODEL else result
    return Path(f"{folder.resolve() if folder.name in ('', '..') else folder}-{ending}")


@contextmanager
def reviewing(
    result: Path,
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    answers: Path,
    out: Path,
    options: RunOptions,
    port: int,
) -> Iterator[Server]:
    """Make the server of a review, at the point where the earlier `answers` end. Its "Finish" writes to `out`."""
    inputs = [path, *columns.files()]
    publisher = result_publisher(out, [*inputs, answers], options, model=result)
    fitted = storage.read(result)
    options = replace(options, sensitive=is_of_a_sensitive_attribute(fitted, result))
    with held(answers), listening(port) as listener:
        data = read_again(fitted, path, reading, columns)
        origin = origin_of(inputs, options)
        review = Review(estimator_of(fitted), data if fitted.variables else replace(data, confounder=None))
        # Not the model's file, which changes when its clusters are named.
        labels = hashlib.sha256(np.array([fitted.labels, fitted.leaves], "<i8").tobytes()).hexdigest()
        journal = Journal(answers, Subject(labels, " ".join(origin.checksums.values())))

        def publish() -> Assessment:
            return write_revised(review.__result__(), data, origin, path, publisher, options)

        yield Server(Session(review, Scene(review.__start__, data), journal), listener, publish, out)
