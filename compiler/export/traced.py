"""What a frontend hands to the exporter, and the passes that ready it for translation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError, notice
from gradloom.compiler.ir import Array, Builder, DType, Graph, Location, Node, Op, Value, located
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.sizing import assuming
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Outcome, RuleSet
from gradloom.compiler.pipeline import FORWARD, run_passes

_for_export, _for_runtimes = RuleSet(), RuleSet()


@_for_export.on(ops.Check)
def drop_check(op: ops.Check, node: Node) -> Outcome:
    """ONNX has no way to raise an error."""
    return []


@_for_export.on(ops.BatchNorm, ops.SoftmaxCrossEntropy, ops.RandomUniform)
def spell_out(op: ops.BatchNorm | ops.SoftmaxCrossEntropy, node: Node) -> Outcome:
    return op.decompose(*node.inputs)


@_for_runtimes.on(Op)
def compute_bfloats_as_singles(op: Op, node: Node) -> Outcome:
    """Most ONNX ops do not take bfloat16, and runtimes have little but casts for it."""
    types = {value.dtype for value in (*node.inputs, *node.outputs)}
    if DType.BF16 not in types or node.regions or isinstance(op, ops.Constant):
        return None
    if isinstance(op, ops.Cast) and DType.F32 in types:
        return None
    wide = [ops.cast(x, DType.F32) if x.dtype is DType.BF16 else x for x in node.inputs]
    if isinstance(op, ops.Extent):
        op = ops.Extent(op.length, DType.F32)
    elif isinstance(op, ops.Cast) and op.to is DType.BF16:
        op = ops.Cast(DType.F32)
    return [ops.cast(new, old.dtype) for new, old in zip(op.emit(*wide), node.outputs, strict=True)]


@dataclass(frozen=True)
class Traced:
    graph: Graph
    bound: Mapping[Value, Array]
    """The parameters that become part of the model, such as state."""

    @property
    def inputs(self) -> list[Value]:
        return [param for param in self.graph.params if param not in self.bound]

    def with_graph(self, graph: Graph) -> Traced:
        """Another graph, with parameters in the same order."""
        pairs = zip(self.graph.params, graph.params, strict=True)
        return Traced(graph, {new: self.bound[old] for old, new in pairs if old in self.bound})

    def require_symbols(
        self, axes: Iterable[tuple[int, int]], guards: Mapping[SizeGuard, Location | None]
    ) -> None:
        """On these axes of these inputs. The trace's guards tell which line needed a number."""
        for number, axis in axes:
            if not is_symbolic(self.inputs[number].shape[axis]):
                pins = (line for guard, line in guards.items() if guard.relation == "==")
                message = f"axis {axis} of input {number} cannot be free in the exported model"
                raise UnsupportedError(
                    located(next(pins, None), f"{message}: its length is needed")
                )

    def with_quantized_input(self, low: float, high: float) -> Traced:
        """The first input is rounded to 256 levels over a range before anything reads it."""
        copy = self.with_graph(self.graph.clone())
        graph, x = copy.graph, copy.inputs[0]
        nodes, graph.nodes = graph.nodes, []
        with assuming(graph), Builder(graph):
            rounded = ops.FakeQuant()(x, *(ops.constant([end], x.dtype) for end in (low, high)))
        for node in nodes:
            node.inputs = [rounded if value is x else value for value in node.inputs]
        graph.nodes += nodes
        graph.redirect_exits({x: rounded})
        return copy

    def prepared(self) -> Traced:
        """Constants are not folded here, since that would erase the quantizers of weights."""
        graph = run_passes(self.graph, [*FORWARD, "vmap", "autodiff"])
        for new in graph.updates.values():
            message = "the network assigns to a parameter, which an ONNX model cannot remember"
            notice(located(new.node.location if new.node else None, message))
        graph.updates = {}
        with assuming(graph):
            _for_export(graph, PassContext())
        return self.with_graph(run_passes(graph, ["canonicalize", _for_runtimes, "cse"]))
