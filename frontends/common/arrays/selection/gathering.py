"""Reading elements at positions that are data. An index out of range is an error.

`operator` is the name that such an error shows.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Extents, Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import checked_lengths, existing_axis
from gradloom.frontends.common.arrays.shapes import join_split, reshaping
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.counts import adopted, lengths
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known

Indices = Value | int | Sequence[int]
Mode = Literal["raise", "wrap", "clip"]
"""What becomes of an index out of range."""
Order = Literal["C", "F"]


def as_indices(indices: Indices) -> Value:
    if isinstance(indices, Value):
        return indices
    if isinstance(indices, Sequence) and any(isinstance(x, Value) for x in indices):
        return stacked([as_indices(x) for x in indices])
    array = np.array(indices)
    if array.dtype.kind not in "biuf":
        raise bad_type(f"indices must be integers, not {type(indices).__name__}")
    return adopted(Known(array if array.size else array.astype(np.int64)))


def stacked(parts: Sequence[Value]) -> Value:
    """Promoted and broadcast, along a new first axis."""
    return join_split.stack(reshaping.broadcast_together(*numeric.promote(*parts)))


def gather(
    x: Value, indices: Indices, axis: int, batch_dims: int = 0, operator: str = "Gather"
) -> Value:
    """Slices along an axis. The first `batch_dims` axes are common to x and the indices."""
    axis = existing_axis(x, axis)
    places = indexing.checked_positions(as_indices(indices), x.shape[axis], operator)
    batch = batch_dims + places.rank if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, places.rank) or x.shape[:batch] != places.shape[:batch]:
        operands = f"axis {axis} of {x.type} and indices {places.type}"
        raise bad_value(f"{operator}: batch_dims={batch_dims} does not fit {operands}")
    return _gather_in_batches(x, places, axis, batch) if batch else ops.Gather(axis)(x, places)


def _gather_in_batches(x: Value, places: Value, axis: int, batch: int) -> Value:
    count, extent = math.prod(x.shape[:batch]), x.shape[axis]
    starts = ops.Iota(count, DType.I64)() * extent
    starts = ops.reshape(starts, x.shape[:batch] + (1,) * (places.rank - batch))
    x = numeric.move_axis(x, axis, batch)
    found = ops.Gather()(ops.reshape(x, (count * extent, *x.shape[batch + 1 :])), starts + places)
    end = places.rank + axis - batch
    order = *range(batch), *range(places.rank, end), *range(batch, places.rank)
    return ops.transpose(found, (*order, *range(end, found.rank)))


def gather_elements(x: Value, axis: int, indices: Value) -> Value:
    """An element for each index, which replaces the index's own position along the axis."""
    axis = existing_axis(x, axis)
    places = indexing.checked_positions(indices, x.shape[axis], "GatherD")
    return indexing.take_along(x, places, axis)


def take_along_axis(x: Value, indices: Value, axis: int | None) -> Value:
    """On the other axes, x and the indices broadcast. Without an axis, x is flattened."""
    x = numeric.flat(x) if axis is None else x
    axis = existing_axis(x, axis or 0)
    if indices.rank != x.rank:
        raise bad_value(f"the indices, {indices.type}, need the rank of {x.type}")
    shape = numeric.broadcast_shape(*(replaced(y.shape, axis, 1) for y in (x, indices)))
    x, indices = (ops.broadcast(y, replaced(shape, axis, y.shape[axis])) for y in (x, indices))
    return gather_elements(x, axis, indices)


def as_rows(shape: Shape, indices: Value, operator: str) -> tuple[Shape, Value]:
    """The shape with the indexed axes merged, and the rows that the indices' last axis names."""
    if not indices.rank:
        raise bad_value(f"{operator}: the indices need an axis of coordinates")
    depth, places = indices.shape[-1], indexing.positions_of(indices)
    if depth > len(shape):
        raise bad_value(f"{operator}: {indices.type} indexes more axes than {list(shape)} has")
    inside = (places >= 0) & (places < numeric.vector(shape[:depth]))
    shown = "its tensor" if has_symbols(shape[:depth]) else list(shape[:depth])
    indexing.require_inside(inside, f"{operator}: an index is out of range for {shown}")
    steps = numeric.vector([math.prod(shape[n + 1 : depth]) for n in range(depth)])
    rows = ops.reduce_sum(places * steps, [indices.rank - 1])
    return (math.prod(shape[:depth]), *shape[depth:]), rows


def gather_nd(x: Value, indices: Value) -> Value:
    """The last axis of the indices holds coordinates on the first axes of x."""
    merged, rows = as_rows(x.shape, indices, "GatherNd")
    return ops.Gather()(ops.reshape(x, merged), rows)


def _in_range(indices: Value, extent: int, mode: Mode, operator: str) -> Value:
    places = indexing.positions_of(indices)
    if mode == "wrap":
        return numeric.remainder(places, extent)
    if mode == "clip":
        return numeric.minimum(numeric.maximum(places, 0), extent - 1)
    return indexing.strict_positions(places, extent, operator)


def take(x: Value, indices: Indices, axis: int | None = None, mode: Mode = "raise") -> Value:
    """Without an axis, x is flattened. In every mode, a negative index counts from the end."""
    x = numeric.flat(x) if axis is None else x
    axis = existing_axis(x, axis or 0)
    places = indexing.wrapped(as_indices(indices), x.shape[axis])
    if x.shape[axis] == 0:
        mode = "raise"
    return ops.Gather(axis)(x, _in_range(places, x.shape[axis], mode, "Gather"))


