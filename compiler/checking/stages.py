"""A graph as each pass left it."""

import copy
from collections.abc import Sequence
from itertools import pairwise

from gradloom.compiler import ops
from gradloom.compiler.checking.blame import first_divergence
from gradloom.compiler.checking.replay import RecordedStep, Replay
from gradloom.compiler.checking.rounding import disagreement
from gradloom.compiler.errors import CheckError, MismatchError
from gradloom.compiler.ir import Array, Graph, Op
from gradloom.compiler.ir.dims import Sizes
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.ir.sizing import specialized

_MARKS = (ops.Quantizer, ops.BatchNormFolding, ops.Partition)
"""A graph with these means what their expansion does. Folding decides what a quantizer sees, and a
rank has the data for only its own share of a graph."""


def _is_mark(op: Op) -> bool:
    return isinstance(op, _MARKS) or (isinstance(op, ops.Product) and op.precision is not None)


class Stages:
    def __init__(self, traced: Graph) -> None:
        self._graphs = [("tracing", traced)]
        self._last_text = structure(traced)

    @property
    def traced(self) -> Graph:
        """The first that has a meaning to keep."""
        return self._graphs[0][1]

    def __len__(self) -> int:
        return len(self._graphs)

    def add(self, name: str, graph: Graph) -> None:
        """A pass that changed nothing needs no check."""
        if (text := structure(graph)) != self._last_text:
            if any(_is_mark(node.op) for node in self.traced.walk()):
                self._graphs.clear()
            self._graphs.append((name, graph.clone()))
            self._last_text = text

    def at(self, sizes: Sizes) -> "Stages":
        """With numbers for the symbols, so that the stages can be interpreted."""
        static = copy.copy(self)
        static._graphs = [(name, specialized(graph, sizes)) for name, graph in self._graphs]
        return static

    def compare(self, step: RecordedStep) -> list[Array]:
        """The last stage's outcome. Raises MismatchError for the first pass that changes it."""
        expected = Replay(step).outcome(self.traced)
        for (_, before), (name, after) in pairwise(self._graphs):
            try:
                found = self._same_outcome(before, after, step, expected)
            except (MismatchError, CheckError) as error:
                raise MismatchError(f"@{before.name} is wrong after {name}: {error}") from None
            expected = found
        return expected

    def _same_outcome(
        self, before: Graph, after: Graph, step: RecordedStep, expected: Sequence[Array]
    ) -> list[Array]:
        found = Replay(step).outcome(after)
        if len(found) != len(expected):
            raise MismatchError("it has another number of results")
        if fault := disagreement(found, expected, before, step):
            node = first_divergence(before, after, step, self.traced.inputs, fault[0])
            raise MismatchError(f"{self.describe(*fault)}\nThe first node that diverges: {node}")
        return found

    def describe(self, number: int, fault: str) -> str:
        """A fault in one array of an outcome."""
        state = number - len(self.traced.results)
        if state < 0:
            return f"result {number} is {fault}"
        name = self.traced.state_params[state].name
        return f"{f'%{name}' if name else f'state {state}'} becomes {fault}"
