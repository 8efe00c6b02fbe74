"""The same elements under other axes: reshapes, transposes and broadcasts."""

import math
from collections.abc import Sequence
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Extents, Integers, Values
from gradloom.frontends.common.arrays.basics.numeric import axis_of
from gradloom.frontends.common.arrays.basics.requirements import existing_axis
from gradloom.frontends.common.script.location import bad_value


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Counted from the start, and in the order given."""
    found = [axis_of(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise bad_value(f"an axis is repeated in {list(axes)}")
    return found


def reshape(x: Value, shape: Extents) -> Value:
    """One extent may be -1."""
    return numeric.reshape(x, shape)


def reshape_as(x: Value, other: Value) -> Value:
    return ops.reshape(x, other.shape)


def flatten(
    x: Value, start_dim: int = 0, end_dim: int = -1, order: Literal["C", "F"] = "C"
) -> Value:
    """Merges a run of axes. In Fortran's order, all axes are reversed first."""
    if x.rank < 2:
        return numeric.flat(x)
    x = transpose(x) if order == "F" else x
    first, last = axis_of(start_dim, x.rank), axis_of(end_dim, x.rank) + 1
    if first >= last:
        raise bad_value(f"the axes to flatten start at {start_dim}, after their end at {end_dim}")
    return ops.reshape(x, (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]))


def as_rows(x: Value) -> Value:
    """A matrix that keeps the first axis."""
    return ops.reshape(x, (math.prod(x.shape[:1]), math.prod(x.shape[1:])))


def unflatten(x: Value, axis: int, shape: Extents) -> Value:
    axis = axis_of(axis, x.rank)
    return numeric.reshape(x, replaced(x.shape, axis, *shape))


def resize_axis(x: Value, axis: int, length: int) -> Value:
    """Cut short, or followed by zeros."""
    if length <= x.shape[axis]:
        return ops.narrow(x, axis, 0, length)
    return ops.pad(x, [(0, length - n if k == axis else 0) for k, n in enumerate(x.shape)])


def resize(x: Value, shape: Extents) -> Value:
    """The elements in order, cut short or followed by zeros."""
    return ops.reshape(resize_axis(numeric.flat(x), 0, math.prod(shape)), shape)


def expand_dims(x: Value, axis: Integers) -> Value:
    rank, extents = x.rank + len(axis), iter(x.shape)
    new = distinct_axes(axis, rank)
    return ops.reshape(x, [1 if n in new else next(extents) for n in range(rank)])


def squeeze(x: Value, axis: Integers = ()) -> Value:
    """Drops those of the axes that have one element. None given means all."""
    axes = numeric.axes_of(axis, x.rank)
    return ops.reshape(x, [e for n, e in enumerate(x.shape) if n not in axes or e != 1])


def with_rank(x: Value, rank: int) -> Value:
    """With leading axes, if it has fewer than that."""
    return ops.reshape(x, (1,) * (rank - x.rank) + x.shape)


def at_least(x: Value, rank: int) -> Value:
    """As NumPy has it: up to two axes are added in front, and a third at the end."""
    x = with_rank(x, min(rank, 2))
    return numeric.expand(x, 2) if x.rank < rank else x


def transpose(x: Value, order: Integers = ()) -> Value:
    """Without an order, the axes are reversed."""
    return ops.transpose(x, [axis_of(axis, x.rank) for axis in order or range(x.rank)[::-1]])


def transpose_matrix(x: Value) -> Value:
    """A vector or a scalar stays as it is."""
    if x.rank > 2:
        raise bad_value(f"a tensor of rank 2 or less is needed, not {x.type}")
    return transpose(x)


def swap_axes(x: Value, first: int, second: int) -> Value:
    a, b = axis_of(first, x.rank), axis_of(second, x.rank)
    return ops.transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


def move_axes(x: Value, source: Integers, destination: Integers) -> Value:
    if len(source) != len(destination):
        raise bad_value(f"axes {list(source)} cannot move to the places {list(destination)}")
    moved = dict(zip(*(distinct_axes(axes, x.rank) for axes in (destination, source)), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    order = [moved[place] if place in moved else next(others) for place in range(x.rank)]
    return x if order == sorted(order) else ops.transpose(x, order)


def roll_axis(x: Value, axis: int, start: int = 0) -> Value:
    """Moves an axis to just before the one that is now at `start`."""
    axis, place = axis_of(axis, x.rank), start if start == x.rank else axis_of(start, x.rank)
    return numeric.move_axis(x, axis, place - (axis < place))


def broadcast_to(x: Value, shape: Extents) -> Value:
    """An extent of -1 keeps x's."""
    aligned = (1,) * (len(shape) - x.rank) + x.shape
    return ops.broadcast(x, [aligned[n] if e == -1 else e for n, e in enumerate(shape)])


def broadcast_as(x: Value, other: Value) -> Value:
    return ops.broadcast(x, other.shape)


def broadcast_together(*tensors: Value) -> list[Value]:
    shape = numeric.broadcast_shape(*(x.shape for x in tensors))
    return [ops.broadcast(x, shape) for x in tensors]


def narrow(x: Value, axis: int, start: Extent, length: Extent) -> Value:
    axis = existing_axis(x, axis)
    return ops.narrow(x, axis, start + x.shape[axis] if start < 0 else start, length)


def meshgrid(
    tensors: Values, indexing: Literal["xy", "ij"] = "ij", sparse: bool = False
) -> list[Value]:
    """Each vector along an axis of its own. With "xy" the first two change places."""
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    ones = (1,) * len(axes)
    lines = [ops.reshape(x, replaced(ones, axes[n], x.type.size)) for n, x in enumerate(tensors)]
    shape = [tensors[axis].type.size for axis in axes]
    return lines if sparse else [ops.broadcast(line, shape) for line in lines]
