"""The runtime: compiles graphs for a device and runs them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradloom.runtime.compilation import compile_graph
    from gradloom.runtime.devices.interface import Executable
    from gradloom.runtime.queue import BatchQueue
    from gradloom.runtime.state import State

__all__ = ["BatchQueue", "Executable", "State", "compile_graph"]
_MODULES = dict(zip(__all__, ("queue", "devices.interface", "state", "compilation"), strict=True))


def __getattr__(name: str) -> Any:
    """Imported on first use, because every Python process loads `comm.job` as it starts."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
