"""Gives each computation one spelling, so that later passes need match only that one."""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import CompositeOp, DType, Graph, Node, Op, TensorType, Value, inline
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ir.types import row_major
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

algebra = RuleSet()
_unlowering = RuleSet()


def canonicalize(graph: Graph, context: PassContext) -> None:
    """Simplify locally, and undo layouts and fusion so that a dump of any stage compiles again."""
    RuleSet(_unlowering, algebra)(graph, context)
    _clear_layouts(graph)


def _clear_layouts(graph: Graph) -> None:
    for value in [*graph.params, *(value for node in graph.nodes for value in node.outputs)]:
        value.layout = row_major(value.rank)
    for node in graph.nodes:
        for region in node.regions:
            _clear_layouts(region)


def _scalar(value: Value) -> Any:
    """The one element of a constant, or None."""
    op = value.op
    return op.value.item() if isinstance(op, ops.Constant) and op.value.size == 1 else None


def _source(value: Value, kind: type[Op]) -> Value | None:
    """The operand of the node that made `value`, if that node is of the given kind."""
    return value.node.inputs[0] if value.node and isinstance(value.node.op, kind) else None


@_unlowering.on(ops.Fused)
def unfuse(op: ops.Fused, node: Node) -> Outcome:
    return inline(node.regions[0], node.inputs)


@_unlowering.on(ops.Copy, ops.ToHost, ops.ToDevice)
def drop_copy(op: Op, node: Node) -> Outcome:
    return node.inputs[0]


@_unlowering.on(ops.Concat)
def sweep_whole(op: ops.Concat, node: Node) -> Outcome:
    return ops.Concat(op.axis)(*node.inputs) if op.by_parts else None


@_unlowering.on(ops.AllReduceStart)
def finish_at_once(op: ops.AllReduceStart, node: Node) -> Outcome:
    return ops.AllReduce(**op.group, reduction=op.reduction).emit(*node.inputs)


@_unlowering.on(ops.AllReduceWait)
def drop_wait(op: ops.AllReduceWait, node: Node) -> Outcome:
    return node.inputs


@algebra.on(Op)
def avoid_empty_tensors(op: Op, node: Node) -> Outcome:
    """Leave no empty tensor for a kernel to meet."""
    if all(value.type.size for value in (*node.inputs, *node.outputs)) or node.regions:
        return None
    if op.effectful or op.needs_runtime or isinstance(op, ops.Constant | CompositeOp):
        return None
    if not any(value.type.size for value in node.outputs):
        is_settled = isinstance(op, ops.Broadcast) and has_symbols(op.shape)
        if is_settled and _scalar(node.inputs[0]) is not None:
            return None
        return [_empty(value.type) for value in node.outputs]
    if isinstance(op, ops.LibraryCall):
        return None
    if isinstance(op, ops.Concat):
        return op(*(part for part in node.inputs if part.type.size))
    reduce = ops.reduction_of(op) if isinstance(op, ops.Scatter) else op
    fill = reduce.identity(node.output.dtype) if isinstance(reduce, ops.Reduce) else 0
    return [ops.full(value.type, fill) for value in node.outputs]


def _empty(type: TensorType) -> Value:
    """A constant cannot have a symbolic shape."""
    if has_symbols(type):
        return ops.full(type, 0)
    return ops.constant(np.empty(type.shape), type.dtype)


@algebra.on(ops.Constant)
def shrink_uniform_constant(op: ops.Constant, node: Node) -> Outcome:
    if node.output.dtype.is_complex:
        return None
    bits = op.value.reshape(-1).view(f"u{op.value.itemsize}")
    if bits.size < 2 or (bits != bits[0]).any():
        return None
    return ops.broadcast(ops.constant(op.value.flat[0]), op.value.shape)


@algebra.on(ops.Reshape, ops.Broadcast, ops.Cast)
def drop_conversion_to_same_type(op: Op, node: Node) -> Outcome:
    return node.inputs[0] if node.inputs[0].type == node.output.type else None


@algebra.on(ops.Cast)
def drop_round_trip(op: ops.Cast, node: Node) -> Outcome:
    """float32 holds every 16-bit float."""
    (wide,) = node.inputs
    narrow = _source(wide, ops.Cast)
    is_exact = op.to.is_narrow_float and wide.dtype is DType.F32
    return narrow if is_exact and narrow and narrow.dtype is op.to else None


