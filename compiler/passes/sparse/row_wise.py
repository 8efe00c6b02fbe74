"""Ops that treat each row on its own, and so can be done on any choice of rows."""

from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Node, Value


def is_row_wise(node: Node) -> bool:
    """Whether a row of the result needs only the same row of the operands that have rows."""
    op = node.op
    if isinstance(op, ops.Reshape):
        return bool(op.shape) and node.inputs[0].shape[:1] == op.shape[:1]
    if isinstance(op, ops.Reduce):
        return 0 not in op.axes and node.output.rank > 0
    return isinstance(op, ops.Elementwise | ops.Broadcast) and node.output.rank > 0


def has_rows(operand: Value, node: Node) -> bool:
    """False for an operand of a row-wise node that all rows share."""
    if isinstance(node.op, ops.Reshape | ops.Reduce):
        return True
    return operand.rank == node.output.rank and operand.shape[0] == node.output.shape[0]


def on_rows(node: Node, operands: Sequence[Value], count: int) -> Value:
    """Apply a row-wise node's op to `count` rows."""
    op, shape = node.op, (count, *node.output.shape[1:])
    if isinstance(op, ops.Reshape | ops.Broadcast):
        return replace(op, shape=shape)(*operands)
    return ops.broadcast(op(*operands), shape)


def rows_of(value: Value, indices: Value, known: dict[Value, Value]) -> Value:
    """Some rows of a value, without computing the others. Those out of range are arbitrary."""
    if value not in known:
        node = value.node
        if node and isinstance(node.op, ops.PutRows) and node.inputs[2] is indices:
            known[value] = node.inputs[1]
        elif node and is_row_wise(node):
            operands = [rows_of(x, indices, known) if has_rows(x, node) else x for x in node.inputs]
            known[value] = on_rows(node, operands, indices.shape[0])
        else:
            known[value] = ops.Gather()(value, indices)
    return known[value]
