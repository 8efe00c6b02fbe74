"""What every device provides."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, Graph, TensorType
from gradloom.compiler.passes.target_info import REFERENCE, TargetInfo
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State


@dataclass
class Statistics:
    """A device's counts since the process started."""

    graphs_compiled: int = 0
    runs: int = 0
    kernels_compiled: int = 0
    """Those that went through LLVM, as opposed to coming from the cache."""
    kernels_launched: int = 0
    native_calls: int = 0


class Executable(ABC):
    """A compiled graph, bound to its state."""

    def __init__(self, graph: Graph, state: Sequence[State], statistics: Statistics) -> None:
        self.graph = graph
        """The graph after every pass."""
        self.replica_plan: Purpose | None = None
        """What all ranks must have in common before this runs."""
        self._state = list(state)
        self._statistics = statistics
        self._input_types = [value.type for value in graph.inputs]
        self._lock = threading.RLock()
        self._undivided_at = State.divisions

    @property
    def is_stale(self) -> bool:
        """Whether some of its state has since been divided among the ranks."""
        if self._undivided_at != State.divisions and not any(x.cut for x in self._state):
            self._undivided_at = State.divisions
        return self._undivided_at != State.divisions

    def run(self, inputs: Sequence[Array] = (), queue: BatchQueue | None = None) -> list[Array]:
        """Update the state in place and return the results, in memory of their own."""
        inputs = [np.asarray(array) for array in inputs]
        given = [TensorType.of(array) for array in inputs]
        if given != self._input_types:
            shown = [", ".join(map(str, types)) for types in (self._input_types, given)]
            raise OpError(f"@{self.graph.name} takes ({shown[0]}), but was given ({shown[1]})")
        if self.is_stale:
            raise OpError(f"@{self.graph.name} was compiled before its state was sharded")
        if self.replica_plan:
            world.agree(self.replica_plan)
        with self._lock:
            self._statistics.runs += 1
            return self._run(inputs, queue)

    @abstractmethod
    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]: ...

    def listings(self) -> dict[str, str]:
        """What the device made of the graph, as text by file name."""
        return {}


class Device(ABC):
    target: ClassVar[TargetInfo] = REFERENCE

    def __init__(self) -> None:
        self.statistics = Statistics()

    @abstractmethod
    def load(self, graph: Graph, state: Sequence[State]) -> Executable: ...