@algebra.on(ops.Slice, ops.Pad)
def drop_whole_window(op: ops.Slice | ops.Pad, node: Node) -> Outcome:
    whole = node.inputs[0].shape == op.shape and min(op.step, default=1) > 0
    return node.inputs[0] if whole else None


@algebra.on(ops.Concat)
def drop_lone_concat(op: ops.Concat, node: Node) -> Outcome:
    return node.inputs[0] if len(node.inputs) == 1 else None


@algebra.on(ops.Reduce)
def drop_reduction_of_single_elements(op: ops.Reduce, node: Node) -> Outcome:
    (x,) = node.inputs
    return ops.reshape(x, node.output.shape) if x.type.size == node.output.type.size else None


@algebra.on(ops.Reshape, ops.Broadcast)
def merge_with_same_kind(op: Op, node: Node) -> Outcome:
    source = _source(node.inputs[0], type(op))
    return source and op(source)


@algebra.on(ops.Transpose)
def merge_transposes(op: ops.Transpose, node: Node) -> Outcome:
    (x,) = node.inputs
    if op.order == row_major(x.rank):
        return x
    if x.node and isinstance(x.op, ops.Transpose):
        return ops.transpose(x.node.inputs[0], [x.op.order[axis] for axis in op.order])
    return None


@algebra.on(ops.Reshape, ops.Transpose, ops.Slice)
def rearrange_uniform_tensor(op: Op, node: Node) -> Outcome:
    source = _source(node.inputs[0], ops.Broadcast)
    if source is None or source.type.size != 1:
        return None
    return ops.broadcast(ops.reshape(source, ()), node.output.shape)


@algebra.on(ops.Elementwise)
def broadcast_last(op: ops.Elementwise, node: Node) -> Outcome:
    """Compute on the small operands, and broadcast the result if that is still needed."""
    operands = [_source(value, ops.Broadcast) or value for value in node.inputs]
    if operands == node.inputs or _narrows_gradient(op, operands[0]):
        return None
    return ops.broadcast(op(*operands), node.output.shape)


def _narrows_gradient(op: Op, x: Value) -> bool:
    """A broadcast's gradient is a sum, which would round or overflow in the narrower type."""
    if not isinstance(op, ops.Cast) or isinstance(x.op, ops.Constant):
        return False
    return x.dtype.is_float and op.to.is_float and op.to.itemsize < x.dtype.itemsize


@algebra.on(ops.Add, ops.Mul, ops.Sub, ops.Div)
def drop_identity_operand(op: ops.Elementwise, node: Node) -> Outcome:
    a, b = node.inputs
    identity = 0 if isinstance(op, ops.Add | ops.Sub) else 1
    if _scalar(b) == identity:
        return ops.broadcast(a, node.output.shape)
    if _scalar(a) == identity and isinstance(op, ops.Add | ops.Mul):
        return ops.broadcast(b, node.output.shape)
    return None


@algebra.on(ops.Neg, ops.Not)
def cancel_double_negation(op: Op, node: Node) -> Outcome:
    return _source(node.inputs[0], type(op))


@algebra.on(ops.Pow)
def multiply_out_small_power(op: ops.Pow, node: Node) -> Outcome:
    x, exponent = node.inputs[0], _scalar(node.inputs[1])
    if exponent not in (1, 2, 3):
        return None
    return ops.broadcast(x if exponent == 1 else x * op(x, exponent - 1), node.output.shape)


@algebra.on(ops.SumPool)
def reduce_whole_image(op: ops.SumPool, node: Node) -> Outcome:
    (image,) = node.inputs
    whole = op.kernel == image.shape[2:] and op.padding == ops.NO_PADDING
    return ops.ReduceSum((2, 3)).keeping_axes(image) if whole else None


@algebra.on(ops.Select)
def select_known_side(op: ops.Select, node: Node) -> Outcome:
    condition = _scalar(node.inputs[0])
    if condition is None:
        return None
    return ops.broadcast(node.inputs[1 if condition else 2], node.output.shape)


@algebra.on(ops.If)
def take_known_branch(op: ops.If, node: Node) -> Outcome:
    condition = _scalar(node.inputs[0])
    return (
        None if condition is None else inline(node.regions[0 if condition else 1], node.inputs[1:])
    )


@algebra.on(ops.Check)
def drop_check_that_holds(op: ops.Check, node: Node) -> Outcome:
    return [] if _scalar(node.inputs[0]) else None
