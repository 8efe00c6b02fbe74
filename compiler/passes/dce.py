"""Dead code elimination."""

from collections.abc import Container, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import compress

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.context import PassContext


def dce(graph: Graph, context: PassContext) -> None:
    """Remove the nodes that have no effect and whose results nothing needs."""
    remove_dead_nodes(graph)
    for node in graph.nodes:
        for region in node.regions:
            dce(region, context)


def remove_dead_nodes(graph: Graph) -> None:
    graph.updates = {param: new for param, new in graph.updates.items() if new is not param}
    needed, kept = set(graph.exits), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or node.effectful:
            if isinstance(node.op, ops.Scan):
                _narrow_scan(node.op, node, needed)
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]


def needed_nodes(graph: Graph, known: Container[Value] = ()) -> list[Node]:
    """Those with effects, and those that they and the exits need, given some values."""
    needed, found = {x for x in graph.exits if x not in known}, []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or node.effectful:
            needed.update(x for x in node.inputs if x not in known)
            found.append(node)
    return found[::-1]


def copy_needed(
    nodes: Sequence[Node], known: Mapping[Value, Value], results: Iterable[Value]
) -> list[Value]:
    """Emit what computes the results from stand-ins for some values, and the nodes' effects."""
    graph, mapping = Graph(nodes=list(nodes), results=list(results)), dict(known)
    for node in needed_nodes(graph, known):
        current_builder().graph.nodes.append(node.clone(mapping))
        mapping.update((x, known[x]) for x in node.outputs if x in known)
    return [mapping[value] for value in graph.results]


def _narrow_scan(op: ops.Scan, node: Node, needed: Set[Value]) -> None:
    """Drop the stacks, carried values and operands that nothing needs."""
    body = node.regions[0]
    gives = [output in needed for output in node.outputs]
    while True:
        part = Graph(nodes=body.nodes, results=list(compress(body.results, gives)))
        read = {*part.results, *(x for inner in needed_nodes(part) for x in inner.inputs)}
        carries = [a or x in read for a, x in zip(gives, body.params[: op.carried], strict=False)]
        if carries == gives[: op.carried]:
            break
        gives[: op.carried] = carries
    takes = [*carries, *(param in read for param in body.params[op.carried :])]
    if all(gives) and all(takes):
        return
    node.op = replace(op, carried=sum(carries), sequences=sum(op.split(takes).sequences))
    node.inputs, body.params = (list(compress(x, takes)) for x in (node.inputs, body.params))
    node.outputs, body.results = list(compress(node.outputs, gives)), part.results
    remove_dead_nodes(body)