def choose(x: Value, choices: Value, mode: Mode) -> Value:
    """At each place, the element of the choice that x names. The choices lie along axis 0."""
    count = choices.shape[existing_axis(choices, 0)]
    shape = numeric.broadcast_shape(x.shape, choices.shape[1:])
    ones = (1,) * (len(shape) + 1 - choices.rank)
    aligned = ops.reshape(choices, (count, *ones, *choices.shape[1:]))
    places = ops.broadcast(_in_range(x, count, mode, "choose"), (1, *shape))
    return ops.reshape(take_along_axis(aligned, places, 0), shape)


def window(x: Value, begin: Integers, size: Extents) -> Value:
    """A size of -1 reaches the end of its axis."""
    if not len(begin) == len(size) == x.rank:
        raise bad_value(f"a slice of {x.type} needs a start and a size for each axis")
    triples = zip(begin, size, x.shape, strict=True)
    extents = tuple(extent - at if count == -1 else count for at, count, extent in triples)
    return ops.Slice(begin, (1,) * x.rank, extents)(x)


def strided_slice(
    x: Value,
    begin: Integers,
    end: Integers,
    strides: Integers,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Value:
    """A subscript. Bit n of each mask says how to read its nth part."""

    def part(bit: int, start: int, stop: int, step: int) -> object:
        if (ellipsis_mask | new_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None
        if shrink_axis_mask & bit:
            return start
        return slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)

    if not len(begin) == len(end) == len(strides) or 0 in strides:
        raise bad_value("a strided slice needs as many starts as ends and nonzero strides")
    bits = (1 << n for n in range(len(begin)))
    return indexing.get_item(x, tuple(map(part, bits, begin, end, strides)))


def reverse_sequence(x: Value, seq_lengths: Value, seq_dim: int, batch_dim: int = 0) -> Value:
    """Each sequence backwards up to its own length. The padding stays."""
    axes = existing_axis(x, seq_dim), existing_axis(x, batch_dim)
    if axes[0] == axes[1]:
        raise bad_value(f"'seq_dim' and 'batch_dim' are both axis {axes[0]}")
    x = reshaping.move_axes(x, axes, (0, 1))
    steps, batch = x.shape[:2]
    step, ends = (
        ops.positions(steps, 0, 2),
        checked_lengths("seq_lengths", seq_lengths, batch, steps),
    )
    rows = ops.select(step < ends, ends - 1 - step, step) * batch + ops.positions(batch, 1, 2)
    return reshaping.move_axes(ops.Gather()(reshaping.flatten(x, 0, 1), rows), (0, 1), axes)


def one_hot(
    indices: Value,
    depth: Extent,
    on_value: Operand = 1,
    off_value: Operand = 0,
    axis: int = -1,
    dtype: DType | None = None,
) -> Value:
    """An index out of range has `off_value` throughout."""
    if not indices.dtype.is_integer:
        raise bad_type(f"indices must be integers, not {indices.type}")
    if depth < 0:
        raise bad_value(f"'depth' must be at least 0, not {depth}")
    hot = ops.one_hot(indices, depth, numeric.axis_of(axis, indices.rank + 1))
    dtype = dtype or numeric.promoted_type(on_value, off_value)
    return ops.select(hot, *(numeric.as_value(x, dtype) for x in (on_value, off_value)))


def one_hot_classes(indices: Value, num_classes: Extent = -1) -> Value:
    """As int64. With -1 classes, the largest index is the last."""
    depth = count_of_classes(indices) if num_classes == -1 else num_classes
    return one_hot(indexing.strict_positions(indices, depth, "one_hot"), depth)


def count_of_classes(labels: Value) -> int:
    """One more than the largest. This reads the labels."""
    return lengths(int(contents(indexing.positions_of(labels)).max(initial=-1)) + 1)[0]


def ravel_multi_index(
    *coordinates: Value, shape: Integers, mode: Mode = "raise", order: Order = "C"
) -> Value:
    """Flat positions, as int64."""
    if not shape or len(coordinates) != len(shape):
        raise bad_value(f"{len(coordinates)} coordinates do not fit shape {list(shape)}")
    pairs = list(zip(coordinates, shape, strict=True))
    flat = numeric.as_value(0, DType.I64)
    for places, extent in pairs if order == "C" else pairs[::-1]:
        flat = numeric.add(flat * extent, _in_range(places, extent, mode, "ravel_multi_index"))
    return flat


def unravel_index(
    indices: Value, shape: Integers, order: Order = "C", clips: bool = False
) -> list[Value]:
    """A tensor of coordinates for each axis. With `clips`, positions are limited to the shape."""
    size = math.prod(shape)
    flat = indexing.wrapped(indices, size) if clips else indices
    flat = _in_range(flat, size, "clip" if clips else "raise", "unravel_index")
    found = []
    for extent in shape[::-1] if order == "C" else shape:
        found.append(ops.cast(numeric.remainder(flat, extent), indices.dtype))
        flat = numeric.floor_divide(flat, extent)
    return found[::-1] if order == "C" else found
