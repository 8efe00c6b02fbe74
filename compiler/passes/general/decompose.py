"""Replaces ops that no kernel generator knows with ops that all of them do."""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import CompositeOp, DType, Graph, Kind, Node, Op, TensorType, Value
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_MOST_PARTS = 16

_rules = RuleSet()


def decompose(graph: Graph, context: PassContext) -> None:
    kept = (Kind.PRODUCT,) if context.target.multiplies_halves else ()
    widening = RuleSet()

    @widening.on(Op)
    def widen(op: Op, node: Node) -> Outcome:
        return None if node.kind in kept else accumulate_halves_as_singles(op, node)

    RuleSet(widening, _rules)(graph, context)


def accumulate_halves_as_singles(op: Op, node: Node) -> Outcome:
    """16-bit floats are for storage: anything that adds up many elements works in float32."""
    if not op.accumulates or not any(value.dtype.is_narrow_float for value in node.inputs):
        return None
    wide = [ops.cast(x, DType.F32) if x.dtype.is_narrow_float else x for x in node.inputs]
    return [ops.cast(new, old.dtype) for new, old in zip(op.emit(*wide), node.outputs, strict=True)]


@_rules.on(ops.Convolution)
def pad_by_extents_first(op: ops.Convolution, node: Node) -> Outcome:
    """Kernels lay out their padded rows by constants. The `pad` fuses into their reading."""
    if not has_symbols(op.padding):
        return None
    plain, padding = replace(op, padding=ops.NO_PADDING), ((0, 0), (0, 0), *op.padding)
    if not isinstance(plain, ops.ConvGradInput):
        return plain.emit(_padded(node.inputs[0], padding, node.inputs[2:]), *node.inputs[1:])
    height, width = (n + sum(pair) for n, pair in zip(plain.size, op.padding, strict=True))
    whole = replace(plain, size=(height, width))(*node.inputs)
    return ops.Slice(tuple(pair[0] for pair in padding), (1,) * 4, node.output.shape)(whole)


def _padded(image: Value, padding: Sequence[Sequence[int]], fill: Sequence[Value]) -> Value:
    """An integer layer's third operand is the byte in its padding."""
    if not fill:
        return ops.pad(image, padding)
    inside = ops.pad(ops.full(TensorType(DType.BOOL, image.shape), True), padding)
    return ops.select(inside, ops.pad(image, padding), fill[0])


@_rules.on(ops.Concat)
def concatenate_in_rounds(op: ops.Concat, node: Node) -> Outcome:
    """A kernel grows with its operands. These are all alike, so the steps of a loop share one."""
    parts = node.inputs
    if len(parts) <= _MOST_PARTS:
        return None
    return op(*(op(*parts[n : n + _MOST_PARTS]) for n in range(0, len(parts), _MOST_PARTS)))


@_rules.on(CompositeOp)
def expand(op: CompositeOp, node: Node) -> Outcome:
    return op.decompose(*node.inputs)
