"""Common subexpression elimination."""

from collections.abc import Hashable
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node, Value, inline
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import needed_nodes


def cse(graph: Graph, context: PassContext) -> None:
    """Compute each pure op once for the same attributes, operands and regions."""
    first: dict[Hashable, Node] = {}
    merged: dict[Value, Value] = {}
    kept = []
    for node in graph.nodes:
        node.inputs = [merged.get(value, value) for value in node.inputs]
        for region in node.regions:
            cse(region, context)
        earlier = first.setdefault(_key(node), node) if node.is_pure else node
        if earlier is node:
            kept.append(node)
        elif isinstance(node.op, ops.Scan):
            merged.update(
                zip(node.outputs, _merge_scans(node.op, earlier, node, context), strict=True)
            )
        else:
            merged.update(zip(node.outputs, earlier.outputs, strict=True))
    graph.nodes = kept
    graph.redirect_exits(merged)


def _merge_scans(op: ops.Scan, first: Node, second: Node, context: PassContext) -> list[Value]:
    """The first stacks what the second does too: often its gradient's residuals."""
    body = first.regions[0]
    with Builder(body):
        body.results += inline(second.regions[0], body.params)[op.carried :]
    cse(body, context)
    wanted = body.results[len(first.outputs) :]
    del body.results[len(first.outputs) :]
    return [*first.outputs[: op.carried], *(op.stack_of(first, value) for value in wanted)]


def _key(node: Node) -> Hashable:
    if isinstance(node.op, ops.Scan):
        body = node.regions[0]
        recurrence = replace(body, results=body.results[: node.op.carried])
        recurrence.nodes = needed_nodes(recurrence)
        return node.op, tuple(node.inputs), structure(recurrence)
    layouts = tuple(value.layout for value in node.outputs)
    return node.op, tuple(node.inputs), layouts, tuple(map(structure, node.regions))
