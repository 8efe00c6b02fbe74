"""Turns a graph over whole tables into one whose state is a rank's stripes of them."""

from collections.abc import Mapping
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Value, inline
from gradloom.compiler.ir.sizing import assuming
from gradloom.compiler.passes.general.table_versions import table_versions


def on_stripes(graph: Graph, tables: Mapping[Value, ops.WholeTable]) -> Graph:
    """It reads and writes those tables whole, which serve-tables then narrows to the rows used."""
    striped, params, arguments = Graph(graph.name, sizes=graph.sizes, guards=graph.guards), {}, []
    windows = {x: ops.stripe_window(x.shape, op.rank, op.ranks) for x, op in tables.items()}
    users = graph.users()
    for old in graph.params:
        type = old.type.with_shape(windows[old].shape) if old in tables else old.type
        params[old] = new = striped.add_param(type, old.name, state=old in graph.state)
        with Builder(striped).like(next(iter(users[old]), None)):
            arguments.append(tables[old](new) if old in tables else new)
    with assuming(striped), Builder(striped):
        exits = inline(graph, arguments)
        striped.results = exits[: len(graph.results)]
        for old, new in zip(graph.updates, exits[len(graph.results) :], strict=True):
            striped.updates[params[old]] = windows[old](new) if old in tables else new
    _number_lookups(striped)
    return striped


def _number_lookups(graph: Graph) -> None:
    """Their gradients inherit the number, by which sparse-rows knows them."""
    versions = table_versions(graph)
    numbers = {
        versions[x.output]: x.op.table for x in graph.nodes if isinstance(x.op, ops.WholeTable)
    }
    for node in graph.walk():
        if isinstance(node.op, ops.Gather | ops.ScatterAdd):
            table = node.inputs[0] if isinstance(node.op, ops.Gather) else node.output
            node.op = replace(node.op, table=numbers.get(versions[table], -1))
