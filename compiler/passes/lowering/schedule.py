"""The order in which a graph's nodes run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.ordering import dependencies, eager_order
from gradloom.compiler.passes.context import PassContext


def schedule(graph: Graph, context: PassContext) -> None:
    """Order the nodes so that state is read before it is overwritten, and needs no second copy."""
    _reorder(graph, graph.updates.items(), context)


def tied_regions(graph: Graph) -> Iterator[tuple[Graph, list[tuple[Value, Value]]]]:
    """Each control region, with a loop's variables and the results that replace them."""
    for node in graph.nodes:
        for region, _, outputs, repeats in node.bindings if node.kind is Kind.CONTROL else ():
            carried = region.results[: len(outputs)] if repeats else ()
            yield region, list(zip(region.params, carried, strict=False))


def _reorder(graph: Graph, ties: Collection[tuple[Value, Value]], context: PassContext) -> None:
    for region, carried in tied_regions(graph):
        _reorder(region, carried, context)
    _remove_barriers(graph, ties)
    dag = dependencies(graph)
    users = graph.users()
    ties = [*ties, *overwritten_tables(graph, ties)]
    anti_dependences = dict.fromkeys(
        (reader, new.node)
        for old, new in ties
        for reader in users[old]
        if new.node and reader is not new.node and not dag.has_edge(reader, new.node)
    )
    # Bad data is refused before it reaches the state, where that can be.
    checks = [node for node in graph.nodes if isinstance(node.op, ops.Check) and node.op.fatal]
    writers = dict.fromkeys(new.node for _, new in ties if new.node)
    for writer, check in _last_checks_before(dag, checks, writers):
        dag.add_edge(check, writer)
    dag.add_edges_from(anti_dependences)
    cycle = {
        node: n for n, part in enumerate(nx.strongly_connected_components(dag)) for node in part
    }
    for reader, writer in anti_dependences:
        if cycle[reader] == cycle[writer]:
            dag.remove_edge(reader, writer)
            context.remark(writer, f"cannot wait for {reader} to read the state that it replaces")
    graph.nodes = eager_order(_checks_first(dag) if context.target.has_own_memory else dag)


def _checks_first(dag: "nx.DiGraph[Node]") -> "nx.DiGraph[Node]":
    """So a GPU has other work while the host looks at them. Those after another effect stay."""
    effects = (node for node in dag if node.effectful and not isinstance(node.op, ops.Dequeue))
    reordered: nx.DiGraph[Node] = nx.DiGraph()
    reordered.add_nodes_from([*takewhile(lambda x: isinstance(x.op, ops.Check), effects), *dag])
    reordered.add_edges_from((node, after) for node in dag for after in dag.successors(node))
    return reordered


def _remove_barriers(graph: Graph, ties: Collection[tuple[Value, Value]]) -> None:
    """Nothing is merged from here on, and the order already has recomputation in its place.

    One stays, as a copy, if it reads state that has been replaced by then, such as a random
    counter. Without it, the update would pull all that is recomputed from that state forward.
    """
    updates, exits = dict(ties), set(graph.exits)
    made: set[Value] = set()
    sources: dict[Value, Value] = {}
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        node.inputs = [sources.get(value, value) for value in node.inputs]
        is_barrier = isinstance(node.op, ops.Barrier)
        if is_barrier and updates.get(node.inputs[0]) not in made and node.output not in exits:
            sources[node.output] = node.inputs[0]
        else:
            graph.nodes.append(node)
            made.update(node.outputs)


def _last_checks_before(
    dag: "nx.DiGraph[Node]", checks: Sequence[Node], writers: Iterable[Node]
) -> list[tuple[Node, Node]]:
    """For each writer, the last check that does not need it. Checks keep their order."""
    if not checks:
        return []
    first_needing = {check: number for number, check in enumerate(checks)}
    for node in reversed(list(nx.topological_sort(dag))):
        later = (first_needing[after] for after in dag.successors(node))
        first_needing.setdefault(node, min(later, default=len(checks)))
    return [(x, checks[first_needing[x] - 1]) for x in writers if first_needing[x]]


def overwritten_tables(
    graph: Graph, ties: Collection[tuple[Value, Value]]
) -> Iterator[tuple[Value, Value]]:
    """An operand that is overwritten is best made where the result is to lie."""
    replaces = {new: old for old, new in ties}
    for node in reversed(graph.nodes):
        if table := node.overwritten:
            yield table, node.output
            if node.output in replaces and table.node:
                yield replaces.setdefault(table, replaces[node.output]), table
