"""One description for convolutions, their gradients and matrix products.

    result[group, image, y, x, column] = the sum over tap_y, tap_x and channel of
        source[group, image, y', x', channel] * weights[group, tap_y, tap_x, channel, column]

where each axis maps (y, tap_y) to y'. A kernel computes either the result or, as the adjoint, the
weights. A matrix product is the case of 1x1 images.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gradloom.compiler import ops
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Guards,
    Index,
    Position,
    ceil_div,
    divisible,
    flatten,
    inside,
    unflatten,
)
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.elements import Elements
from gradloom.compiler.ir import DType, Graph, Node, Value
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic
from gradloom.compiler.ir.types import moving_axes

_LEAST_TYPICAL = 64
"""A length that is small when it first changes often grows, and time goes to the long ones."""


@dataclass(frozen=True)
class SpatialAxis:
    """How one spatial axis of the result reads a zero-padded copy of the source.

    The result advances in steps. Going backward through a stride, a step has as many phases as the
    stride, each of which uses only some taps, so that no zero is ever multiplied.
    """

    source: int = 1
    result: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    backward: bool = False
    tile: int = 1
    """Results that Winograd's method makes in one step. It needs a stride of one."""

    @property
    def phases(self) -> int:
        return self.tile * (self.stride if self.backward else 1)

    @property
    def steps(self) -> int:
        return ceil_div(self.result, self.phases)

    @property
    def advance(self) -> int:
        """Source positions per step."""
        return self.tile * (1 if self.backward else self.stride)

    @property
    def before(self) -> int:
        """Where the source starts in the padded copy."""
        if not self.backward:
            return self.padding
        return ((self.taps - 1) * self.dilation - self.padding) // self.stride

    @property
    def span(self) -> int:
        """How many padded positions one step reads."""
        if not self.backward:
            return (self.taps - 1) * self.dilation + self.tile
        return (self.stride - 1 + self.padding) // self.stride + self.before + self.tile

    def padded(self, steps: int | None = None) -> int:
        """The length of the padded copy."""
        return ((self.steps if steps is None else steps) - 1) * self.advance + self.span

    def reach(self, phase: Index, tap: Index) -> tuple[Index, Guards]:
        """Where in its step's span a tap reads, and whether the phase uses it."""
        if not self.backward:
            return tap * self.dilation, ()
        distance = phase + self.padding - tap * self.dilation
        return distance // self.stride + self.before, divisible(distance, self.stride)

    def readings(self, phase: Index) -> Iterator[tuple[int, Index, Guards]]:
        """The same by position in the span: (position, its tap, whether it has one)."""
        if self.phases == 1:
            for tap in map(Index.of, range(self.taps)):
                yield self.reach(ZERO, tap)[0].constant, tap, ()
            return
        for position in range(self.span):
            distance = phase + self.padding - (position - self.before) * self.stride
            tap = distance // self.dilation
            yield position, tap, divisible(distance, self.dilation) + inside(tap, self.taps)


@dataclass(frozen=True)
class TensorView:
    value: Value
    at: Callable[[Index, Index, Index, Index, Index], Position]
    """From the five coordinates above."""

    def read(self, k: LoopBuilder, body: Graph, *coordinates: Index) -> Expr:
        return Elements(k, body).read(self.value, self.at(*coordinates))


@dataclass(frozen=True)
class Correlation:
    source: TensorView
    weights: TensorView
    result: TensorView
    groups: int
    images: int
    channels: int
    columns: int
    y: SpatialAxis
    x: SpatialAxis
    planar: bool = False
    """The source's fastest axis is x, not the channel."""
    weights_by_channel: bool = False
    """The weights' fastest axis is the channel, not the column."""
    batched: bool = False
    """The groups are a batch of products, not ranges of one tensor's channels."""
    locate_weight: Callable[[Position], Position] | None = None
    """The inverse of `weights.at`. It is set if the weights are what is to be computed."""
    fill: Value | None = None
    """For integers, the byte in the padding."""

    @property
    def dtype(self) -> DType:
        return self.result.value.dtype

    @property
    def taps(self) -> int:
        return self.y.taps * self.x.taps

    @property
    def rows(self) -> int:
        """Steps along y over all images: the unit in which work is shared out."""
        return self.images * self.y.steps

    @property
    def pixels(self) -> int:
        return self.images * self.y.result * self.x.result

    @property
    def volume(self) -> Dim:
        """Multiplies for each tap."""
        return self.groups * self.pixels * self.channels * self.columns

    @property
    def has_symbols(self) -> bool:
        return any(map(is_symbolic, (self.volume, self.y.source, self.x.source)))

    def typical(self) -> "Correlation":
        """With the numbers that it is tuned for, for cost models. No code is made from this."""

        def extent(n: Dim, least: int = _LEAST_TYPICAL) -> int:
            return max(hint(n), least) if is_symbolic(n) else n

        y, x = (replace(a, source=hint(a.source), result=hint(a.result)) for a in (self.y, self.x))
        return replace(
            self,
            groups=hint(self.groups),
            images=extent(self.images, ceil_div(_LEAST_TYPICAL, y.result * x.result)),
            channels=extent(self.channels),
            columns=extent(self.columns),
            y=y,
            x=x,
        )

    def first_line(self, row: Index) -> Index:
        """Of the result's lines of pixels, over all images."""
        image, step = unflatten(row, (self.images, self.y.steps))
        return image * self.y.result + step * self.y.phases

    def first_pixel(self, row: Index) -> Index:
        return self.first_line(row) * self.x.result

    def pixel(self, number: Index) -> Position:
        return unflatten(number, (self.images, self.y.result, self.x.result))


