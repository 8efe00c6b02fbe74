"""Copies of a tensor with updates at positions that are data.

Every form comes to `combined`. An index out of range is an error, which shows `operator`.
"""

import math
from collections.abc import Sequence
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import division, indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import existing_axis, require_rank
from gradloom.frontends.common.arrays.selection.gathering import Indices, as_indices, as_rows
from gradloom.frontends.common.arrays.shapes import diagonals, reshaping
from gradloom.frontends.common.script.location import bad_type, bad_value

Reduction = Literal["none", "add", "subtract", "multiply", "divide", "max", "min"]
"""How an update meets what is there. With "none" it replaces it, and the last one counts."""


def combined(
    x: Value, places: Value, updates: Operand, reduction: Reduction, axis: int = 0
) -> Value:
    """There is a slice of updates for each place along the axis, or else one number for all."""
    shape = replaced(x.shape, axis, *places.shape)
    new = _fitted(numeric.as_value(updates, x.dtype), shape)
    count = places.type.size
    if reduction == "none":
        rows = numeric.move_axis(ops.reshape(new, replaced(x.shape, axis, count)), axis, 0)
        return numeric.move_axis(indexing.put(numeric.move_axis(x, axis, 0), places, rows), 0, axis)
    old, new = numeric.numbers(x, new)
    return ops.cast(_reduced(old, new, places, reduction, axis), x.dtype)


def _fitted(updates: Value, shape: Shape) -> Value:
    if not updates.rank:
        return ops.broadcast(updates, shape)
    if updates.type.size != math.prod(shape):
        raise bad_value(f"the updates are {updates.type}, but need shape {list(shape)}")
    return ops.reshape(updates, shape)


def _reduced(x: Value, new: Value, places: Value, reduction: Reduction, axis: int) -> Value:
    length = x.shape[axis]
    if reduction in ("add", "subtract"):
        total = ops.ScatterAdd(length, axis)(new, places)
        return x + total if reduction == "add" else x - total
    if reduction in ("max", "min"):
        # The old elements compete as updates do, so that all equal extremes share the gradient.
        new = ops.reshape(new, replaced(x.shape, axis, places.type.size))
        every = ops.Concat(0)(
            ops.Iota(length, DType.I64)(), ops.cast(numeric.flat(places), DType.I64)
        )
        return ops.ScatterReduce(length, axis, reduction)(ops.Concat(axis)(x, new), every)
    # The product of the updates alone may be beyond a type that holds the result.
    wide = DType.F64 if x.dtype.is_float else DType.I64 if x.dtype.itemsize < 8 else x.dtype
    x, new = ops.cast(x, wide), ops.cast(new, wide)
    product = ops.ScatterReduce(length, axis, "prod")(new, places)
    if reduction == "multiply":
        return x * product
    return x / product if wide.is_inexact else division.truncated_quotient(x, product)


def scatter_slices(
    x: Value,
    indices: Value,
    updates: Operand,
    reduction: Reduction = "none",
    axis: int = 0,
    operator: str = "",
) -> Value:
    """Each index names a slice along the axis."""
    axis = existing_axis(x, axis)
    places = indexing.strict_positions(indices, x.shape[axis], operator)
    return combined(x, places, updates, reduction, axis)


def scatter_listed(x: Value, updates: Value, indices: Indices, reduction: Reduction) -> Value:
    """A row of updates for each index. One integer stands for a list of one."""
    return scatter_slices(x, numeric.flat(as_indices(indices)), updates, reduction)


def scatter_nd(
    x: Value, indices: Value, updates: Operand, reduction: Reduction = "none", operator: str = ""
) -> Value:
    """The last axis of the indices holds coordinates on the first axes of x."""
    merged, rows = as_rows(x.shape, indices, operator)
    return ops.reshape(combined(ops.reshape(x, merged), rows, updates, reduction), x.shape)


def scatter_into_zeros(
    indices: Value, updates: Value, shape: Extents, operator: str = "ScatterNd"
) -> Value:
    """Updates with equal coordinates add up."""
    merged, rows = as_rows(shape, indices, operator)
    (new,) = numeric.numbers(_fitted(updates, replaced(merged, 0, *rows.shape)))
    return ops.cast(ops.reshape(ops.ScatterAdd(merged[0])(new, rows), shape), updates.dtype)


