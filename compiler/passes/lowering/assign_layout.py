"""Chooses how every tensor lies in memory.

Layouts affect only speed, except that a value must match the state or loop variable that it is
written to. Where a consumer needs another layout than its operand has, a `copy` is inserted.
"""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Kind, Layout, Node, Op, OpTable, Shape, Value
from gradloom.compiler.ir.types import (
    CHANNELS_LAST,
    FILTER_LAYOUT,
    matching_runs,
    moving_axes,
    other_axes,
    row_major,
    same_memory,
    state_layout,
)
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.target_info import TargetInfo

_FEW_CHANNELS = 4
"""A convolution reads this many planes as fast as it reads interleaved channels."""


def assign_layout(graph: Graph, context: PassContext) -> None:
    for param in graph.state:
        param.layout = state_layout(param.type)
    assigner = _Assigner(graph, context.target)
    graph.updates = {
        param: assigner.convert(new, param.layout) for param, new in graph.updates.items()
    }
    if context.target.has_own_memory:
        # So the host need not transpose a result, whether it reads it or passes it to the next run.
        graph.results = [assigner.convert(x, row_major(x.rank)) for x in graph.results]


class _Assigner:
    """One pass forward, in which each result follows its operands unless its op has a need."""

    def __init__(self, graph: Graph, target: TargetInfo) -> None:
        self._graph, self.target = graph, target
        self.free: set[Value] = set()
        """Values made from no stored tensor of their own size. The first consumer decides."""
        self._copies: dict[tuple[Value, Layout], Value] = {}
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            layout_rules(node.op, node, self)
            graph.nodes.append(node)

    def convert(self, value: Value, layout: Layout) -> Value:
        """`value` in the given layout."""
        self.settle(value, layout)
        if same_memory(value.shape, value.layout, layout):
            return value
        key = value, moving_axes(value.shape, layout)
        if key not in self._copies:
            with Builder(self._graph).like(value.node):
                self._copies[key] = ops.Copy()(value)
            self._copies[key].layout = layout
        return self._copies[key]

    def settle(self, value: Value, layout: Layout) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            if value in self.free and value.node:
                self.free.remove(value)
                value.layout = layout
                pending += [x for x in value.node.inputs if x.shape == value.shape]

    def fixed(self, node: Node) -> Layout:
        """The first operand's layout, which may not change from now on."""
        self.free.discard(node.inputs[0])
        return node.inputs[0].layout

    def agree(self, node: Node, operands: Sequence[Value], layout: Layout) -> None:
        node.inputs = [self.convert(x, layout) if x in operands else x for x in node.inputs]
        for value in node.outputs:
            value.layout = layout

    def follow(self, node: Node, operands: Sequence[Value]) -> None:
        layouts = [x.layout for x in operands if x not in self.free]
        if not layouts:
            self.free.add(node.output)
            return
        # Row-major is what a tensor has when nobody cared; any other layout has a reason.
        chosen = [layout for layout in layouts if layout != row_major(len(layout))]
        self.agree(node, operands, (chosen or layouts)[0])


def _default(op: Op, node: Node, assigner: _Assigner) -> None:
    """Row-major gives the right values for any op, unless its result takes an operand's memory."""
    if table := node.overwritten:
        assigner.free.discard(table)
        node.output.layout = table.layout


layout_rules = OpTable(_default)
layout_rules.exempt(Kind.COMPOSITE, Kind.MARK, Kind.KERNEL, Kind.RUNTIME)
layout_rules.exempt(Kind.OPAQUE, ops.Gather)


@layout_rules.on(Kind.SOURCE, ops.Broadcast)
def _undecided(op: Op, node: Node, assigner: _Assigner) -> None:
    assigner.free.add(node.output)


@layout_rules.on(ops.Barrier)
def _same_memory(op: Op, node: Node, assigner: _Assigner) -> None:
    node.output.layout = assigner.fixed(node)


@layout_rules.on(Kind.ELEMENTWISE)
def _elementwise(op: Op, node: Node, assigner: _Assigner) -> None:
    assigner.follow(node, [x for x in node.inputs if x.shape == node.output.shape])


@layout_rules.on(Kind.JOIN, Kind.VIEW)
def _same_axes(op: Op, node: Node, assigner: _Assigner) -> None:
    assigner.follow(node, [x for x in node.inputs if x.rank == node.output.rank])


@layout_rules.on(ops.Transpose)
def _transpose(op: ops.Transpose, node: Node, assigner: _Assigner) -> None:
    node.output.layout = tuple(op.order.index(axis) for axis in assigner.fixed(node))


@layout_rules.on(ops.Reshape)
def _reshape(op: Op, node: Node, assigner: _Assigner) -> None:
    """Keep the operand's memory order if the axes that merge lie together and in order."""
    (x,) = node.inputs
    if x in assigner.free:
        assigner.free.add(node.output)
        return
    runs = matching_runs(x.shape, node.output.shape)
    runs.sort(key=lambda run: max(map(x.layout.index, run[0])))
    before = _completed(x.shape, [axis for run in runs for axis in run[0]])
    node.inputs = [assigner.convert(x, before)]
    node.output.layout = _completed(node.output.shape, [a for run in runs for a in run[1]])