def describe(node: Node, *, as_given: bool = False) -> Correlation:
    if isinstance(node.op, ops.Matmul):
        return _matmul(node, node.op)
    assert isinstance(node.op, ops.Convolution)
    whole = _convolution(node, node.op)
    return whole if as_given else flattened(whole)


def _is_faster(value: Value, axis: int, other: int) -> bool:
    axes = moving_axes(value.shape, value.layout)
    return axis in axes and (other not in axes or axes.index(axis) > axes.index(other))


def _convolution(node: Node, op: ops.Convolution) -> Correlation:
    (first, second), output = node.inputs[:2], node.output
    backward, to_filter = isinstance(op, ops.ConvGradInput), isinstance(op, ops.ConvGradFilter)
    source, filter, result = (first, output, second) if to_filter else (first, second, output)
    channels, columns = source.shape[1] // op.groups, result.shape[1] // op.groups

    def axis(n: int) -> SpatialAxis:
        sizes = source.shape[2 + n], result.shape[2 + n], filter.shape[2 + n]
        return SpatialAxis(*sizes, op.stride[n], op.dilation[n], op.padding[n][0], backward)

    def weight(group: Index, i: Index, j: Index, channel: Index, column: Index) -> Position:
        if backward:
            return group * channels + channel, column, i, j
        return group * columns + column, channel, i, j

    def locate(at: Position) -> Position:
        group, column = unflatten(at[0], (op.groups, columns)) if op.groups > 1 else (ZERO, at[0])
        return group, at[2], at[3], at[1], column

    return Correlation(
        TensorView(source, lambda g, n, y, x, c: (n, g * channels + c, y, x)),
        TensorView(filter, weight),
        TensorView(result, lambda g, n, y, x, c: (n, g * columns + c, y, x)),
        op.groups,
        source.shape[0],
        channels,
        columns,
        axis(0),
        axis(1),
        planar=source.shape[3] != 1 and _is_faster(source, 3, 1),
        weights_by_channel=_is_faster(filter, *((0, 1) if backward else (1, 0))),
        locate_weight=locate if to_filter else None,
    )


def flattened(whole: Correlation) -> Correlation:
    """With one tap, every pixel can be an image of its own, and then tiles fit any width."""
    y, x = whole.y, whole.x
    plain = all(a.padding == 0 and a.phases == 1 for a in (y, x))
    if whole.taps > 1 or whole.planar or not plain:
        return whole
    if any((a.result - 1) * a.stride >= a.source for a in (y, x)):
        return whole

    def source(group: Index, pixel: Index, _y: Index, _x: Index, channel: Index) -> Position:
        image, row, column = whole.pixel(pixel)
        return whole.source.at(group, image, row * y.stride, column * x.stride, channel)

    def result(group: Index, pixel: Index, _y: Index, _x: Index, column: Index) -> Position:
        image, row, across = whole.pixel(pixel)
        return whole.result.at(group, image, row, across, column)

    return replace(
        whole,
        source=TensorView(whole.source.value, source),
        result=TensorView(whole.result.value, result),
        images=whole.pixels,
        y=SpatialAxis(),
        x=SpatialAxis(),
    )


def _matmul(node: Node, op: ops.Matmul) -> Correlation:
    (a, b), output = node.inputs, node.output
    batch, (rows, columns) = output.shape[:-2], output.shape[-2:]
    depth = a.shape[-2 if op.transpose_a else -1]
    groups = math.prod(batch)

    def at(group: Index, row: Index, column: Index, transposed: bool = False) -> Position:
        return (*unflatten(group, batch), *((column, row) if transposed else (row, column)))

    def first_is_faster(x: Value, transposed: bool) -> bool:
        pair = x.rank - 2, x.rank - 1
        return _is_faster(x, *(pair[::-1] if transposed else pair))

    if not first_is_faster(a, op.transpose_a) or depth == 1 or not a.dtype.is_float:
        return Correlation(
            TensorView(a, lambda g, n, y, x, c: at(g, n, c, op.transpose_a)),
            TensorView(b, lambda g, i, j, c, column: at(g, c, column, op.transpose_b)),
            TensorView(output, lambda g, n, y, x, column: at(g, n, column)),
            *(groups, rows, depth, columns, SpatialAxis(), SpatialAxis()),
            weights_by_channel=first_is_faster(b, op.transpose_b),
            batched=True,
        )
    # The summed axis is a's slow one, as it is for a filter's gradient.
    return Correlation(
        TensorView(a, lambda g, n, y, x, c: at(g, c, n, op.transpose_a)),
        TensorView(output, lambda g, i, j, c, column: at(g, c, column)),
        TensorView(b, lambda g, n, y, x, column: at(g, n, column, op.transpose_b)),
        *(groups, depth, rows, columns, SpatialAxis(), SpatialAxis()),
        batched=True,
        locate_weight=lambda p: (flatten(p[:-2], batch), ZERO, ZERO, *p[-2:]),
    )
