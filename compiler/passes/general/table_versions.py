"""Tells which values are one table: its versions, its gradients and what is made of them."""

from collections.abc import Iterable, Sequence
from itertools import chain

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.traits import entry_merges, exit_merges


def table_versions(graph: Graph) -> "nx.utils.UnionFind[Value]":
    """Joins values whose elements correspond one to one, along the graph's dataflow."""
    sets: nx.utils.UnionFind[Value] = nx.utils.UnionFind()
    for node in graph.walk():
        for values in _corresponding(node):
            sets.union(*values)
    for pair in graph.updates.items():
        sets.union(*pair)
    return sets


def _corresponding(node: Node) -> Iterable[Sequence[Value]]:
    if node.kind is Kind.ELEMENTWISE:
        return [[node.output, *(x for x in node.inputs if x.shape == node.output.shape)]]
    if table := node.overwritten:
        return [[node.output, table]]
    if isinstance(node.op, ops.ReduceGradients):
        return zip(node.inputs, node.outputs, strict=False)
    if node.kind is Kind.CONTROL:
        merges = [*entry_merges(node.bindings), *exit_merges(node.bindings)]
        return [[*merge.sources, *merge.targets] for merge in merges]
    leaving = (zip(x.region.results, x.outputs, strict=False) for x in node.bindings)
    return chain(*(binding.passed_in() for binding in node.bindings), *leaving)