def scatter_elements(
    x: Value, indices: Value, updates: Operand, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    """The inverse of `gather_elements`. Updates beyond the shape of the indices are not read."""
    axis = existing_axis(x, axis)
    if indices.type.size == 0:
        return x
    along = indexing.checked_positions(indices, x.shape[axis], "Scatter")
    places, new = indexing.flat_positions(x.shape, along, axis), numeric.as_value(updates, x.dtype)
    if new.rank == x.rank and any(a > b for a, b in zip(new.shape, indices.shape, strict=True)):
        new = indexing.get_item(new, tuple(map(slice, indices.shape)))
    new = ops.broadcast(new, indices.shape)
    return ops.reshape(combined(numeric.flat(x), places, new, reduction), x.shape)


def index_add(
    x: Value, indices: Value, updates: Value, axis: int, alpha: Operand = 1, checks: bool = True
) -> Value:
    """Adds `alpha` times each slice. Without `checks`, an index out of range adds nothing."""
    axis = existing_axis(x, axis)
    indices = indices if indices.rank else numeric.flat(indices)
    if isinstance(alpha, Value) or alpha != 1:
        updates = numeric.multiply(updates, alpha)
    if checks:
        return scatter_slices(x, indices, updates, "add", axis, "IndexAdd")
    return combined(x, indexing.positions_of(indices), updates, "add", axis)


def index_fill(x: Value, axis: int, indices: Value, value: Operand) -> Value:
    axis = existing_axis(x, axis)
    places = indexing.checked_positions(indices, x.shape[axis], "IndexFill")
    is_filled = ops.along(indexing.occurrences(places, x.shape[axis]) > 0, axis, x.rank)
    return ops.select(is_filled, numeric.as_value(value, x.dtype), x)


def index_put(x: Value, indices: Sequence[Value], values: Value, accumulate: bool = False) -> Value:
    """As `x[indices] = values`. With `accumulate` they are added, once for each index."""
    if not isinstance(indices, Sequence):
        raise bad_type("index_put needs a tuple or a list of index tensors")
    key = tuple(numeric.truth(y) if getattr(y, "dtype", None) is DType.U8 else y for y in indices)
    if not accumulate:
        return indexing.set_item(x, key, ops.cast(values, x.dtype))
    places = indexing.get_item(ops.reshape(ops.Iota(x.type.size)(), x.shape), key)
    new = ops.broadcast(values, places.shape)
    return ops.reshape(combined(numeric.flat(x), places, new, "add"), x.shape)


def put(x: Value, indices: Value, updates: Value, accumulate: bool = False) -> Value:
    """At positions in the flattened tensor."""
    places = indexing.checked_positions(numeric.flat(indices), x.type.size, "put")
    flat = combined(numeric.flat(x), places, numeric.flat(updates), "add" if accumulate else "none")
    return ops.reshape(flat, x.shape)


def _with_part(x: Value, axis: int, part: int | slice, source: Value) -> Value:
    key = (slice(None),) * existing_axis(x, axis) + (part,)
    return indexing.set_item(x, key, ops.cast(source, x.dtype))


def select_scatter(x: Value, source: Value, axis: int, index: int) -> Value:
    return _with_part(x, axis, index, source)


def slice_scatter(
    x: Value,
    source: Value,
    axis: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Value:
    if step < 1:
        raise bad_value(f"'step' must be at least 1, not {step}")
    return _with_part(x, axis, slice(start, end, step), source)


def diagonal_scatter(
    x: Value, source: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    """The last axis of the source runs along the diagonal."""
    require_rank(x, 2)
    x = reshaping.move_axes(x, (dim1, dim2), (-2, -1))
    area = x.shape[-2] * x.shape[-1]
    places = diagonals.diagonal(ops.reshape(ops.Iota(area, DType.I64)(), x.shape[-2:]), offset)
    flat = combined(reshaping.flatten(x, -2), places, source, "none", x.rank - 2)
    return reshaping.move_axes(ops.reshape(flat, x.shape), (-2, -1), (dim1, dim2))


def fill_diagonal(x: Value, fill_value: Operand, wrap: bool = False) -> Value:
    """With `wrap`, the diagonal of a tall matrix starts again after each gap of one row."""
    if x.rank < 2 or (x.rank > 2 and any(extent != x.shape[0] for extent in x.shape)):
        raise bad_value(f"fill_diagonal needs a matrix, or axes of one length, not {x.type}")
    first, second, *others = (ops.positions(n, axis, x.rank) for axis, n in enumerate(x.shape))
    on_diagonal = ops.equal(numeric.remainder(first, x.shape[1] + 1) if wrap else first, second)
    for other in others:
        on_diagonal = on_diagonal & ops.equal(first, other)
    return ops.select(on_diagonal, numeric.as_value(fill_value, x.dtype), x)
