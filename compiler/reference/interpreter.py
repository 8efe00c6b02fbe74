"""Runs a graph with the ops' NumPy meanings."""

from collections.abc import Callable, Sequence

import numpy as np

from gradloom.compiler.errors import UnsupportedError, notice
from gradloom.compiler.ir import Array, Graph, Node, Value
from gradloom.compiler.ir.host import BatchSource, Communicator, Tape


class Interpreter:
    def __init__(
        self,
        queue: BatchSource | None = None,
        notify: Callable[[str], None] = notice,
        communicator: Communicator | None = None,
    ) -> None:
        self._queue = queue
        self._communicator = communicator
        self.notify = notify
        self.tape = Tape()

    @property
    def queue(self) -> BatchSource:
        if self._queue is None:
            raise UnsupportedError("this graph reads a dataset queue, and was given none")
        return self._queue

    @property
    def communicator(self) -> Communicator:
        if self._communicator is None:
            raise UnsupportedError("this graph has collectives, and was given no other ranks")
        return self._communicator

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        """The graph's results, then its updates."""
        values = dict(zip(graph.params, arguments, strict=True))
        last_reader: dict[Value, Node | None] = {
            value: node for node in graph.nodes for value in node.inputs
        }
        last_reader.update(dict.fromkeys(graph.exits))
        for node in graph.nodes:
            results = self.run_node(node, [values[value] for value in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for value in node.inputs:
                if last_reader[value] is node:
                    values.pop(value, None)
        return [values[value] for value in graph.exits]

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return [np.asarray(result) for result in node.op.evaluate(node, inputs, self)]
