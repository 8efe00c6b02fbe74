"""How much arithmetic and memory traffic a node stands for."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Node, Value


def flops(node: Node) -> int:
    """Multiplies and adds of convolutions and matrix products, by the direct method."""
    op = node.op
    if isinstance(op, ops.Matmul):
        return 2 * node.output.type.size * node.inputs[0].shape[-2 if op.transpose_a else -1]
    if isinstance(op, ops.Conv):
        return 2 * node.output.type.size * math.prod(node.inputs[1].shape[1:])
    if isinstance(op, ops.ConvGradInput):
        return 2 * node.inputs[0].type.size * math.prod(node.inputs[1].shape[1:])
    if isinstance(op, ops.ConvGradFilter):
        return 2 * node.inputs[1].type.size * math.prod(node.output.shape[1:])
    return sum(flops(inner) for region in node.regions for inner in region.nodes)


def traffic(node: Node) -> int:
    """Bytes, if each operand is read once and each result written once. Of a table, some rows."""
    if not isinstance(node.op, ops.Fused):
        return sum(value.type.nbytes for value in (*node.inputs, *node.outputs))
    body = node.regions[0]
    if ops.writes_rows(node):
        _, rows, indices = body.nodes[-1].inputs
        return 2 * rows.type.nbytes + indices.type.nbytes
    users = body.users()
    read = sum(_bytes_read(param, users[param]) for param in body.params)
    return read + sum(value.type.nbytes for value in node.outputs)


def _bytes_read(operand: Value, readers: Sequence[Node]) -> int:
    if readers and all(isinstance(x.op, ops.Gather) and x.inputs[0] is operand for x in readers):
        return min(operand.type.nbytes, sum(x.output.type.nbytes for x in readers))
    return operand.type.nbytes
