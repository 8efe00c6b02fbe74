"""A scan's gradient: a scan in the other direction, over residuals that the first one stacks."""

from collections.abc import Callable, Container, Hashable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Gradients, Graph, Kind, Node, Value
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.passes.dce import copy_needed, needed_nodes

Differentiate = Callable[[Builder, Sequence[tuple[Value, Value]], Sequence[Value]], Gradients]
"""Extends a graph with the gradients of some values, given a seed for each of some others."""

_CHEAP_KINDS = (Kind.SOURCE, Kind.VIEW, Kind.ELEMENTWISE, Kind.JOIN, Kind.GATHER)


def scan_gradient(
    node: Node, grads: Gradients, active: Container[Value], differentiate: Differentiate
) -> Gradients:
    """The node gains a result for each residual."""
    op, body = node.op, node.regions[0]
    assert isinstance(op, ops.Scan)
    outer = dict(zip(body.params, node.inputs, strict=True))
    carried, invariant, slices = op.split(body.params)
    # Both passes of one turn, in one graph. It shares the body's nodes, so that an inner scan's
    # residuals appear there too.
    turn = Graph(nodes=list(body.nodes))
    seeds = {number: Value(body.results[number].type) for number in _seeded(op, body, grads)}
    varying = [x for number, x in enumerate(carried) if number in seeds]
    wanted = [*varying, *(x for x in (*invariant, *slices) if outer[x] in active)]
    with Builder(turn).like(node) as builder:
        found = differentiate(builder, [(body.results[n], x) for n, x in seeds.items()], wanted)
    pulled = {param: grad for param, grad in zip(wanted, found, strict=True) if grad}
    backward = Graph(nodes=turn.nodes[len(body.nodes) :], results=list(pulled.values()))
    read = {x for inner in needed_nodes(backward) for x in inner.inputs} | set(backward.results)

    sequences = {x: outer[x] for x in slices}
    sequences.update({x: op.stack_of(node, x) for x in _residuals(op, body, read)})
    sequences.update({x: grad for n, x in seeds.items() if n >= op.carried and (grad := grads[n])})
    summed, stacked = ([x for x in params if x in pulled] for params in (invariant, slices))
    starts = {x: grads[n] or ops.full(x.type, 0) for n, x in seeds.items() if n < op.carried}
    starts.update({Value(x.type): ops.full(x.type, 0) for x in summed})

    def step(values: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        known = {x: outer[x] for x in invariant}
        known.update(zip([*starts, *sequences], [*values, *parts], strict=True))
        nodes = [*(inner for inner in body.nodes if inner.is_pure), *backward.nodes]
        made = dict(zip(pulled, copy_needed(nodes, known, backward.results), strict=True))
        totals = [a + made[x] for a, x in zip(values[len(varying) :], summed, strict=True)]
        carries = [made.get(x) or ops.full(x.type, 0) for x in varying]
        return [*carries, *totals], [made[x] for x in stacked]

    finals, stacks = ops.scan(
        step, [*starts.values()], [*sequences.values()], length=op.length, reverse=not op.reverse
    )
    gradient = dict(zip([*varying, *summed, *stacked], [*finals, *stacks], strict=True))
    return [gradient.get(param) for param in body.params]


def _seeded(op: ops.Scan, body: Graph, grads: Gradients) -> list[int]:
    """The results that a gradient reaches in some turn.

    Zeros will not do for the others, such as a sum for a report, since a slope may be infinite.
    """
    replacement = dict(zip(body.params[: op.carried], body.results, strict=False))
    given = {number for number in range(len(body.results)) if grads[number]}
    reached, pending = set[Value](), [body.results[number] for number in given]
    while pending:
        if (value := pending.pop()) in reached or not value.dtype.is_inexact:
            continue
        reached.add(value)
        if value in replacement:
            pending.append(replacement[value])
        elif value.node and not isinstance(value.op, ops.StopGradient):
            pending += value.node.inputs
    carrying = {number for number in range(op.carried) if body.params[number] in reached}
    return sorted(n for n in given | carrying if body.results[n].dtype.is_inexact)


def _residuals(op: ops.Scan, body: Graph, read: Container[Value]) -> list[Value]:
    """The fewest bytes from which cheap ops give all that the backward pass reads.

    That is a minimum cut between what cannot be computed again and what is read. Of equal cuts it
    is the latest, which leaves the least to compute.
    """
    carried, invariant, _ = op.split(body.params)
    steady, sources = set(invariant), list(carried)
    flow: nx.DiGraph[Hashable] = nx.DiGraph()
    for node in body.nodes:
        if node.is_pure and steady.issuperset(node.inputs):
            steady.update(node.outputs)  # It is computed again, but outside the loop.
        elif node.is_pure and node.kind in _CHEAP_KINDS:
            flow.add_edges_from(((x, "kept"), node.output) for x in node.inputs)
        else:
            sources += node.outputs
    values = [*carried, *(x for node in body.nodes for x in node.outputs if x not in steady)]
    stacked = set(body.results[op.carried :])
    for value in values:
        flow.add_edge(value, (value, "kept"), capacity=0 if value in stacked else _bytes(value))
    flow.add_nodes_from(["source", "sink"])
    flow.add_edges_from(("source", value) for value in sources)
    flow.add_edges_from(((value, "kept"), "sink") for value in values if value in read)
    _, (before, after) = nx.minimum_cut(flow, "source", "sink")
    return [value for value in values if value in before and (value, "kept") in after]


def _bytes(value: Value) -> int:
    return max(hint(value.type.nbytes), 1)
