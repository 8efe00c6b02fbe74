"""The cores and the memory that this process may use."""

import math
import os
import re
import resource
from pathlib import Path

from gradloom.runtime.system import settings

_sharing = [1, 1]
"""The ranks that may run on this one's cores, and all those on its host."""


def thread_count() -> int:
    if threads := settings.current().threads:
        return threads
    cores, quota = len({_core_of(cpu) for cpu in allowed_cpus()}) // _sharing[0], _quota()
    return max(1, min(cores, quota // _sharing[1]) if quota else cores)


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return settings.current().cache or home / "gradloom"


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def share_cores(rivals: int, on_host: int) -> None:
    _sharing[:] = rivals, on_host


def memory_limit() -> int:
    """Bytes: what the machine has with its swap, or what a limit allows if that is less."""
    swap = re.search(r"SwapTotal:\s*(\d+)", _read("/proc/meminfo"))
    swap_bytes = int(swap[1]) << 10 if swap else 0
    groups = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
    sizes = [int(text) for text in map(_read, groups) if text.isdecimal()]
    physical = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *sizes]) + swap_bytes
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return physical if allowed == resource.RLIM_INFINITY else min(physical, allowed)


def _core_of(cpu: int) -> str:
    """Two hardware threads of a core share its multipliers and caches, so one is enough."""
    return _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def _quota() -> int | None:
    """The cores' worth of time that the control group allows."""
    old = (_read(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us") for name in ("quota", "period"))
    words = (_read("/sys/fs/cgroup/cpu.max") or " ".join(old)).split()
    if len(words) != 2 or not all(word.isdecimal() for word in words):
        return None
    return math.ceil(int(words[0]) / int(words[1]))


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
