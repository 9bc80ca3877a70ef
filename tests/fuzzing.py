"""Hostile text and model files, under capped memory and time: `python -m tests.fuzzing NAME ROUNDS SEED`."""

import copy
import random
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from tests.support import STORED, stored_rows
from unconfound import InputError, load
from unconfound.io import model_file
from unconfound.io.selection import select
from unconfound.model.counts import counts_allowed

MEBIBYTES, SECONDS = 1_024, 10  # to spare, and of processor time for one case
HUGE = 50_000  # its square does not fit
VALUES = [0, -1, 3, 10**4, 10**8, 10**9, 10**30, 10**400, 1e308, float("nan"), True, None, "", "os.system", "x" * HUGE]
VALUES += [[], {}, [10**9], [10**4] * 3, [1] * 10**6, {"part": "builtins.eval"}, {"$array": "0"}]
VALUES += [
    np.ones(shape, np.float32) for shape in [(), (HUGE,), (HUGE, 1), (1, HUGE), (HUGE, 1, 1), (0, 10**9), (10**9, 0)]
]
PIECES = [*",:-*?[]!^\\|&~ 0123456789²٣\0\n", "..", "a", "c_1", "auto", "\udc80"]


@contextmanager
def watched(case):
    """The timer has no handler, so it ends the process even inside a library."""
    print(str(case)[:300].encode(errors="replace"), file=sys.stderr, flush=True)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)


def texts(rng, rounds):
    columns, outcomes = ["a" * 200, *(f"c_{number}" for number in range(1_000))], Counter()
    for _ in range(rounds):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 5)))
        for typed in (text, text * rng.choice([3, 200, 100_000 // len(text)])):
            with watched(typed):
                try:
                    assert set(select(typed, columns)) <= set(columns)
                    outcomes["taken"] += 1
                except InputError:
                    outcomes["refused"] += 1
                with suppress(InputError):
                    assert 1 <= np.min(counts := counts_allowed(typed)) <= np.max(counts) <= 1_000
    return outcomes


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    return [path] * bool(path) + [place for key, item in items for place in places(item, (*path, key))]


def models(rng, rounds):
    """Any field of a stored model gets a hostile value, under a right checksum."""
    outcomes, originals = Counter(), [(file, *model_file.read(file)) for file in sorted(STORED.glob("*.safetensors"))]
    with tempfile.TemporaryDirectory() as folder:
        for file, _, _ in list(originals):  # and each as this release would write it
            load(file).save(Path(folder, "again"))
            originals.append((file, *model_file.read(Path(folder, "again"))))
        for _ in range(rounds):
            (file, version, content), forged = copy.deepcopy(rng.choice(originals)), Path(folder, "forged")
            changes = []
            for _ in range(rng.randint(1, 2)):
                (*parents, key), value, holder = rng.choice(places(content)), rng.choice(VALUES), content
                for parent in parents:
                    holder = holder[parent]
                holder[key] = copy.copy(value)
                changes.append((*parents, key, getattr(value, "shape", str(value)[:20])))
            forged.write_bytes(model_file.to_bytes(content, version))
            with watched((file.name, changes)):
                outcomes[_use(forged, stored_rows(file, 20))] += 1
    return outcomes


def _use(file, rows):
    """Opening may only refuse. A forgery that opens may fail in any way, but for want of memory."""
    try:
        model = load(file)
    except InputError as error:
        assert "allocate" not in str(error)  # noqa: PT017
        return "refused"
    try:
        model.predict(rows)
    except Exception as error:
        assert not isinstance(error, MemoryError) and "allocate" not in str(error)  # noqa: PT017, PT018
        return "failed"
    return "taken"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    limit = psutil.Process().memory_info().vms + MEBIBYTES * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    name, rounds, seed = sys.argv[1:]
    print(dict({"texts": texts, "models": models}[name](random.Random(seed), int(rounds))))
