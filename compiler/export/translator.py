"""Walks a graph, computing what does not depend on the inputs and translating the rest.

A rule emits the ONNX for one node and returns its results. It may look back at the nodes that made
its operands, and emit one ONNX op for all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.export.batch import Batching, Extents, PerSample
from gradloom.compiler.export.writer import Writer
from gradloom.compiler.ir import Array, Builder, CompositeOp, DType, Graph, Node, Op, Value, located
from gradloom.compiler.reference.interpreter import Interpreter


class Levels(NamedTuple):
    """A tensor is (integers - zero) * step, with a step and a zero for each place along `axis`."""

    step: Array
    zero: Array
    axis: int = -1
    integers: Array | None = None
    """Known for weights."""


@dataclass
class OnnxValue:
    """A value on the ONNX side. A known one gets its name when a node first reads it."""

    name: str = ""
    array: Array | None = None
    levels: Levels | None = None


Results = str | OnnxValue | Sequence[str | OnnxValue]
Rule = Callable[["Translator", Any, Node], Results]
_Rule = TypeVar("_Rule", bound=Rule)
RULES: dict[type[Op], Rule] = {}


def translates(*kinds: type[Op]) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return add


class Translator(Writer):
    def __init__(self, batching: Batching) -> None:
        super().__init__()
        self.batching = batching
        self.batch = ""
        """The name of the batch size, an i64[1]."""
        self.operands: dict[Value, OnnxValue] = {}
        self.users: dict[Value, list[object]] = {}

    def run(self, graph: Graph, arguments: Sequence[OnnxValue]) -> list[OnnxValue]:
        self.operands.update(zip(graph.params, arguments, strict=True))
        users = graph.users()
        self.users.update({value: [*nodes] for value, nodes in users.items()})
        self.users.update({value: [*users[value], graph] for value in graph.results})
        for node in graph.nodes:
            self.scope = node.location.scope if node.location else ""
            results = self._evaluate(node) or self._translate(node)
            self.operands.update(zip(node.outputs, results, strict=True))
        return [self.operands[value] for value in graph.results]

    def _evaluate(self, node: Node) -> list[OnnxValue] | None:
        if node.regions or node.op.effectful or node.op.needs_runtime:
            return None
        if isinstance(node.op, ops.FakeQuant) or self.batching.follows(node):
            return None
        arrays = [array for x in node.inputs if (array := self.known(x)) is not None]
        if len(arrays) < len(node.inputs):
            return None
        return [OnnxValue(array=array) for array in Interpreter().run_node(node, arrays)]

    def _translate(self, node: Node) -> list[OnnxValue]:
        if type(node.op) not in RULES:
            message = f"Gradloom cannot export the op '{node.op.name}' to ONNX"
            raise UnsupportedError(located(node.location, message))
        results = RULES[type(node.op)](self, node.op, node)
        listed = [results] if isinstance(results, str | OnnxValue) else results
        return [OnnxValue(x) if isinstance(x, str) else x for x in listed]

    def decomposed(self, op: CompositeOp, node: Node) -> list[OnnxValue]:
        """Only for ops whose parts have no shape attribute that could follow the batch."""
        graph = Graph(params=[value.clone() for value in node.inputs])
        with Builder(graph).like(node):
            results = op.decompose(*graph.params)
        graph.results = [results] if isinstance(results, Value) else list(results)
        return self.run(graph, [self.operands[value] for value in node.inputs])

    def known(self, value: Value) -> Array | None:
        return self.operands[value].array

    def name(self, value: Value | OnnxValue) -> str:
        operand = self.operands[value] if isinstance(value, Value) else value
        operand.name = operand.name or self.constant(operand.array)
        return operand.name

    def name_as(self, value: Value, dtype: DType) -> str:
        return self.cast(self.name(value), value.dtype, dtype)

    def extents(self, value: Value) -> Extents:
        return self.batching.extents(value)

    def sizes(self, extents: Extents) -> str:
        """An i64 vector."""
        fixed = self.integers(x if isinstance(x, int) else 0 for x in extents)
        if all(isinstance(x, int) for x in extents):
            return fixed
        counts = self.integers(x.count if isinstance(x, PerSample) else 0 for x in extents)
        return self.emit("Add", self.emit("Mul", counts, self.batch), fixed)

    def size(self, extent: int | PerSample) -> str:
        """An i64 scalar."""
        if isinstance(extent, int):
            return self.constant(extent, DType.I64)
        return self.emit("Squeeze", self.sizes((extent,)))

    def reshape(self, x: str, extents: Extents) -> str:
        free = sum(isinstance(extent, PerSample) for extent in extents)
        if free == 1 and 0 not in extents:
            extents = tuple(extent if isinstance(extent, int) else -1 for extent in extents)
        return self.emit("Reshape", x, self.sizes(extents), allowzero=1 if 0 in extents else None)


def computing_type(dtype: DType) -> DType:
    """ONNX and its runtimes have few ops for booleans, and for narrow or unsigned integers."""
    return dtype if dtype.is_float or dtype in (DType.I32, DType.U64) else DType.I64
