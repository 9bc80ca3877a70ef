"""A review's steps on disk: a line that says what they are about, and then a line of JSON for each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from unconfound.errors import InputError
from unconfound.review_page.steps import Step

_ANOTHER = "To start afresh, name another file with --answers."


class Subject(msgspec.Struct, frozen=True, tag_field="format", tag="unconfound review 1"):
    """Digests of the result and of the input, since a step knows a row only by its position."""

    result: str
    input: str


class Journal:
    """Steps are only ever added. A last line without its end was never confirmed, so it does not count."""

    def __init__(self, path: Path, subject: Subject) -> None:
        self.path = path
        self._heading = msgspec.json.encode(subject) + b"\n"
        content = path.read_bytes() if path.exists() else b""
        self._length = content.rfind(b"\n") + 1
        if not self._heading.startswith(content[: len(self._heading)]):
            raise InputError(f"{path} {_difference(content, subject)} {_ANOTHER}")
        self.steps = [self._step(*each) for each in enumerate(content.split(b"\n")[1:-1], 2)]

    def add(self, step: Step) -> None:
        """Write a step, and return only when it is on the disk."""
        text = (b"" if self._length else self._heading) + msgspec.json.encode(step) + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self._length)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self.path, self._length)  # or the next start would take a step that was refused
            raise
        self._length += len(text)
        self.steps.append(step)

    def _step(self, number: int, line: bytes) -> Step:
        try:
            step: Step = msgspec.json.decode(line, type=Step)
        except ValueError as error:
            raise InputError(f"Line {number} of {self.path} is damaged ({error}). Mend or delete that line.") from error
        return step


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Keep any other review from this journal. The system frees the lock if the process is killed."""
    try:
        lock = FileLock(path.resolve().with_name(f".{path.resolve().name}.lock")).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another review is writing to {path}. Use its page, or stop it first.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another file with --answers.") from error
    with lock:
        yield


def _difference(content: bytes, subject: Subject) -> str:
    try:
        found = msgspec.json.decode(content.partition(b"\n")[0], type=Subject)
    except ValueError:
        return "is not the answers of a review."
    other = "result" if found.result != subject.result else "input"
    return f"holds answers about another {other}. To go on with them, give the {other} that they were made for."
