import gc
import weakref
from types import SimpleNamespace

from unconfound.streaming.runner import Part, Runner


def test_what_chunks_leave_in_cycles_does_not_pile_up():
    held = weakref.WeakSet()

    def job(chunk, place):
        def cycle():
            return cycle

        held.add(cycle)
        return len(held)

    chunks = [SimpleNamespace(ids=[0])] * 40
    gc.disable()  # the command all but does
    try:
        counts = [each.result for each in Runner().each([job], [Part("rows", len(chunks), iter, chunks)])]
    finally:
        gc.enable()
    assert len(counts) == 40
    assert max(counts) <= 4
