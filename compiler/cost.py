"""How much arithmetic and memory traffic a node stands for."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Node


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
    """Bytes, if each operand is read once and each result written once."""
    return sum(value.type.nbytes for value in (*node.inputs, *node.outputs))
