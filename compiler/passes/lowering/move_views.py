"""Takes reshapes and transposes from between a matrix product and the ops that follow it.

A dense layer on (batch, time, features) is a product of rows between two reshapes. A kernel sweeps
one shape, so the second would part the product from its bias, its activation and their sums.
"""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Shape, Value
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_sink_reshapes = RuleSet()


def move_views(graph: Graph, context: PassContext) -> None:
    _swap_factors(graph)
    _sink_reshapes(graph, context)


def _swap_factors(graph: Graph) -> None:
    """The transpose of a product is a product, which is then stored as its readers want it.

    Otherwise the keys' gradient in attention would give its layout to the queries' and the values'.
    """
    for region in graph.control_regions():
        _swap_factors(region)
    users, exits = graph.users(), set(graph.exits)
    for node in graph.nodes:
        if not isinstance(node.op, ops.Transpose) or not (product := node.inputs[0].node):
            continue
        op, rank = product.op, node.output.rank
        is_swap = node.op.order == (*range(rank - 2), rank - 1, rank - 2)
        is_private = len(users[node.inputs[0]]) == 1 and node.inputs[0] not in exits
        if type(op) is ops.Matmul and is_swap and is_private:
            node.op = ops.Matmul(not op.transpose_b, not op.transpose_a)
            node.inputs = product.inputs[::-1]


@_sink_reshapes.on(ops.Reshape)
def merge_reshapes(op: ops.Reshape, node: Node) -> Outcome:
    source = _unreshaped(node.inputs[0])
    return None if source is node.inputs[0] else ops.reshape(source, op.shape)


@_sink_reshapes.on(ops.Elementwise)
def apply_to_rows(op: ops.Elementwise, node: Node) -> Outcome:
    shape = node.output.shape
    leading = shape[:-1]
    if not any(_has_split_rows(x, leading) for x in node.inputs):
        return None
    if not all(x.shape[:-1] == leading or math.prod(x.shape[:-1]) == 1 for x in node.inputs):
        return None
    return ops.reshape(op(*map(_as_matrix, node.inputs)), shape)


@_sink_reshapes.on(ops.Reduce)
def reduce_rows_or_columns(op: ops.Reduce, node: Node) -> Outcome:
    (x,) = node.inputs
    leading, last = set(range(x.rank - 1)), {x.rank - 1}
    axes = [n for n, merged in enumerate((leading, last)) if merged <= set(op.axes)]
    if not _has_split_rows(x, x.shape[:-1]) or set(op.axes) not in (leading, last, leading | last):
        return None
    return ops.reshape(type(op)(tuple(axes))(_as_matrix(x)), node.output.shape)


def _unreshaped(x: Value) -> Value:
    return x.node.inputs[0] if x.node and isinstance(x.op, ops.Reshape) else x


def _has_split_rows(x: Value, leading: Shape) -> bool:
    """Whether it is a matrix, or a value for each of its rows, with the rows as these axes."""
    source = _unreshaped(x)
    is_split = source.rank <= 2 < x.rank and source.shape[:1] == (math.prod(leading),)
    return is_split and x.shape[:-1] == leading and source.shape[0] != 1


def _as_matrix(x: Value) -> Value:
    if x.rank <= 2 and math.prod(x.shape[:-1]) == 1:
        return x
    return ops.reshape(_unreshaped(x), (math.prod(x.shape[:-1]), x.shape[-1]))
