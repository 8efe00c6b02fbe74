"""Computes one element, or one vector of elements, of any value in a fused region.

Views only change the position that is read. Padding, concatenation, gathers and pools add guards,
under which a position may lie outside its tensor.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from gradloom.compiler import ops
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Guards,
    Index,
    PerLane,
    Position,
    ceil_div,
    divisible,
    dot,
    flatten,
    inside,
    never,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr, Operand
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions import arithmetic
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, Graph, Kind, Node, Op, OpTable, Value, located
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.types import matching_runs, strides_of

_LONGEST_UNROLLED_WINDOW = 16
Exprs = Sequence[Expr]
_Fold = Callable[["Elements", Sequence[Index], Exprs], Exprs]


def offset_of(value: Value, position: Position) -> Index:
    """Where an element lies in the value's buffer."""
    strides = strides_of(value.shape, value.layout)
    return dot(position, [0 if n == 1 else s for n, s in zip(value.shape, strides, strict=True)])


class Elements:
    """Remembers what it has computed, so one must not outlive the loop body that it serves."""

    def __init__(
        self, k: LoopBuilder, body: Graph, given: Mapping[Value, Expr] | None = None
    ) -> None:
        self.k = k
        self._body = body
        self._given = {} if given is None else given
        """Values that the caller has computed, and that are read only at the caller's position."""
        self.known: dict[tuple[Node, Position, Guards], Exprs] = {}

    def read(self, value: Value, position: Position, guards: Guards = ()) -> Expr:
        if value in self._given:
            return self._given[value]
        if never(guards):
            return self.k.constant(0, value.dtype)
        node = value.node
        if node is None:
            return self.memory(value).load(offset_of(value, position), guards)
        key = node, position, guards
        if key not in self.known:
            self.known[key] = element_rules(node.op, self, node, position, guards)
        return self.known[key][node.outputs.index(value)]

    def read_or(self, fill: float, value: Value, position: Position, guards: Guards) -> Expr:
        """`fill` where a guard fails."""
        return self.k.select(self.k.holds(guards), self.read(value, position, guards), fill)

    def memory(self, operand: Value) -> Memory:
        place = Operand(self._body.params.index(operand))
        return Memory.at(self.k, place, operand.dtype, constant=True)

    def fold(self, counts: Sequence[int], start: Exprs, step: _Fold) -> Exprs:
        """Carries values over a 2-D window, in straight-line code if the window is small."""
        if not is_symbolic(taps := math.prod(counts)) and taps <= _LONGEST_UNROLLED_WINDOW:
            for tap in product(*map(range, counts)):
                start = step(self, [Index.of(n) for n in tap], start)
            return start
        carried = [self.k.variable(value, self.k.width) for value in start]
        for where in self._window(counts):
            inner = Elements(self.k, self._body, self._given)
            values = step(inner, where, [variable.get() for variable in carried])
            for variable, value in zip(carried, values, strict=True):
                variable.set(value)
        return [variable.get() for variable in carried]

    def _window(self, counts: Sequence[int]) -> Iterator[Sequence[Index]]:
        for row in self.k.range(0, counts[0]):
            for column in self.k.range(0, counts[1]):
                yield row, column


