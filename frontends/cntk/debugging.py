"""CNTK's profiler switches, which change no result. `gradloom run --profile` does their work."""

from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk._switches import (
    force_deterministic_algorithms,
    set_checked_mode,
    set_computation_network_trace_level,
)

__all__ = [
    "disable_profiler",
    "enable_profiler",
    "force_deterministic",
    "set_checked_mode",
    "set_computation_network_trace_level",
    "start_profiler",
    "stop_profiler",
]

force_deterministic = force_deterministic_algorithms


def start_profiler(dir: Any = "profiler", sync_gpu: bool = True, reserve_mem: int = 0) -> None:
    notice("CNTK's profiler writes nothing here; use `gradloom run --profile`")


def enable_profiler() -> None:
    """Scripts call it every epoch, whether or not they started one."""


disable_profiler = stop_profiler = enable_profiler
