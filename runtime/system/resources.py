"""The cores and the memory that this process may use."""

import math
import os
import resource
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath

from gradloom.runtime.system import settings

_sharing = [1, 1]
"""The ranks that may run on this one's cores, and all those on its host."""


def thread_count() -> int:
    """`loky.cpu_count` misses nested groups, and merges two limits that ranks share differently."""
    if threads := settings.current().threads:
        return threads
    cores, quota = len({_core_of(cpu) for cpu in allowed_cpus()}) // _sharing[0], _quota()
    return max(1, min(cores, quota // _sharing[1]) if quota else cores)


def cache_folder() -> Path:
    import platformdirs

    try:
        return settings.current().cache or platformdirs.user_cache_path("gradloom")
    except RuntimeError:  # Some containers run as a user who has no home.
        return Path(tempfile.gettempdir(), f"gradloom-cache-{os.geteuid()}")


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def share_cores(rivals: int, on_host: int) -> None:
    _sharing[:] = rivals, on_host


def memory_limit() -> int:
    """Bytes: what the machine has with its swap, or what a limit allows if that is less."""
    names = "memory.max", "memory.limit_in_bytes"
    texts = [_read(f"{group}/{name}") for group in _control_groups("memory") for name in names]
    sizes = [int(text) for text in texts if text.isdecimal()]
    installed, swap = _memory_and_swap()
    physical = min([installed, *sizes]) + swap
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return physical if allowed == resource.RLIM_INFINITY else min(physical, allowed)


@cache
def _memory_and_swap() -> tuple[int, int]:
    import psutil

    with warnings.catch_warnings(action="ignore"):  # Of other figures, which sandboxes withhold.
        return psutil.virtual_memory().total, psutil.swap_memory().total


def _core_of(cpu: int) -> str:
    """Two hardware threads of a core share its multipliers and caches, so one is enough."""
    return _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def _quota() -> int | None:
    """The cores' worth of time that the strictest control group allows."""
    quotas = []
    for group in _control_groups("cpu"):
        old = (_read(f"{group}/cpu.cfs_{name}_us") for name in ("quota", "period"))
        words = (_read(f"{group}/cpu.max") or " ".join(old)).split()
        if len(words) == 2 and all(word.isdecimal() for word in words):
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _control_groups(controller: str) -> Iterator[PurePath]:
    """The folders of this process's group and of all above it, in versions 1 and 2.

    psutil reads no control group, and loky only the topmost.
    """
    lines = (line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines())
    own = {name: PurePath(path) for _, names, path in lines for name in names.split(",")}
    for line in _read("/proc/self/mountinfo").splitlines():
        (root, folder), (kind, *_, options) = line.split()[3:5], line.partition(" - ")[2].split()
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            group = own.get(controller if kind == "cgroup" else "", PurePath(root))
            # A container may have only its own part of the tree mounted.
            below = group.relative_to(root) if group.is_relative_to(root) else PurePath()
            yield from (folder / part for part in (below, *below.parents))


def _read(path: str) -> str:
    try:
        return os.fsdecode(Path(path).read_bytes()).strip()
    except OSError:
        return ""
