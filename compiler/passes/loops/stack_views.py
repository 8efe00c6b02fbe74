"""Tells when a list of values is the rows of one tensor, so that no copy need gather them."""

from collections.abc import Hashable, Sequence
from itertools import groupby, pairwise

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ops.outlines import op_outline
from gradloom.compiler.ops.type_rules import replaced
from gradloom.compiler.passes.loops.stacked_ops import Stack, batched


def row(stack: Value, number: int) -> Value:
    return ops.reshape(ops.narrow(stack, 0, number, 1), stack.shape[1:])


def as_stack(values: Sequence[Value]) -> Value | None:
    """A view that has them as its rows, if they are equal views of evenly spaced slices."""
    nodes = [x.node for x in values if x.node and x.node.kind is Kind.VIEW]
    if len(nodes) < len(values) or len({op_outline(node.op) for node in nodes}) > 1:
        return None
    sources = [node.inputs[0] for node in nodes]
    if len(set(sources)) == 1:
        return windows(sources[0], nodes)
    if any(node.op != nodes[0].op for node in nodes) or len({x.type for x in sources}) > 1:
        return None
    stack = as_stack(sources)
    return stack and batched(nodes[0], [Stack(stack, True)], len(values))


def windows(source: Value, nodes: Sequence[Node]) -> Value | None:
    """The same for slices that move along one axis. Overlapping ones would multiply the data."""
    slices = [node.op for node in nodes if isinstance(node.op, ops.Slice)]
    moves = {
        tuple(y - x for x, y in zip(a.start, b.start, strict=True)) for a, b in pairwise(slices)
    }
    moving = [(axis, n) for move in moves for axis, n in enumerate(move) if n != 0]
    if len(moves) != 1 or len(moving) != 1:
        return None
    ((axis, distance),), first, count = moving, slices[0], len(slices)
    length, step = first.shape[axis], first.step[axis]
    if length == 1 and not is_symbolic(distance):
        step = distance
    elif distance != step * length:
        return None
    shape = replaced(first.shape, axis, count * length)
    whole = ops.Slice(first.start, replaced(first.step, axis, step), shape)(source)
    split = ops.reshape(whole, replaced(shape, axis, count, length))
    return ops.transpose(split, (axis, *range(axis), *range(axis + 1, split.rank)))


def joined_rows(concat: Node) -> Value | None:
    """A concatenation with a view in place of each run of parts that are a scan's rows."""
    assert isinstance(concat.op, ops.Concat)
    axis, parts = concat.op.axis, list[Value]()
    for origin, run in groupby(concat.inputs, _origin):
        rows = list(run)
        if origin and len(rows) > 1 and (stack := as_stack(rows)):
            order = (*range(1, axis + 1), 0, *range(axis + 1, stack.rank))
            shape = replaced(rows[0].shape, axis, len(rows) * rows[0].shape[axis])
            rows = [ops.reshape(ops.transpose(stack, order), shape)]
        parts += rows
    return concat.op(*parts) if len(parts) < len(concat.inputs) else None


def _origin(value: Value) -> Hashable:
    """The stack that it is a view of, and by how many steps."""
    depth = 0
    while value.node and value.node.kind is Kind.VIEW:
        value, depth = value.node.inputs[0], depth + 1
    return (value, depth) if isinstance(value.op, ops.Scan) else None
