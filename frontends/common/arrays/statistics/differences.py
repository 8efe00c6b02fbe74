"""Differences of neighbours, and numerical derivatives and integrals."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import existing_axis
from gradloom.frontends.common.arrays.statistics import cumulative, reductions
from gradloom.frontends.common.script.location import bad_value, unsupported


def _neighbours(x: Value, axis: int, gap: int = 1) -> tuple[Value, Value]:
    """The later and the earlier element of each pair."""
    count = dims.maximum(x.shape[axis] - gap, 0)
    return ops.narrow(x, axis, x.shape[axis] - count, count), ops.narrow(x, axis, 0, count)


def _beside(part: Value, x: Value, axis: int) -> Value:
    """Broadcast to the shape of x, but for its own length along the axis."""
    length = part.shape[axis - x.rank] if part.rank >= x.rank - axis else 1
    return ops.broadcast(part, replaced(x.shape, axis, length))


def difference(
    x: Value,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Value:
    """Each element less the one before it, n times over. Of masks, whether the two differ."""
    axis = existing_axis(x, axis)
    if n < 0:
        raise bad_value(f"the order of a difference cannot be negative, as {n} is")
    if n and (prepend is not None or append is not None):
        parts = numeric.promote(*(part for part in (prepend, x, append) if part is not None))
        x = ops.Concat(axis)(*(_beside(part, x, axis) for part in parts))
    for _ in range(n):
        x = numeric.subtract(*_neighbours(x, axis))
    return x


def flat_difference(x: Value, last: Value | None = None, first: Value | None = None) -> Value:
    """The differences in the flat tensor, between the elements of `first` and those of `last`."""
    parts = (first, difference(numeric.flat(x)), last)
    return ops.Concat(0)(*(ops.cast(numeric.flat(part), x.dtype) for part in parts if part))


def _slope(x: Value, axis: int, spacing: Operand) -> Value:
    if isinstance(spacing, Value) and spacing.rank:
        raise unsupported("gradient with coordinates in place of a spacing")
    if x.shape[axis] < 2:
        raise bad_value(f"a slope needs two elements along axis {axis} of {x.type}")
    steps = difference(x, 1, axis)
    first, last = (ops.narrow(steps, axis, n, 1) for n in (0, steps.shape[axis] - 1))
    inner = numeric.subtract(*_neighbours(x, axis, 2)) / 2
    return numeric.divide(ops.Concat(axis)(first, inner, last), spacing)


def slopes(x: Value, *spacings: Operand, axis: Integers | None = None) -> tuple[Value, ...]:
    """Central differences along each axis, and one-sided ones at its ends."""
    axes = [existing_axis(x, n) for n in (range(x.rank) if axis is None else axis)]
    if len(spacings) not in (0, 1, len(axes)):
        raise bad_value(f"{len(spacings)} spacings are given for {len(axes)} axes")
    each = spacings if len(spacings) > 1 else (spacings or (1,)) * len(axes)
    (x,) = numeric.floats(x)
    return tuple(_slope(x, n, spacing) for n, spacing in zip(axes, each, strict=True))


@numeric.in_float32
def trapezoid(y: Value, x: Value | None = None, dx: Operand = 1.0, axis: int = -1) -> Value:
    """The integral by the trapezoidal rule, over the points x or else in steps of dx."""
    axis = existing_axis(y, axis)
    if x is not None:
        points = ops.along(x, axis, y.rank) if x.rank == 1 else x
        dx = difference(numeric.floats(points)[0], 1, axis - y.rank)
    heights = numeric.add(*_neighbours(numeric.floats(y)[0], axis))
    return reductions.total(numeric.multiply(heights, dx), (axis - y.rank,)) / 2


@numeric.in_float32
def unwrap(x: Value, threshold: float = math.pi, axis: int = -1) -> Value:
    """Adds whole turns to angles, so that no step of the threshold or more exceeds half a turn."""
    (x,) = numeric.floats(x)
    axis = existing_axis(x, axis)
    steps = ops.stop_gradient(difference(x, 1, axis, prepend=ops.narrow(x, axis, 0, 1)))
    size = ops.Abs()(steps)
    turns = ops.sign(steps) * ops.Floor()((math.pi - size) / math.tau)
    turns = ops.select(size < threshold, 0, turns)
    return x + cumulative.cumulative_sum(turns, axis) * math.tau
