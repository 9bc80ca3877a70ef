"""Refusing a job that cannot fit, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from unconfound.errors import InputError

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class _Accounts:
    """Where one version of Linux's control groups records a group's memory."""

    mount: str
    limit: str
    usage: str
    caches: tuple[str, ...]  # entries of memory.stat that count as used, but are given up on demand


_VERSION_1 = _Accounts(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")
)
_VERSION_2 = _Accounts("", "memory.max", "memory.current", ("inactive_file", "active_file"))


def require_memory(needed: int, job: str, remedy: str) -> None:
    """`needed` is in bytes."""
    on_machine = psutil.virtual_memory().available
    free = min([on_machine, *_room_under_limits()])
    if needed > free:
        where = " under the limit of this container or job" if free < on_machine else ""
        raise InputError(
            f"{job} needs about {needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} is free{where}. {remedy}"
        )


def _room_under_limits() -> Iterator[int]:
    """The bytes left in each control group that holds this process and has a limit."""
    if not _MEMBERSHIPS.exists():
        return
    for line in _MEMBERSHIPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        accounts = _VERSION_1 if controllers else _VERSION_2
        group = PurePosixPath(name.lstrip("/"))
        # A parent's limit binds too, and a container sees its own group at the top.
        for holder in (group, *group.parents):
            with suppress(OSError, ValueError):  # the group is out of sight, or its limit is "max"
                yield _room(_GROUPS / accounts.mount / holder, accounts)


def _room(group: Path, accounts: _Accounts) -> int:
    limit = int((group / accounts.limit).read_text())
    used = 0
    with suppress(OSError):  # some sandboxes show only the limit
        used = int((group / accounts.usage).read_text())
        entries = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(entries.get(name, 0)) for name in accounts.caches)
    return max(limit - used, 0)
