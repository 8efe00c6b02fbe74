"""The cycles of a graph, which are its recurrences."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import networkx as nx

from gradloom.frontends.cntk._graph.nodes import FunctionNode, Operands, in_order, own_inputs
from gradloom.frontends.cntk.variables import Variable

DELAYS = ("PastValue", "FutureValue")


class NodeGroup(NamedTuple):
    """One node, or all those of a loop, each after what it reads of the same step."""

    nodes: list[FunctionNode]
    is_loop: bool = False

    def from_outside(self) -> list[Variable]:
        return [x for node in self.nodes for x in node.inputs if x._node not in self.nodes]


def groups(
    start: Sequence[Variable],
    known: Callable[[Variable], bool] = lambda _: False,
    operands: Operands = own_inputs,
) -> list[NodeGroup]:
    """As `in_order`, with the nodes of each loop together."""
    place = {node: number for number, node in enumerate(in_order(start, known, operands))}
    edges = [(x._node, node) for node in place for x in operands(node) if x._node and not known(x)]
    if all(place[first] < place[second] for first, second in edges):
        return [NodeGroup([node]) for node in place]
    graph = nx.DiGraph(edges)
    parts = [sorted(x, key=place.__getitem__) for x in nx.strongly_connected_components(graph)]
    parts += [[node] for node in place if node not in graph]
    parts.sort(key=lambda part: place[part[-1]])
    return [
        NodeGroup(_within_a_step(part, known, operands), is_loop=True)
        if len(part) > 1 or graph.has_edge(part[0], part[0])
        else NodeGroup(part)
        for part in parts
    ]


def _within_a_step(
    nodes: list[FunctionNode], known: Callable[[Variable], bool], operands: Operands
) -> list[FunctionNode]:
    members = set(nodes)
    return in_order(
        [x for node in nodes for x in node.outputs],
        lambda x: known(x) or x._node not in members,
        lambda node: operands(node)[node.op in DELAYS :],
    )
