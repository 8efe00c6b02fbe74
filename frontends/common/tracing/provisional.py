"""Leaves a graph to NumPy while it seems that it will not come again.

A recursive network has another graph for each tree, and teacher forcing one for each row of draws.
As for eager ops, the choice goes by counts and sizes, so that equal runs give equal bits.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Graph, Kind
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.ops.cost import turns
from gradloom.compiler.pipeline import graph_passes
from gradloom.frontends.common.tracing.eager import payoff
from gradloom.runtime import Executable, State, compile_graph
from gradloom.runtime.devices import selected_device
from gradloom.runtime.devices.interface import graph_bytes
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.system import settings
from gradloom.runtime.system.job import current_job

_MANY_GRAPHS, _FEW_CALLS = 6, 32
_NODE_NS = 15_000
"""What the interpreter adds to NumPy's time."""
_SHARE_ONCE_SEEN_AGAIN = 0.25
"""A graph that has come back is likely to go on doing so."""
_OPTIMIZATIONS = ("reroll-loops", "optimize-scans", "simplify")


class Turnover:
    """How fast one function's calls bring new graphs."""

    def __init__(self) -> None:
        self.calls = 0
        self._arrivals = deque[int](maxlen=_MANY_GRAPHS)

    def note_graph(self) -> bool:
        """Says whether many others have just come before this one."""
        arrivals = self._arrivals
        is_high = len(arrivals) == _MANY_GRAPHS and self.calls - arrivals[0] <= _FEW_CALLS
        arrivals.append(self.calls)
        return is_high

    def forget(self) -> None:
        self._arrivals.clear()


def can_interpret(graph: Graph) -> bool:
    """Nothing tells how long a `while` runs. Ranks must round alike, and the tools want kernels."""
    options = settings.current()
    is_watched = options.check or options.dump_ir
    is_plain = selected_device() == "cpu" and current_job().size == 1 and not is_watched
    return is_plain and not any(isinstance(node.op, ops.While) for node in graph.walk())


class Provisional(Executable):
    """Interprets its graph until that has cost too much, and then has it compiled."""

    def __init__(
        self, graph: Graph, state: Sequence[State], compile: Callable[[], Executable]
    ) -> None:
        super().__init__(graph)
        self.nbytes = 4 * graph_bytes(graph)  # Gradients make it grow.
        self._state, self._compile = state, compile
        self._interpreted: Executable | None = None
        self._compiled: Executable | None = None
        sized = specialized(graph, graph.sizes) if graph.sizes else graph
        self._input_bytes = sum(x.type.nbytes for x in sized.inputs)
        self._saving, self._forgone = _saving_ns(sized), 0.0
        work = [node.op for node in graph.walk() if node.kind is not Kind.VIEW]
        self._cost = payoff.compile_ns(work)

    @property
    def is_stale(self) -> bool:
        return any(x and x.is_stale for x in (self._interpreted, self._compiled))

    def _check_types(self, inputs: Sequence[Stored]) -> None:
        """The one that runs does."""

    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        return (self._compiled or self._choose(on_host(inputs))).run_as_stored(inputs, queue)

    def _choose(self, inputs: Sequence[Array]) -> Executable:
        limit = self._cost * (_SHARE_ONCE_SEEN_AGAIN if self._forgone else 1)
        growth = sum(x.nbytes for x in inputs) / (self._input_bytes or math.inf)
        self._forgone += self._saving * max(growth, 1)
        if self._forgone >= limit:
            self._compiled, self._interpreted = self._compile(), None
            return self._compiled
        if self._interpreted is None:
            passes = [name for name in graph_passes() if name not in _OPTIMIZATIONS]
            self._interpreted = compile_graph(
                self.graph, self._state, device="reference", passes=[*passes, "dce"]
            )
        return self._interpreted


def _saving_ns(graph: Graph) -> float:
    """By one run as kernels."""
    total = 0.0
    for node, count in turns(graph):
        total += count * _NODE_NS
        if node.inputs and not node.regions:
            operands, results = ([x.type for x in side] for side in (node.inputs, node.outputs))
            in_numpy = payoff.numpy_ns(node.op, operands, results)
            total += count * (in_numpy - payoff.fused_ns(in_numpy))
    return total
