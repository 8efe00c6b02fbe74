"""The process-wide switches of CNTK's native module, which several modules give out."""

from dataclasses import dataclass
from typing import Any

from gradloom.frontends.cntk import initializer
from gradloom.frontends.common.script.location import bad_value

__all__ = [
    "force_deterministic_algorithms",
    "get_random_seed",
    "get_trace_level",
    "is_random_seed_fixed",
    "reset_random_seed",
    "set_checked_mode",
    "set_computation_network_trace_level",
    "set_fixed_random_seed",
    "set_trace_level",
    "should_force_deterministic_algorithms",
]


@dataclass
class _Switches:
    seed: int = 0
    is_seed_fixed: bool = False
    is_deterministic: bool = False
    trace_level: int = 1
    times_nodes: bool = False


_now = _Switches()


def reset_random_seed(value: int = 0) -> None:
    initializer._set_seed(value)
    _now.seed, _now.is_seed_fixed = value, False


def set_fixed_random_seed(value: int) -> None:
    reset_random_seed(value)
    _now.is_seed_fixed = True


def get_random_seed() -> int:
    return _now.seed


def is_random_seed_fixed() -> bool:
    return _now.is_seed_fixed


def force_deterministic_algorithms(value: bool = True) -> None:
    """Every kernel is deterministic already."""
    _now.is_deterministic = value


def should_force_deterministic_algorithms() -> bool:
    return _now.is_deterministic


def set_trace_level(value: Any) -> None:
    level = getattr(value, "value", value)
    if level not in (0, 1, 2):
        raise bad_value(f"a trace level is a TraceLevel, or 0, 1 or 2, not {value!r}")
    _now.trace_level = level


def get_trace_level() -> int:
    return _now.trace_level


def set_computation_network_trace_level(level: int) -> None:
    """It only makes CNTK more talkative. `gradloom run --dump-ir` shows the graph."""


def set_checked_mode(enable: bool) -> None:
    """CNTK then checks that sequences on one axis agree in length, which is always done here."""


def set_node_timing(enable: bool) -> None:
    _now.times_nodes = bool(enable)


def times_nodes() -> bool:
    return _now.times_nodes
