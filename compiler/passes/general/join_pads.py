"""Turns a sum of pads, such as the gradient of a split, into one concatenation."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import reduce
from operator import add

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node, TensorType, Value
from gradloom.compiler.ir.dims import Dim, bounds, hint
from gradloom.compiler.ops.type_rules import replaced
from gradloom.compiler.passes.dce import remove_dead_nodes

_Window = tuple[Dim, Dim]
"""Where a pad's operand starts along the one padded axis, and where it stops."""


def join_pads(graph: Graph, totals: Container[Value] = ()) -> None:
    """A sum that adds to one of a scan's `totals` is left, so that its terms can be sunk."""
    for node in graph.nodes:
        carried = node.op.carried if isinstance(node.op, ops.Scan) else 0
        for region in node.regions:
            join_pads(region, region.params[:carried])
    if sum(isinstance(node.op, ops.Pad) for node in graph.nodes) < 2:
        return
    partial_sums = _partial_sums(graph)
    nodes, graph.nodes = graph.nodes, []
    joined: dict[Value, Value] = {}
    for node in nodes:
        node.inputs = [joined.get(value, value) for value in node.inputs]
        graph.nodes.append(node)
        if not _is_sum(node) or node.output in partial_sums:
            continue
        terms = list(_terms(node, partial_sums))
        if not any(term in totals for term in terms):
            with Builder(graph).like(node):
                fewer = _joined(terms, node.output.type)
                if len(fewer) < len(terms):
                    joined[node.output] = reduce(add, fewer)
                    joined[node.output].name = node.output.name
    if joined:
        graph.redirect_exits(joined)
        remove_dead_nodes(graph)


def _is_sum(node: Node) -> bool:
    return isinstance(node.op, ops.Add) and all(x.type == node.output.type for x in node.inputs)


def _partial_sums(graph: Graph) -> set[Value]:
    """Those that only a larger sum reads."""
    uses = Counter([*graph.exits, *(value for node in graph.nodes for value in node.inputs)])
    terms = (value for node in graph.nodes if _is_sum(node) for value in node.inputs)
    return {x for x in terms if uses[x] == 1 and x.node and _is_sum(x.node)}


def _terms(total: Node, partial_sums: Container[Value]) -> Iterator[Value]:
    pending = total.inputs[::-1]
    while pending:
        value = pending.pop()
        if value.node and value in partial_sums:
            pending += value.node.inputs[::-1]
        else:
            yield value


def _joined(terms: Sequence[Value], type: TensorType) -> list[Value]:
    """Terms with the same sum."""
    others: list[Value] = []
    pads: dict[int, dict[_Window, list[Value]]] = defaultdict(lambda: defaultdict(list))
    for term in terms:
        if placed := _placed(term):
            pads[placed[0]][placed[1]].append(term)
        else:
            others.append(term)
    for axis, windows in pads.items():
        while len(disjoint := _disjoint(list(windows))) > 1:
            parts = {window: _unpadded(windows.pop(window)) for window in disjoint}
            others.append(_side_by_side(parts, axis, type))
        others += [term for rest in windows.values() for term in rest]
    return others


def _placed(term: Value) -> tuple[int, _Window] | None:
    op = term.op
    if not (term.node and isinstance(op, ops.Pad)) or set(op.step) != {1}:
        return None
    part = term.node.inputs[0]
    axes = [axis for axis in range(part.rank) if part.shape[axis] != op.shape[axis]]
    if len(axes) != 1 or bounds(part.shape[axes[0]])[0] < 1:
        return None
    return axes[0], (op.start[axes[0]], op.start[axes[0]] + part.shape[axes[0]])


def _disjoint(windows: Sequence[_Window]) -> list[_Window]:
    """As many as can be, in order, that overlap at no size."""
    chosen: list[_Window] = []
    for start, stop in sorted(windows, key=lambda window: hint(window[1])):
        if not chosen or bounds(start - chosen[-1][1])[0] >= 0:
            chosen.append((start, stop))
    return chosen


def _unpadded(pads: Sequence[Value]) -> Value:
    return reduce(add, [pad.node.inputs[0] for pad in pads if pad.node])


def _side_by_side(parts: dict[_Window, Value], axis: int, type: TensorType) -> Value:
    def zeros(length: Dim) -> list[Value]:
        gap = type.with_shape(replaced(type.shape, axis, length))
        return [] if length == 0 else [ops.full(gap, 0)]

    pieces, reached = [], 0
    for (start, stop), part in parts.items():
        pieces += [*zeros(start - reached), part]
        reached = stop
    return ops.Concat(axis)(*pieces, *zeros(type.shape[axis] - reached))
