"""Runs a recorded step again, at any stage of compilation, and touches nothing outside."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.finite_differences import expansion
from gradloom.compiler.ir import Array, Graph, Node, TensorType
from gradloom.compiler.reference.communicator import Replicas
from gradloom.compiler.reference.interpreter import Interpreter


@dataclass(frozen=True)
class RecordedStep:
    """All that one run read."""

    inputs: Sequence[Array]
    state: Sequence[Array]
    host_results: Mapping[str, Sequence[Sequence[Array]]] = field(default_factory=dict)
    """What each Python function gave, call by call. A replay does not call it again."""


def reads_queue(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.Dequeue) for node in graph.walk())


class _OneBatch:
    def __init__(self, columns: Sequence[Array]) -> None:
        self._columns = columns

    def next_types(self) -> tuple[TensorType, ...]:
        return tuple(map(TensorType.of, self._columns))

    def take(self) -> Sequence[Array]:
        return self._columns


class Replay(Interpreter):
    """Other ranks are pretended to hold the same values as this one."""

    def __init__(self, step: RecordedStep) -> None:
        super().__init__(_OneBatch(step.inputs), lambda message: None, Replicas())
        self.step = step
        self._host_calls: Counter[str] = Counter()

    def outcome(self, graph: Graph) -> list[Array]:
        """The step's results, then all its state as it is afterwards."""
        sunk = reads_queue(graph)
        inputs = [np.array(1, np.int64)] if sunk else self.step.inputs
        params = [*graph.inputs, *graph.state_params]
        values = dict(zip(params, [*inputs, *self.step.state], strict=True))
        exits = self.run(graph, [values[param] for param in graph.params])
        values.update(zip(graph.updates, exits[len(graph.results) :], strict=True))
        return [*exits[sunk : len(graph.results)], *(values[x] for x in graph.state_params)]

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        if isinstance(node.op, ops.Grad):
            return self.run(expansion(node), inputs)
        if node.regions:
            return super().run_node(node, inputs)
        return self.compute(node, inputs)

    def compute(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        """Run a node that has no region."""
        if not isinstance(node.op, ops.HostCall):
            return super().run_node(node, inputs)
        calls = self.step.host_results[node.op.function]
        self._host_calls[node.op.function] += 1
        return list(calls[min(self._host_calls[node.op.function], len(calls)) - 1])
