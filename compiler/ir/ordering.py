"""The orders in which a graph's nodes may run."""

from collections.abc import Container, Hashable
from typing import TypeVar

from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.graph import Graph, Node

_Item = TypeVar("_Item", bound=Hashable)


def eager_order(dag: "nx.DiGraph[_Item]") -> list[_Item]:
    """A topological order that keeps to the order of insertion, but never makes an item wait.

    What an early item needs is pulled forward, instead of that item being put off. Putting off a
    weight's gradient until its learning rate is computed would keep every activation alive.
    """
    position = {item: number for number, item in enumerate(dag)}
    urgency = dict(position)
    for item in reversed(list(nx.topological_sort(dag))):
        urgency[item] = min([urgency[item], *(urgency[after] for after in dag.successors(item))])
    return list(nx.lexicographical_topological_sort(dag, lambda x: (urgency[x], position[x])))


def dependencies(graph: Graph, unordered: Container[Node] = ()) -> "nx.DiGraph[Node]":
    """Each node follows the makers of its operands, and each effect the one before it.

    The effects of `unordered` nodes give them no place.
    """
    dag: nx.DiGraph[Node] = nx.DiGraph()
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((x.node, node) for node in graph.nodes for x in node.inputs if x.node)
    nx.add_path(dag, [node for node in graph.nodes if node.effectful and node not in unordered])
    return dag