def _unsupported(op: Op, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    raise UnsupportedError(located(node.location, f"no kernel can be generated for {node}"))


element_rules = OpTable(_unsupported)
"""Gives each result of a node at a position."""
element_rules.exempt(*(kind for kind in Kind if not kind.runs_in_a_kernel), Kind.COMPOSITE)
# Generators make these, and read only their operands from here.
element_rules.exempt(Kind.REDUCTION, Kind.PRODUCT, Kind.OPAQUE)


@element_rules.on(Kind.ELEMENTWISE)
def _elementwise(op: Op, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    operands = [elements.read(x, broadcast_position(at, x), guards) for x in node.inputs]
    return [arithmetic.elementwise_rules(op, *operands)]


@element_rules.on(Kind.VIEW, ops.Copy)
def _view(op: Op, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    return [elements.read(node.inputs[0], viewed(node, at), guards)]


@element_rules.on(ops.Constant)
def _constant(
    op: ops.Constant, elements: Elements, node: Node, at: Position, guards: Guards
) -> Exprs:
    value, dtype = op.value.item(), node.output.dtype
    # Scale factors often hold the batch size, which must stay out of the code.
    if dtype.is_float and value not in (0, 1, -1) and math.isfinite(value):
        return [arithmetic.cast(elements.k.float_argument(value, dtype), dtype)]
    return [elements.k.constant(value, dtype)]


@element_rules.on(ops.Iota)
def _iota(op: ops.Iota, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    return [elements.k.convert(elements.k.value(at[0]), op.dtype)]


@element_rules.on(ops.Extent)
def _extent(op: ops.Extent, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    k = elements.k
    return [arithmetic.cast(k.value(k.argument(op.length)), op.dtype)]


@element_rules.on(ops.Pad)
def _pad(op: ops.Pad, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    k, x = elements.k, node.inputs[0]
    source: list[Index] = []
    own: Guards = ()
    for axis, index in enumerate(at):
        distance, step = index - op.start[axis], op.step[axis]
        source.append(distance // step)
        if x.shape[axis] != op.shape[axis]:
            own += divisible(distance, abs(step)) + inside(source[-1], x.shape[axis])
    return [k.select(k.holds(own), elements.read(x, tuple(source), guards + own), 0)]


@element_rules.on(ops.Concat)
def _concat(op: ops.Concat, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    k, axis, parts = elements.k, op.axis, node.inputs
    result, start = k.constant(0, parts[0].dtype), 0
    for part in parts:
        own = inside(at[axis] - start, part.shape[axis])
        element = elements.read(part, (*at[:axis], at[axis] - start, *at[axis + 1 :]), guards + own)
        result = k.select(k.holds(own), element, result)
        start += part.shape[axis]
    return [result]


@element_rules.on(ops.Gather)
def _gather(op: ops.Gather, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    k, axis, (x, indices) = elements.k, op.axis, node.inputs
    end = axis + indices.rank
    chosen = k.convert(elements.read(indices, at[axis:end], guards), DType.I64)
    valid = (chosen >= 0) & (chosen < x.shape[axis])
    # Index 0 is always safe to read, in inactive lanes too.
    safe, lane = k.select(valid, chosen, 0), sum(at[axis:end], ZERO).lane
    each = PerLane(safe, lane) if lane and safe.lanes > 1 else None
    row = Index.of(each) if each else k.index(k.first_lane(safe))
    return [k.select(valid, elements.read(x, (*at[:axis], row, *at[end:]), guards), 0)]


@element_rules.on(ops.Pool)
def _pool(op: ops.Pool, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    k, image = elements.k, node.inputs[0]
    fill = -math.inf if isinstance(op, ops.MaxPool) else 0

    def step(inner: Elements, tap: Sequence[Index], so_far: Exprs) -> Exprs:
        y, x = (at[2 + a] * op.stride[a] + tap[a] - op.padding[a][0] for a in (0, 1))
        padded = [(n, image.shape[2 + a]) for a, n in enumerate((y, x)) if op.padding[a] != (0, 0)]
        own = tuple(guard for index, extent in padded for guard in inside(index, extent))
        element = inner.read(image, (*at[:2], y, x), guards + own)
        element = k.select(k.holds(own), element, fill)
        number = k.convert(k.value(flatten(tap, op.kernel)), DType.I32)
        if isinstance(op, ops.MaxPool):
            best, chosen = so_far
            loses = (element <= best) | arithmetic.is_nan(best)
            return k.select(loses, best, element), k.select(loses, chosen, number)
        if isinstance(op, ops.PickPool):
            chosen = inner.read(node.inputs[1], at, guards)
            return [k.select(k.apply("eq", chosen, number), element, so_far[0])]
        return [so_far[0] + element]

    start = [k.constant(fill, image.dtype)]
    if isinstance(op, ops.MaxPool):
        start.append(k.constant(0, DType.I32))
    return elements.fold(op.kernel, start, step)


@element_rules.on(ops.Unpool)
def _unpool(op: ops.Unpool, elements: Elements, node: Node, at: Position, guards: Guards) -> Exprs:
    """Visits the windows that cover the position, last first."""
    k, pooled = elements.k, node.inputs[0]

    def step(inner: Elements, back: Sequence[Index], so_far: Exprs) -> Exprs:
        window, tap = [], []
        own: Guards = ()
        for axis in (0, 1):
            extent, stride, size = pooled.shape[2 + axis], op.stride[axis], op.kernel[axis]
            padded = at[2 + axis] + op.padding[axis][0]
            window.append(padded // stride - back[axis])
            tap.append(padded - window[-1] * stride)
            if size != stride or extent * stride != op.size[axis] or op.padding[axis] != (0, 0):
                own += (*inside(window[-1], extent), size - 1 - tap[-1])
        source = (*at[:2], *window)
        element = k.select(k.holds(own), inner.read(pooled, source, guards + own), 0)
        if isinstance(op, ops.MaxUnpool):
            number = k.convert(k.value(flatten(tap, op.kernel)), DType.I32)
            chosen = inner.read(node.inputs[1], source, guards + own)
            element = k.select(k.apply("eq", chosen, number), element, 0)
        return [so_far[0] + element]

    counts = [ceil_div(size, stride) for size, stride in zip(op.kernel, op.stride, strict=True)]
    return elements.fold(counts, [k.constant(0, pooled.dtype)], step)


def broadcast_position(at: Position, operand: Value) -> Position:
    tail = at[len(at) - operand.rank :]
    return tuple(ZERO if n == 1 else index for index, n in zip(tail, operand.shape, strict=True))


def viewed(node: Node, at: Position) -> Position:
    """The position in a view's operand."""
    return view_rules(node.op, node.inputs[0], at)


def _not_a_view(op: Op, x: Value, at: Position) -> Position:
    raise UnsupportedError(f"no kernel can be generated for {op.name}")


view_rules = OpTable(_not_a_view)
view_rules.exempt(*(kind for kind in Kind if kind is not Kind.VIEW))


@view_rules.on(ops.Broadcast, ops.Copy)
def _aligned(op: Op, x: Value, at: Position) -> Position:
    return broadcast_position(at, x)


@view_rules.on(ops.Transpose)
def _transposed(op: ops.Transpose, x: Value, at: Position) -> Position:
    return tuple(at[op.order.index(axis)] for axis in range(x.rank))


@view_rules.on(ops.Slice)
def _sliced(op: ops.Slice, x: Value, at: Position) -> Position:
    return tuple(i * n + first for i, n, first in zip(at, op.step, op.start, strict=True))


@view_rules.on(ops.Reshape)
def _reshaped(op: ops.Reshape, x: Value, at: Position) -> Position:
    source = [ZERO] * x.rank
    for old, new in matching_runs(x.shape, op.shape):
        flat = flatten([at[axis] for axis in new], [op.shape[axis] for axis in new])
        for axis, index in zip(old, unflatten(flat, [x.shape[a] for a in old]), strict=True):
            source[axis] = index
    return tuple(source)
