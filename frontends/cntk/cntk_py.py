"""The names that scripts take from CNTK's native module, also imported as `_cntk_py`."""

from gradloom.frontends.cntk import initializer
from gradloom.frontends.cntk.device import DeviceDescriptor, DeviceKind

__all__ = [
    "DeviceDescriptor",
    "DeviceKind_CPU",
    "DeviceKind_GPU",
    "force_deterministic_algorithms",
    "set_computation_network_trace_level",
    "set_fixed_random_seed",
]

DeviceKind_CPU, DeviceKind_GPU = DeviceKind.CPU, DeviceKind.GPU
_MOVED: dict[str, str] = {}


def set_fixed_random_seed(value: int) -> None:
    initializer._set_seed(value)


def force_deterministic_algorithms(value: bool = True) -> None:
    """Every kernel is deterministic already."""


def set_computation_network_trace_level(level: int) -> None:
    """It only makes CNTK more talkative. `gradloom run --dump-ir` shows the graph."""
