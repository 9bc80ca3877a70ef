from types import SimpleNamespace

import psutil
import pytest

from unconfound import InputError
from unconfound.system import memory

GIB = 2**30
VERSION_1 = {
    "memory.limit_in_bytes": 4 * GIB,
    "memory.usage_in_bytes": 3 * GIB,
    "memory.stat": f"total_inactive_file {GIB}",
}
VERSION_2 = {"memory.max": 4 * GIB, "memory.current": 3 * GIB, "memory.stat": f"anon 5\ninactive_file {GIB}"}


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        ("0::/", {".": VERSION_2}, 2),
        ("0::/job/step", {"job": VERSION_2, "job/step": {"memory.max": "max"}}, 2),
        ("5:cpu:/other\n4:memory:/docker/abc\n0::/", {"memory": VERSION_1}, 2),
        ("4:cpu,memory:/job", {"memory/job": VERSION_1, "memory": {"memory.limit_in_bytes": 2**63}}, 2),
        ("0::/", {".": {"memory.max": 4 * GIB}}, 4),
        ("0::/", {".": {"memory.max": "max"}}, 64),
        (None, {}, 64),
    ],
)
def test_the_tightest_limit_counts_and_caches_do_not(tmp_path, monkeypatch, membership, groups, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    memory.require_memory(free * GIB, "It", "")
    with pytest.raises(InputError, match=f"{free}.0 is free") as refusal:
        memory.require_memory(free * GIB + 1, "It", "")
    assert ("container" in str(refusal.value)) == (free < 64)
