"""What a user can set. Each is an environment variable, so that child processes inherit it."""

import math
import os
import re
import resource
from pathlib import Path

from gradloom.compiler.errors import GradloomError

DEVICE = "GRADLOOM_DEVICE"
DUMP_IR = "GRADLOOM_DUMP_IR"
CACHE = "GRADLOOM_CACHE"
CACHE_MB = "GRADLOOM_CACHE_MB"
PROFILE = "GRADLOOM_PROFILE"
CHECK = "GRADLOOM_CHECK"
DISABLED_PASSES = "GRADLOOM_DISABLE_PASSES"
EXPLAIN_RECOMPILES = "GRADLOOM_EXPLAIN_RECOMPILES"
THREADS = "GRADLOOM_THREADS"
TARGET = "GRADLOOM_CPU_TARGET"
TF32 = "GRADLOOM_TF32"
TIMEOUT = "GRADLOOM_TIMEOUT"

_preferred_gpu: list[int | None] = [None]
_sharing = [1, 1]
"""The ranks that may run on this one's cores, and all those on its host."""


def device_name() -> str:
    return os.environ.get(DEVICE) or ("cpu" if _preferred_gpu[0] is None else "cuda")


def prefer_gpu(number: int | None) -> None:
    """What the script asks for. The user's choice of device goes before it."""
    _preferred_gpu[0] = number


def gpu_number() -> int:
    return _preferred_gpu[0] or 0


def allows_tf32() -> bool:
    return _is_on(TF32)


def dump_folder() -> Path | None:
    return Path(os.environ[DUMP_IR]) if os.environ.get(DUMP_IR) else None


def profiling() -> bool:
    return _is_on(PROFILE)


def checking() -> bool:
    return _is_on(CHECK)


def explaining_recompiles() -> bool:
    return _is_on(EXPLAIN_RECOMPILES)


def disabled_passes() -> list[str]:
    return os.environ.get(DISABLED_PASSES, "").replace(",", " ").split()


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def cache_folder() -> Path:
    if os.environ.get(CACHE):
        return Path(os.environ[CACHE])
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gradloom"


def cache_bytes() -> int:
    text = os.environ.get(CACHE_MB) or "1000"
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise GradloomError(f"{CACHE_MB} must be a whole number of megabytes, not '{text}'")
    return int(text) * 10**6


def target_name() -> str | None:
    """An instruction set to use in place of the host's best."""
    return os.environ.get(TARGET) or None


def thread_count() -> int:
    if text := os.environ.get(THREADS):
        if not text.isdecimal() or not 0 < int(text) <= 1024:
            raise GradloomError(f"{THREADS} must be a number from 1 to 1024, not '{text}'")
        return int(text)
    cores, quota = len({_core_of(cpu) for cpu in allowed_cpus()}) // _sharing[0], _quota()
    return max(1, min(cores, quota // _sharing[1]) if quota else cores)


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def share_cores(rivals: int, on_host: int) -> None:
    _sharing[:] = rivals, on_host


def timeout_seconds() -> float:
    """How long a rank waits for the others. They may be evaluating, or writing a checkpoint."""
    text = os.environ.get(TIMEOUT) or "1800"
    if not re.fullmatch(r"\d{1,9}(\.\d*)?", text) or not float(text):
        raise GradloomError(f"{TIMEOUT} must be a positive number of seconds, not '{text}'")
    return float(text)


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
