"""The runtime: compiles graphs for a device and runs them."""

from gradloom.runtime.compilation import compile_graph
from gradloom.runtime.devices.interface import Executable
from gradloom.runtime.queue import BatchQueue
from gradloom.runtime.state import State

__all__ = ["BatchQueue", "Executable", "State", "compile_graph"]
