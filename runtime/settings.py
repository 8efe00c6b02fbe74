"""What a user can set. Each is an environment variable, so that child processes inherit it."""

import math
import os
from pathlib import Path

from gradloom.compiler.errors import GradloomError

DEVICE = "GRADLOOM_DEVICE"
DUMP_IR = "GRADLOOM_DUMP_IR"
CACHE = "GRADLOOM_CACHE"
PROFILE = "GRADLOOM_PROFILE"
THREADS = "GRADLOOM_THREADS"
TARGET = "GRADLOOM_CPU_TARGET"


def device_name() -> str:
    return os.environ.get(DEVICE) or "cpu"


def dump_folder() -> Path | None:
    return Path(os.environ[DUMP_IR]) if os.environ.get(DUMP_IR) else None


def profiling() -> bool:
    return os.environ.get(PROFILE, "") not in ("", "0")


def cache_folder() -> Path:
    if os.environ.get(CACHE):
        return Path(os.environ[CACHE])
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gradloom"


def target_name() -> str | None:
    """An instruction set to use in place of the host's best."""
    return os.environ.get(TARGET) or None


def thread_count() -> int:
    if text := os.environ.get(THREADS):
        if not text.isdecimal() or not 0 < int(text) <= 1024:
            raise GradloomError(f"{THREADS} must be a number from 1 to 1024, not '{text}'")
        return int(text)
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    allowed = os.sched_getaffinity(0)
    return max(1, min(len({_core_of(cpu) for cpu in allowed}), _quota() or len(allowed)))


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
