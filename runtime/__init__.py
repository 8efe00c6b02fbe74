"""The runtime: compiles graphs for a device and runs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradloom.runtime.devices.interface import Executable
    from gradloom.runtime.execution.compilation import compile_graph
    from gradloom.runtime.program import DEFAULT_PASSES, Program
    from gradloom.runtime.state.queue import BatchQueue
    from gradloom.runtime.state.state import State

__all__ = ["DEFAULT_PASSES", "BatchQueue", "Executable", "Program", "State", "compile_graph"]
_MODULES = {
    "DEFAULT_PASSES": "program",
    "BatchQueue": "state.queue",
    "Executable": "devices.interface",
    "Program": "program",
    "State": "state.state",
    "compile_graph": "execution.compilation",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, because every Python process loads `system.job` as it starts."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
