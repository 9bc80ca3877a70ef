"""Every task by name, and the named sets of them."""

from benchmarks import generated, tasks

TASKS = tasks.TASKS | generated.DEVELOPMENT | generated.HELD_OUT
SETS = {
    "confounded": tasks.CONFOUNDED,
    "real": tasks.REAL,
    "more": tasks.MORE,
    "multi_view": tasks.MULTI_VIEW,
    "shuffled": tasks.SHUFFLED,
    "development": generated.DEVELOPMENT,
    "held_out": generated.HELD_OUT,
}
