"""The runtime: compiles graphs for a device and runs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradloom.runtime.compilation import compile_graph
    from gradloom.runtime.devices.interface import Executable
    from gradloom.runtime.program import DEFAULT_PASSES, Program
    from gradloom.runtime.queue import BatchQueue
    from gradloom.runtime.state import State

__all__ = ["DEFAULT_PASSES", "BatchQueue", "Executable", "Program", "State", "compile_graph"]
_MODULES = {
    "DEFAULT_PASSES": "program",
    "BatchQueue": "queue",
    "Executable": "devices.interface",
    "Program": "program",
    "State": "state",
    "compile_graph": "compilation",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, because every Python process loads `comm.job` as it starts."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
