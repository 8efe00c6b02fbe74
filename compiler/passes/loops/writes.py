"""Turns a loop's `out[t] = h`, each of which makes a whole new tensor, into one concatenation."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node, Shape, Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ops.outlines import LEAST_ALIKE
from gradloom.compiler.passes.dce import remove_dead_nodes


class _Band(NamedTuple):
    """It is whole along the other axes."""

    axis: int
    span: range


class _Write(NamedTuple):
    target: Value
    window: _Band
    part: Value


@dataclass
class _Filled:
    """A tensor with some disjoint windows replaced."""

    base: Value
    axis: int
    parts: dict[range, Value] = field(default_factory=dict)
    covered: set[int] = field(default_factory=set)

    def is_untouched(self, window: _Band) -> bool:
        return window.axis == self.axis and self.covered.isdisjoint(window.span)

    def read(self, op: ops.Slice) -> Value | None:
        window = _window(op, op.shape, self.base.shape)
        if window is None or window.axis != self.axis:
            return None
        return op(self.base) if self.is_untouched(window) else self.parts.get(window.span)

    def whole(self) -> Value:
        def gap(start: int, stop: int) -> list[Value]:
            return [ops.narrow(self.base, self.axis, start, stop - start)] if start != stop else []

        pieces, reached = list[Value](), 0
        for span in sorted(self.parts, key=lambda span: span.start):
            pieces += [*gap(reached, span.start), self.parts[span]]
            reached = span.stop
        return ops.Concat(self.axis)(*pieces, *gap(reached, self.base.shape[self.axis]))


def join_writes(graph: Graph) -> None:
    if sum(_write(node) is not None for node in graph.nodes) < LEAST_ALIKE:
        return
    nodes, graph.nodes = graph.nodes, []
    latest: dict[Value, _Filled] = {}
    renamed: dict[Value, Value] = {}

    def finished(value: Value) -> Value:
        if (filled := latest.pop(value, None)) and len(filled.parts) >= LEAST_ALIKE:
            renamed[value] = filled.whole()
        return renamed.get(value, value)

    with Builder(graph) as builder:
        for node in nodes:
            builder.like(node)
            node.inputs = [renamed.get(value, value) for value in node.inputs]
            write = _write(node)
            filled = latest.get(node.inputs[-1]) if node.inputs else None
            if filled and isinstance(node.op, ops.Slice) and (part := filled.read(node.op)):
                renamed[node.output] = part
                continue
            if write and filled and filled.is_untouched(write.window):
                del latest[write.target]
            else:
                node.inputs = list(map(finished, node.inputs))
                filled = write and _Filled(node.inputs[-1], write.window.axis)
            graph.nodes.append(node)
            if write and filled:
                filled.parts[write.window.span] = write.part
                filled.covered.update(write.window.span)
                latest[node.output] = filled
        graph.redirect_exits({value: finished(value) for value in graph.exits})
    remove_dead_nodes(graph)


def _write(node: Node) -> _Write | None:
    """It is spelled as a choice between a padded part and the old tensor."""
    if not isinstance(node.op, ops.Select):
        return None
    mask, new, old = node.inputs
    if not (new.node and isinstance(new.op, ops.Pad) and mask.shape == new.shape == old.shape):
        return None
    (part,) = new.node.inputs
    window = _window(new.op, part.shape, old.shape)
    return _Write(old, window, part) if window and _marks(mask, new.op, part.shape) else None


def _window(op: ops.Slice | ops.Pad, part: Shape, whole: Shape) -> _Band | None:
    axes = [axis for axis, extent in enumerate(part) if extent != whole[axis]]
    if len(axes) != 1 or set(op.step) != {1}:
        return None
    start, length = op.start[axes[0]], part[axes[0]]
    if is_symbolic(start) or is_symbolic(length) or not length:
        return None
    return _Band(axes[0], range(start, start + length))


def _marks(mask: Value, pad: ops.Pad, shape: Shape) -> bool:
    """Whether it is true just where the pad puts its operand, which has that shape."""
    if isinstance(mask.op, ops.Constant):
        return np.array_equal(mask.op.value, pad.reference(np.ones(shape, bool)))
    if mask.node and isinstance(mask.op, ops.Cast):
        mask = mask.node.inputs[0]
    if not mask.node or mask.op != pad or (ones := mask.node.inputs[0]).shape != shape:
        return False
    if ones.node and isinstance(ones.op, ops.Broadcast):
        ones = ones.node.inputs[0]
    return isinstance(ones.op, ops.Constant) and bool(ones.op.value.all())
