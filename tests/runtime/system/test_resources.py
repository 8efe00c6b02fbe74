import os
import pwd
import tempfile
from pathlib import Path

import pytest

from gradloom.runtime.system import resources, settings

V2 = {
    "/proc/self/cgroup": "0::/jobs/7",
    "/proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda rw\n"
    "2 1 0:2 / /groups rw shared:4 - cgroup2 cgroup2 rw",
}
V1 = {
    "/proc/self/cgroup": "3:memory:/box/jobs/7\n2:cpu,cpuacct:/box/jobs/8\n1:cpuset:/other",
    "/proc/self/mountinfo": "2 1 0:2 /box /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "3 1 0:3 /box /groups/memory rw - cgroup cgroup rw,memory",
}
SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


def old_quota(group, microseconds):
    return {f"{group}/cpu.cfs_quota_us": microseconds, f"{group}/cpu.cfs_period_us": "100000"}


@pytest.fixture
def system(monkeypatch):
    """The files of a machine with 8 CPUs, 9000 bytes of memory and 100 of swap."""
    files = {}
    monkeypatch.delenv(settings.THREADS, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    monkeypatch.setattr(resources, "_memory_and_swap", lambda: (9000, 100))
    monkeypatch.setattr(resources, "_read", lambda path: files.get(path, ""))
    return files


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 8),
        (V2 | {"/groups/cpu.max": "max 100000"}, 8),
        (V2 | {"/groups/cpu.max": "250000 100000"}, 3),
        (V2 | {"/groups/cpu.max": "6400000 100000"}, 8),
        (V2 | {"/groups/jobs/7/cpu.max": "1000 100000"}, 1),
        (V2 | {"/groups/jobs/7/cpu.max": "5 1", "/groups/jobs/cpu.max": "2 1"}, 2),
        (V2 | {"/groups/jobs/8/cpu.max": "1 1"}, 8),
        (V1 | old_quota("/groups/cpu", "200000"), 2),
        (V1 | old_quota("/groups/cpu", "-1"), 8),
        (V1 | old_quota("/groups/cpu/jobs/8", "-1") | old_quota("/groups/cpu/jobs", "300000"), 3),
        ({SIBLINGS.format(n): f"{n % 4},{n % 4 + 4}" for n in range(8)}, 4),
    ],
)
def test_threads_follow_affinity_cores_and_every_quota(system, files, threads):
    system.update(files)
    assert resources.thread_count() == threads


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, 9100),
        (V2 | {"/groups/jobs/7/memory.max": "max", "/groups/jobs/memory.max": "500"}, 600),
        (V2 | {"/groups/jobs/7/memory.max": "300", "/groups/memory.max": "500"}, 400),
        (V1 | {"/groups/memory/jobs/7/memory.limit_in_bytes": "700"}, 800),
        (V1 | {"/groups/memory/memory.limit_in_bytes": str(1 << 62)}, 9100),
    ],
)
def test_memory_follows_the_strictest_group(system, files, limit):
    system.update(files)
    assert resources.memory_limit() == limit


def test_a_user_without_a_home_has_a_cache_folder(monkeypatch):
    for name in (settings.CACHE, "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert resources.cache_folder().parent == Path(tempfile.gettempdir())
