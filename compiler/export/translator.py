"""Walks a graph, computing what does not depend on the inputs and translating the rest.

A rule emits the ONNX for one node and returns its results. It may look back at the nodes that made
its operands, and emit one ONNX op for all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.export.onnx_extents import ExtentWriter
from gradloom.compiler.ir import Array, Builder, CompositeOp, DType, Graph, Node, Op, Value, located
from gradloom.compiler.ir.dims import NeedsNumberError
from gradloom.compiler.ir.sizing import depends_on_sizes
from gradloom.compiler.reference.interpreter import Interpreter


class FixedExtentError(UnsupportedError):
    """ONNX has an attribute, which must be a number, where the graph has a symbolic extent."""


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


class Translator(ExtentWriter):
    def __init__(self) -> None:
        super().__init__()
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
        if isinstance(node.op, ops.FakeQuant) or depends_on_sizes(node):
            return None
        arrays = [array for x in node.inputs if (array := self.known(x)) is not None]
        if len(arrays) < len(node.inputs):
            return None
        return [OnnxValue(array=array) for array in Interpreter().run_node(node, arrays)]

    def _translate(self, node: Node) -> list[OnnxValue]:
        is_complex = any(value.dtype.is_complex for value in (*node.inputs, *node.outputs))
        if type(node.op) not in RULES or is_complex:
            name = node.op.function if isinstance(node.op, ops.LibraryCall) else node.op.name
            message = f"Gradloom cannot export the {'complex ' * is_complex}op '{name}' to ONNX"
            raise UnsupportedError(located(node.location, message))
        try:
            results = RULES[type(node.op)](self, node.op, node)
        except NeedsNumberError as error:
            message = f"in ONNX, '{node.op.name}' needs a number for {min(error.symbols)}"
            raise FixedExtentError(located(node.location, message)) from None
        listed = [results] if isinstance(results, str | OnnxValue) else results
        return [OnnxValue(x) if isinstance(x, str) else x for x in listed]

    def decomposed(self, op: CompositeOp, node: Node) -> list[OnnxValue]:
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


def computing_type(dtype: DType) -> DType:
    """ONNX and its runtimes have few ops for booleans, and for narrow or unsigned integers."""
    return dtype if dtype.is_float or dtype in (DType.I32, DType.U64) else DType.I64