@layout_rules.on(Kind.REDUCTION)
def _reduction(op: ops.Reduce, node: Node, assigner: _Assigner) -> None:
    kept = other_axes(node.inputs[0].rank, *op.axes)
    node.output.layout = tuple(kept.index(a) for a in assigner.fixed(node) if a in kept)


@layout_rules.on(ops.Pool)
def _pool(op: Op, node: Node, assigner: _Assigner) -> None:
    assigner.agree(node, node.inputs, CHANNELS_LAST)


@layout_rules.on(ops.Convolution)
def _convolution(op: ops.Convolution, node: Node, assigner: _Assigner) -> None:
    to_filter = isinstance(op, ops.ConvGradFilter)
    for position in (0, 1) if to_filter else (0,):
        image = node.inputs[position]
        as_planes = position == 0 and op.groups == 1 and image.shape[1] <= _FEW_CHANNELS
        if not as_planes or image in assigner.free:
            node.inputs[position] = assigner.convert(image, CHANNELS_LAST)
    assigner.settle(node.inputs[1], FILTER_LAYOUT)
    node.output.layout = FILTER_LAYOUT if to_filter else CHANNELS_LAST


@layout_rules.on(ops.Matmul)
def _matmul(op: ops.Matmul, node: Node, assigner: _Assigner) -> None:
    """A library takes matrices at one distance from each other, which attention's heads are not.

    A copy that is made here serves the gradients too, and joins the ops before it.
    """
    rank, flips = node.output.rank, [op.transpose_a, op.transpose_b]
    batch = [axis for axis in range(rank - 2) if node.output.shape[axis] != 1]
    if assigner.target.fuses_into_products or len(batch) < 2:
        return
    swap = ops.Transpose((*range(rank - 2), rank - 1, rank - 2))
    for number, x in enumerate(node.inputs):
        if list(moving_axes(x.shape, x.layout)[: len(batch)]) != batch:
            if x.node and x.op == swap:
                x, flips[number] = x.node.inputs[0], not flips[number]
            node.inputs[number] = assigner.convert(x, row_major(rank))
    node.op = ops.Matmul(*flips)


@layout_rules.on(ops.Attending)
def _attention(op: Op, node: Node, assigner: _Assigner) -> None:
    """The heads of a position lie together, as the dense layers around attention want them."""
    for value in node.outputs[:1] if isinstance(op, ops.Attention) else node.outputs:
        value.layout = 0, 2, 1, 3


@layout_rules.on(ops.Bucket, ops.AllReduceWait)
def _as_operands(op: Op, node: Node, assigner: _Assigner) -> None:
    assigner.free.difference_update(node.inputs)
    for value, operand in zip(node.outputs, node.inputs, strict=True):
        value.layout = operand.layout


@layout_rules.on(ops.TapePush)
def _as_popped(op: Op, node: Node, assigner: _Assigner) -> None:
    """A tape holds bytes."""
    node.inputs = [assigner.convert(x, row_major(x.rank)) for x in node.inputs]


@layout_rules.on(Kind.CONTROL)
def _control(op: Op, node: Node, assigner: _Assigner) -> None:
    """A loop's variable keeps the layout that it starts with. The first branch decides for all."""
    assigner.free.difference_update(node.inputs)
    decided: dict[Value, Layout] = {}
    for region, arguments, outputs, repeats in node.bindings:
        for param, argument in zip(region.params, arguments, strict=False):
            param.layout = argument.layout
        inner = _Assigner(region, assigner.target)
        for number, output in enumerate(outputs):
            source = (arguments if repeats else region.results)[number]
            if repeats or output in decided:
                layout = decided.setdefault(output, source.layout)
                region.results[number] = inner.convert(region.results[number], layout)
            output.layout = decided.setdefault(output, source.layout)


@layout_rules.on(ops.Scan)
def _scan(op: ops.Scan, node: Node, assigner: _Assigner) -> None:
    """Each slice of a sequence or a stack lies in one piece."""
    body, first = node.regions[0], len(node.inputs) - op.sequences
    for number, param in enumerate(body.params[first:], first):
        param.layout = tuple(axis - 1 for axis in node.inputs[number].layout if axis)
        node.inputs[number] = assigner.convert(node.inputs[number], _stacked(param.layout))
    if any(isinstance(inner.op, ops.Convolution) for inner in body.nodes):
        for number, layout in enumerate(_layouts_made(op, node, assigner.target)):
            node.inputs[number] = assigner.convert(node.inputs[number], layout)
    _control(op, node, assigner)
    for result, stack in op.rows(node)[1]:
        stack.layout = _stacked(result.layout)


def _layouts_made(op: ops.Scan, node: Node, target: TargetInfo) -> list[Layout]:
    """Those in which a turn gives its carried values. Starting in them spares each turn a copy."""
    trial = node.regions[0].clone()
    for param, argument in zip(trial.params, node.bindings[0].arguments, strict=False):
        param.layout = argument.layout
    _Assigner(trial, target)
    return [value.layout for value in trial.results[: op.carried]]


def _stacked(layout: Layout) -> Layout:
    return (0, *(axis + 1 for axis in layout))


def _completed(shape: Shape, moving: Sequence[int]) -> Layout:
    """A layout with these axes in this order, and row-major if that can be."""
    if list(moving) == sorted(moving):
        return row_major(len(shape))
    return (*other_axes(len(shape), *moving), *moving)
