"""Chooses how every tensor lies in memory.

Layouts affect only speed, except that a value must match the state or loop variable that it is
written to. Where a consumer wants another layout than its operand has, a `copy` is inserted.
"""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Layout, Node, Shape, Value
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

_FEW_CHANNELS = 4
"""A convolution reads this many planes as fast as it reads interleaved channels."""


def assign_layout(graph: Graph, context: PassContext) -> None:
    for param in graph.state:
        param.layout = state_layout(param.type)
    assigner = _Assigner(graph)
    graph.updates = {
        param: assigner.convert(new, param.layout) for param, new in graph.updates.items()
    }


class _Assigner:
    """One forward sweep, in which each result follows its operands unless its op has a need."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._free: set[Value] = set()
        """Values made from no stored tensor of their own size. The first consumer decides."""
        self._copies: dict[tuple[Value, Layout], Value] = {}
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            self._assign(node)
            graph.nodes.append(node)

    def convert(self, value: Value, layout: Layout) -> Value:
        """`value` in the given layout."""
        self._settle(value, layout)
        if same_memory(value.shape, value.layout, layout):
            return value
        key = value, moving_axes(value.shape, layout)
        if key not in self._copies:
            with Builder(self._graph, value.node.location if value.node else None):
                self._copies[key] = ops.Copy()(value)
            self._copies[key].layout = layout
        return self._copies[key]

    def _settle(self, value: Value, layout: Layout) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            if value in self._free and value.node:
                self._free.remove(value)
                value.layout = layout
                pending += [x for x in value.node.inputs if x.shape == value.shape]

    def _assign(self, node: Node) -> None:
        op = node.op
        if isinstance(op, ops.Convolution):
            self._convolution(node, op)
        elif isinstance(op, ops.Pool):
            self._agree(node, node.inputs, CHANNELS_LAST)
        elif isinstance(op, ops.Elementwise):
            self._follow(node, [x for x in node.inputs if x.shape == node.output.shape])
        elif isinstance(op, ops.Concat | ops.Slice | ops.Pad):
            self._follow(node, node.inputs)
        elif isinstance(op, ops.PutRows):
            node.output.layout = self._fixed(node)
        elif isinstance(op, ops.Broadcast | ops.Constant | ops.Iota):
            self._free.add(node.output)
        elif isinstance(op, ops.Reshape):
            self._reshape(node)
        elif isinstance(op, ops.Transpose):
            node.output.layout = tuple(op.order.index(axis) for axis in self._fixed(node))
        elif isinstance(op, ops.Reduce):
            kept = other_axes(node.inputs[0].rank, *op.axes)
            node.output.layout = tuple(kept.index(a) for a in self._fixed(node) if a in kept)
        elif isinstance(op, ops.Bucket | ops.AllReduceWait):
            self._free.difference_update(node.inputs)
            for value, operand in zip(node.outputs, node.inputs, strict=True):
                value.layout = operand.layout
        elif isinstance(op, ops.While):
            self._loop(node, op)
        elif isinstance(op, ops.If):
            self._branch(node)

    def _fixed(self, node: Node) -> Layout:
        """The first operand's layout, which may not change from now on."""
        self._free.discard(node.inputs[0])
        return node.inputs[0].layout

    def _agree(self, node: Node, operands: Sequence[Value], layout: Layout) -> None:
        node.inputs = [self.convert(x, layout) if x in operands else x for x in node.inputs]
        for value in node.outputs:
            value.layout = layout

    def _follow(self, node: Node, operands: Sequence[Value]) -> None:
        layouts = [x.layout for x in operands if x not in self._free]
        if not layouts:
            self._free.add(node.output)
            return
        # Row-major is what a tensor has when nobody cared; any other layout has a reason.
        chosen = [layout for layout in layouts if layout != row_major(len(layout))]
        self._agree(node, operands, (chosen or layouts)[0])

    def _convolution(self, node: Node, op: ops.Convolution) -> None:
        to_filter = isinstance(op, ops.ConvGradFilter)
        for position in (0, 1) if to_filter else (0,):
            image = node.inputs[position]
            as_planes = position == 0 and op.groups == 1 and image.shape[1] <= _FEW_CHANNELS
            if not as_planes or image in self._free:
                node.inputs[position] = self.convert(image, CHANNELS_LAST)
        self._settle(node.inputs[1], FILTER_LAYOUT)
        node.output.layout = FILTER_LAYOUT if to_filter else CHANNELS_LAST

    def _reshape(self, node: Node) -> None:
        """Keep the operand's memory order if the axes that merge lie together and in order."""
        (x,) = node.inputs
        if x in self._free:
            self._free.add(node.output)
            return
        runs = matching_runs(x.shape, node.output.shape)
        runs.sort(key=lambda run: max(map(x.layout.index, run[0])))
        before = _completed(x.shape, [axis for run in runs for axis in run[0]])
        node.inputs = [self.convert(x, before)]
        node.output.layout = _completed(node.output.shape, [a for run in runs for a in run[1]])

    def _loop(self, node: Node, op: ops.While) -> None:
        self._free.difference_update(node.inputs)
        layouts = [value.layout for value in node.inputs[: op.carried]]
        _assign_region(node.regions[0], node.inputs, None)
        _assign_region(node.regions[1], node.inputs, layouts)
        for value, layout in zip(node.outputs, layouts, strict=True):
            value.layout = layout

    def _branch(self, node: Node) -> None:
        self._free.difference_update(node.inputs)
        then, otherwise = node.regions
        _assign_region(then, node.inputs[1:], None)
        _assign_region(otherwise, node.inputs[1:], [value.layout for value in then.results])
        for value, result in zip(node.outputs, then.results, strict=True):
            value.layout = result.layout


def _assign_region(
    region: Graph, arguments: Sequence[Value], results: Sequence[Layout] | None
) -> None:
    for param, argument in zip(region.params, arguments, strict=True):
        param.layout = argument.layout
    assigner = _Assigner(region)
    if results is not None:
        region.results = [assigner.convert(*p) for p in zip(region.results, results, strict=True)]


def _completed(shape: Shape, moving: Sequence[int]) -> Layout:
    """A layout with these axes in this order, and row-major if that can be."""
    if list(moving) == sorted(moving):
        return row_major(len(shape))
    return (*other_axes(len(shape), *moving), *moving)
