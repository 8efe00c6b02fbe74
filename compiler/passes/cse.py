"""Common subexpression elimination."""

from gradloom.compiler.ir import Graph, Node, Op, Value
from gradloom.compiler.passes.context import PassContext


def cse(graph: Graph, context: PassContext) -> None:
    """Compute each pure op once for the same attributes and operands."""
    first: dict[tuple[Op, tuple[Value, ...]], Node] = {}
    merged: dict[Value, Value] = {}
    kept = []
    for node in graph.nodes:
        node.inputs = [merged.get(value, value) for value in node.inputs]
        for region in node.regions:
            cse(region, context)
        # A copy exists for its layout, which the key does not see.
        unique = (
            node.regions or node.op.effectful or node.op.needs_runtime or node.op.name == "copy"
        )
        twin = node if unique else first.setdefault((node.op, tuple(node.inputs)), node)
        if twin is node:
            kept.append(node)
        else:
            merged.update(zip(node.outputs, twin.outputs, strict=True))
    graph.nodes = kept
    graph.redirect_exits(merged)
