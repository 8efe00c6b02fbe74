"""Turns a loop's `out = concat((out, h))`, which copies all of `out` each time, into one concat."""

from collections import Counter
from collections.abc import Container, Iterator

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Value
from gradloom.compiler.ops.outlines import LEAST_ALIKE


def join_appends(graph: Graph) -> None:
    inner = appended_to(graph)
    graph.nodes = [node for node in graph.nodes if node not in inner]
    for node in graph.nodes if inner else ():
        node.inputs = list(_parts(node, inner))


def appended_to(graph: Graph) -> set[Node]:
    """The concatenations that only a longer one reads, if they form long chains."""
    concats = [node for node in graph.nodes if isinstance(node.op, ops.Concat)]
    nested = [x for node in concats for x in node.inputs if x.op == node.op]
    if len(nested) < LEAST_ALIKE:
        return set()
    uses = Counter([*graph.exits, *(value for node in graph.nodes for value in node.inputs)])
    inner = {value.node for value in nested if value.node and uses[value] == 1}
    chained = sum(any(value.node in inner for value in node.inputs) for node in inner)
    return inner if chained >= LEAST_ALIKE else set()


def _parts(node: Node, inner: Container[Node | None]) -> Iterator[Value]:
    pending = node.inputs[::-1]
    while pending:
        value = pending.pop()
        if value.node and value.node in inner:
            pending += value.node.inputs[::-1]
        else:
            yield value
