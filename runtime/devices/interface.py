"""What every device provides."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, DType, Graph, TensorType
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.sizing import substituted
from gradloom.compiler.ops import Constant
from gradloom.compiler.passes.target_info import REFERENCE, TargetInfo
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system.settings import Settings

_GRAPH_BYTES, _NODE_BYTES = 16_000, 1000
"""Python's objects for a graph and for each node, with a plan and commands, by tracemalloc."""


@dataclass
class Statistics:
    """A device's counts since the process started."""

    graphs_compiled: int = 0
    runs: int = 0
    kernels_compiled: int = 0
    """Those that went through LLVM, as opposed to coming from the cache."""
    kernels_launched: int = 0
    native_calls: int = 0


def graph_bytes(graph: Graph) -> int:
    """About how much memory it takes."""
    used = [node.op for node in graph.walk()]
    constants = sum(op.value.nbytes for op in used if isinstance(op, Constant))
    return _GRAPH_BYTES + _NODE_BYTES * len(used) + constants


class Executable(ABC):
    """A compiled graph, bound to its state. One thread at a time runs it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        """The graph after every pass."""
        self.nbytes = 0
        """About how much memory dropping it would free. State and arenas are not its own."""
        self.sizes: Sizes = {}
        self._expect([value.type for value in graph.inputs])
        self._locks: dict[int, threading.RLock] = {}
        """By process, because a fork may come while another thread holds the lock."""

    @property
    @abstractmethod
    def is_stale(self) -> bool:
        """Whether some of its state has since been divided among the ranks."""

    def run(self, inputs: Sequence[Array] = (), queue: BatchQueue | None = None) -> list[Array]:
        """Update the state in place and return the results, row-major in memory of their own."""
        results = on_host(self.run_as_stored([np.asarray(array) for array in inputs], queue))
        return [x if x.flags.c_contiguous and x.flags.owndata else x.copy() for x in results]

    def run_as_stored(
        self, inputs: Sequence[Stored], queue: BatchQueue | None = None
    ) -> Sequence[Stored]:
        """Like `run`, but each result keeps the layout and the memory that it was made in.

        One that lies on a GPU may still be in the making.
        """
        self._check_types(inputs)
        process = os.getpid()
        with self._locks.get(process) or self._locks.setdefault(process, threading.RLock()):
            self._before_run()
            return self._run(inputs, queue)

    def run_steps(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        """Run a sunk graph. Gives the number of steps that it ran, and the last one's results."""
        done, *results = self.run([np.array(most, np.int64)], queue)
        return int(done), results

    def resize(self, sizes: Sizes) -> None:
        """Give the graph's symbols their values for the runs that follow."""
        if sizes != self.sizes:
            self.sizes = sizes
            self._expect(substituted([value.type for value in self.graph.inputs], sizes))

    def _expect(self, types: list[TensorType]) -> None:
        self._input_types, self._input_forms = types, [(x.dtype.numpy, x.shape) for x in types]

    def _check_types(self, inputs: Sequence[Stored]) -> None:
        if [(array.dtype, array.shape) for array in inputs] != self._input_forms:
            given = [TensorType(DType.of(x.dtype), x.shape) for x in inputs]
            shown = [", ".join(map(str, types)) for types in (self._input_types, given)]
            raise OpError(f"@{self.graph.name} takes ({shown[0]}), but was given ({shown[1]})")

    def _before_run(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]: ...

    def listings(self) -> dict[str, str]:
        """What the device made of the graph, as text by file name."""
        return {}


class Loaded(Executable):
    """One that a device runs itself."""

    is_stale = False

    def __init__(self, graph: Graph, state: Sequence[State], statistics: Statistics) -> None:
        super().__init__(graph)
        self.nbytes = graph_bytes(graph)
        self.replica_plan: Purpose | None = None
        """What all ranks must have in common before this runs."""
        self._state, self._statistics = list(state), statistics
        for held in state:
            held.readers.add(self)

    def _before_run(self) -> None:
        if self.is_stale:
            raise OpError(f"@{self.graph.name} was compiled before its state was sharded")
        if self.replica_plan:
            world.agree(self.replica_plan)
        self._statistics.runs += 1


class Wrapper(Executable):
    """One that has another do the work. It need not know how a sunk graph is called."""

    def __init__(self, inner: Executable, *, sink: bool = False) -> None:
        super().__init__(inner.graph)
        self._wrap(inner)
        self._is_sunk = sink

    def _wrap(self, inner: Executable) -> None:
        self._inner, self.graph, self.nbytes = inner, inner.graph, inner.nbytes
        inner.resize(self.sizes)

    def resize(self, sizes: Sizes) -> None:
        super().resize(sizes)
        self._inner.resize(sizes)

    @property
    def is_stale(self) -> bool:
        return self._inner.is_stale

    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        if not self._is_sunk:
            return self._run_once(inputs, queue)
        done, results = self._run_sunk(int(on_host(inputs)[0]), queue)
        return [np.array(done, np.int64), *results]

    def _run_once(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        return self._inner.run_as_stored(inputs, queue)

    def _run_sunk(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        return self._inner.run_steps(most, queue)

    def listings(self) -> dict[str, str]:
        return self._inner.listings()


class Device(ABC):
    target: TargetInfo = REFERENCE

    def __init__(self) -> None:
        self.statistics = Statistics()

    @abstractmethod
    def load(self, graph: Graph, state: Sequence[State], options: Settings) -> Loaded: ...
