"""Primitives that move elements."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ir.dims import ceil_div, maximum
from gradloom.compiler.ops.type_rules import broadcast_shapes, replaced, require
from gradloom.frontends.cntk._graph.rules.registry import (
    Context,
    rule,
    static_axis,
    unbatched,
    with_rank,
)
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.common.arrays.shapes import reshaping

CONSTANT_PAD, REFLECT_PAD, SYMMETRIC_PAD = 0, 1, 2


@rule("Reshape")
def reshape(_: Context, x: Value, shape: Shape, begin: int | None, end: int | None) -> Value:
    """The axes from `begin` up to `end` are replaced. None stands for past the last."""
    rank = x.rank - 1
    first, last = (1 + (rank if n is None else n + rank * (n < 0)) for n in (begin, end))
    require(1 <= first <= last <= x.rank, f"there are no axes from {begin} to {end}")
    old, known = math.prod(x.shape[first:last]), math.prod(n for n in shape if n >= 0)
    require(sum(n < 0 for n in shape) <= 1, "only one extent can be inferred")
    middle = [old // max(known, 1) if n < 0 else n for n in shape]
    require(math.prod(middle) == old, f"{old} elements cannot take the shape {shape}")
    return ops.reshape(x, (*x.shape[:first], *middle, *x.shape[last:]))


@rule("Flatten")
def flatten(_: Context, x: Value, axis: int) -> Value:
    sample = x.shape[1:]
    axis = axis + x.rank if axis < 0 else axis
    return ops.reshape(x, (x.shape[0], math.prod(sample[:axis]), math.prod(sample[axis:])))


@rule("Squeeze")
def squeeze(_: Context, x: Value, which: Sequence[int] | None) -> Value:
    ones = [n for n in range(1, x.rank) if x.shape[n] == 1]
    dropped = ones if which is None else [static_axis(axis, x) for axis in which]
    return ops.reshape(x, [extent for n, extent in enumerate(x.shape) if n not in dropped])


@rule("TransposeAxes")
def transpose(_: Context, x: Value, order: Sequence[int] = (), swap: Sequence[int] = ()) -> Value:
    if not swap:
        return ops.transpose(x, [0, *(static_axis(axis, x) for axis in order)])
    return reshaping.swap_axes(x, *(static_axis(axis, x) for axis in swap))


@rule("Slice")
def slice_(_: Context, x: Value, cuts: Sequence[tuple[int, int, int, int]]) -> Value:
    """Each cut is (axis, begin, end, stride), where an end of 0 is the axis's own."""
    start, step, shape = [0] * x.rank, [1] * x.rank, list(x.shape)
    for axis, begin, end, stride in cuts:
        n = static_axis(axis, x)
        require(stride != 0 and -shape[n] <= begin and end <= shape[n], "the slice is out of range")
        first, stop = begin + shape[n] * (begin < 0), end + shape[n] * (end <= 0)
        require(first < stop, f"nothing lies from {begin} to {end}")
        start[n], step[n] = first if stride > 0 else stop - 1, stride
        shape[n] = ceil_div(stop - first, abs(stride))
    return ops.Slice(tuple(start), tuple(step), tuple(shape))(x)


@rule("Splice")
def splice(_: Context, *parts: Value, axis: int | Axis) -> Value:
    rank = max(part.rank for part in parts)
    axis = -rank if isinstance(axis, Axis) else axis
    parts = tuple(with_rank(part, max(rank, 1 - axis)) for part in parts)
    n = static_axis(axis, parts[0])
    rest = broadcast_shapes(*(replaced(part.shape, n, 1) for part in parts))
    return ops.Concat(n)(*(ops.broadcast(part, replaced(rest, n, part.shape[n])) for part in parts))


@rule("Pad")
def pad(_: Context, x: Value, pattern: Sequence[tuple[int, int]], mode: int, fill: float) -> Value:
    require(len(pattern) == x.rank - 1, "needs a pair of paddings for each axis")
    if mode == CONSTANT_PAD:
        return pad_with(x, [(0, 0), *pattern], fill)
    for axis, pair in enumerate(pattern, 1):
        if any(pair):
            x = ops.Gather(axis)(x, _mirrored(x.shape[axis], pair, mode == SYMMETRIC_PAD))
    return x


def _mirrored(length: int, margins: tuple[int, int], repeats_edge: bool) -> Value:
    """For each place along a padded axis, the one that it shows."""
    period = maximum(2 * length - 2 * (not repeats_edge), 1)
    places = ops.Iota(length + sum(margins))() - margins[0]
    phase = places - ops.FloorDiv()(places, period) * period
    return ops.minimum(phase, period - repeats_edge - phase)


def pad_with(x: Value, padding: Sequence[Sequence[int]], fill: float) -> Value:
    if not fill:
        return ops.pad(x, padding)
    shape = tuple(extent if any(pair) else 1 for extent, pair in zip(x.shape, padding, strict=True))
    inside = ops.pad(ops.broadcast(ops.constant(True), shape), padding)
    return ops.select(inside, ops.pad(x, padding), fill)


@rule("Gather")
def gather(_: Context, indices: Value, table: Value) -> Value:
    return ops.Gather()(unbatched(table), ops.cast(indices, DType.I32))


@rule("OneHotOp")
def one_hot(_: Context, x: Value, classes: int, axis: int, sparse: bool) -> Value:
    require(-x.rank <= axis < x.rank, f"there is no axis {axis}")
    return ops.cast(ops.one_hot(ops.cast(x, DType.I32), classes, 1 + axis % x.rank), x.dtype)


@rule("EyeLikeOp", axes=lambda node: node.inputs[0].dynamic_axes)
def eye_like(context: Context, x: Value, sparse: bool) -> Value:
    operand = context.node.inputs[0]
    is_matrix = len(operand.dynamic_axes) + len(operand.shape) == 2
    require(is_matrix and not operand.has_sequence_axis(), "needs two axes, and no sequence")
    return context.one_hot(ops.reshape(ops.Iota(x.shape[-2])(), x.shape[:-1]), x.shape[-1])
