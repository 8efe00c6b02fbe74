"""NumPy-like arithmetic on graph values: type promotion, and operations composed from IR ops."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.varying import VaryingNumber, plain

Operand = Value | float
_DEFAULTS = (DType.BOOL, DType.I64, DType.F32)


def _number(x: Any) -> Any:
    if not isinstance(x, int | float | np.number | np.bool_):
        raise bad_type(f"expected a tensor or a number, not {type(x).__name__}")
    return x


def _kind(x: Operand) -> int:
    """0 for booleans, 1 for integers, 2 for floats."""
    if isinstance(x, Value):
        return 2 if x.dtype.is_float else int(x.dtype.is_integer)
    return {"b": 0, "f": 2}.get(np.array(_number(plain(x))).dtype.kind, 1)


def promoted_type(*operands: Operand) -> DType:
    """The widest type of the highest kind. Python numbers raise the kind but never the width.

    Nor does a 64-bit scalar widen a tensor: such scalars are mostly wrapped Python numbers.
    """
    kind = max(map(_kind, operands))
    typed = [x for x in operands if isinstance(x, Value) and _kind(x) == kind]
    typed = [x for x in typed if x.rank or x.dtype.itemsize < 8] or typed
    if not typed:
        return _DEFAULTS[kind]
    if all(x.dtype is typed[0].dtype for x in typed):
        return typed[0].dtype
    widest = DType.of(np.result_type(*(x.dtype.numpy for x in typed)))
    return DType.I64 if kind == 1 and widest.is_float else widest


def as_value(x: Operand, dtype: DType) -> Value:
    if isinstance(x, Value):
        return ops.cast(x, dtype)
    if type(x) is VaryingNumber:  # type: ignore[comparison-overlap]
        return x.as_input(dtype)
    return Known(np.array(_number(x)).astype(dtype.numpy))


def promote(*operands: Operand) -> list[Value]:
    dtype = promoted_type(*operands)
    return [as_value(x, dtype) for x in operands]


def floats(*operands: Operand) -> list[Value]:
    dtype = promoted_type(*operands, 0.0)
    return [as_value(x, dtype) for x in operands]


def numbers(*operands: Operand) -> list[Value]:
    """Promoted, with booleans as integers."""
    dtype = promoted_type(*operands, 0)
    return [as_value(x, dtype) for x in operands]


def truth(x: Operand) -> Value:
    return as_value(x, DType.BOOL)


def widened(x: Value) -> Value:
    """As a float of at least 32 bits, which is what products and long sums are computed in."""
    return x if x.dtype is DType.F64 else ops.cast(x, DType.F32)


def axis_of(axis: Any, rank: int) -> int:
    number = operator.index(axis.array.item() if isinstance(axis, Known) else axis)
    if not -max(rank, 1) <= number < max(rank, 1):
        raise bad_value(f"axis {number} is out of range for a tensor of rank {rank}")
    return number % max(rank, 1)


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """None or an empty sequence means every axis."""
    axes = axes.array.tolist() if isinstance(axes, Known) else axes
    given = () if axes is None else axes if isinstance(axes, tuple | list) else (axes,)
    return (
        tuple(sorted(axis_of(axis, rank) for axis in given)) if given and rank else (*range(rank),)
    )


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One extent may be -1."""
    known = -math.prod(shape)
    if shape.count(-1) == 1 and known > 0 and x.type.size % known == 0:
        shape = [x.type.size // known if extent == -1 else extent for extent in shape]
    elif -1 in shape:
        raise bad_value(f"{x.type} cannot be reshaped to {list(shape)}")
    return ops.reshape(x, shape)


def expand(x: Value, axis: int) -> Value:
    return ops.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return x if source == destination else ops.transpose(x, order)


def reduce(kind: type[ops.Reduce], x: Value, axes: Any, keep: bool) -> Value:
    op = kind(axes_of(axes, x.rank))
    source = ops.cast(x, DType.F32) if x.dtype is DType.F16 else numbers(x)[0]
    result = op.keeping_axes(source) if keep else op(source)
    counts = x.dtype is DType.BOOL and not isinstance(op, ops.ReduceExtreme)
    return result if counts else ops.cast(result, x.dtype)


def mean(x: Value, axes: Any, keep: bool) -> Value:
    count = math.prod(x.shape[axis] for axis in axes_of(axes, x.rank))
    result = reduce(ops.ReduceSum, widened(x), axes, keep) / count
    return ops.cast(result, x.dtype) if x.dtype.is_float else result


def add(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return a + b


def subtract(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return a - b


def multiply(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return a * b


def divide(a: Operand, b: Operand) -> Value:
    a, b = floats(a, b)
    return a / b


def remainder(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return a - floor_divide(a, b) * b


def matrix_product(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return matmul(a, b)


def bitwise_and(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return a & b


def bitwise_or(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return a | b


def bitwise_xor(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return a ^ b


def less(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return a < b


def less_equal(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return a <= b


def equal(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return ops.equal(a, b)


def not_equal(a: Operand, b: Operand) -> Value:
    return ~equal(a, b)


def floor_divide(a: Operand, b: Operand) -> Value:
    a, b = numbers(a, b)
    return ops.Floor()(a / b) if a.dtype.is_float else ops.FloorDiv()(a, b)


def truncate(x: Value) -> Value:
    return ops.select(x < 0, -ops.Floor()(-x), ops.Floor()(x)) if x.dtype.is_float else x


def power(base: Operand, exponent: Operand) -> Value:
    base, exponent = numbers(base, exponent)
    if base.dtype.is_float:
        return ops.Pow()(base, exponent)
    exact = ops.Pow()(ops.cast(base, DType.F64), ops.cast(exponent, DType.F64))
    return ops.cast(ops.Round()(exact), base.dtype)


def is_finite(x: Value) -> Value:
    return ops.Abs()(widened(x)) < math.inf


def matmul(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    """NumPy's rules for vectors and batches."""
    if a.rank == 1 and b.rank:
        row = matmul(expand(a, 0), b, False, transpose_b)
        return ops.reshape(row, replaced(row.shape, row.rank - min(b.rank, 2)))
    if b.rank == 1 and a.rank:
        column = matmul(a, expand(b, 1), transpose_a)
        return ops.reshape(column, column.shape[:-1])
    dtype = promoted_type(a, b)
    work = DType.F64 if dtype is DType.F64 or not dtype.is_float else DType.F32
    a, b, op = ops.cast(a, work), ops.cast(b, work), ops.Matmul(transpose_a, transpose_b)
    if a.rank > 2 and b.rank == 2 and not transpose_a:
        rows = op(ops.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1])), b)
        return ops.cast(ops.reshape(rows, (*a.shape[:-1], rows.shape[1])), dtype)
    if min(a.rank, b.rank) >= 2:
        batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
        a, b = (ops.broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return ops.cast(op(a, b), dtype)


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        shown = " and ".join(str(list(shape)) for shape in shapes)
        raise bad_value(f"shapes {shown} do not broadcast") from None


def flip(x: Value, axes: Sequence[int]) -> Value:
    start = tuple(x.shape[axis] - 1 if axis in axes else 0 for axis in range(x.rank))
    return ops.Slice(start, tuple(-1 if axis in axes else 1 for axis in range(x.rank)), x.shape)(x)


def shifted(x: Value, axis: int, distance: int, fill: float = 0) -> Value:
    """x moved towards the end of an axis, with `fill` coming in."""
    gap = ops.full(x.type.with_shape(replaced(x.shape, axis, distance)), fill)
    return ops.Concat(axis)(gap, ops.narrow(x, axis, 0, x.shape[axis] - distance))


def running(op: ops.Elementwise, x: Value, axis: int, identity: float) -> Value:
    """An inclusive scan, in a logarithmic number of whole-tensor steps."""
    distance = 1
    while distance < x.shape[axis]:
        x = op(x, shifted(x, axis, distance, identity))
        distance *= 2
    return x


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """As NumPy's `take_along_axis`, except that `indices` may be shorter on the other axes."""
    return ops.Gather()(ops.reshape(x, (x.type.size,)), flat_positions(x.shape, indices, axis))


def flat_positions(shape: Shape, indices: Value, axis: int) -> Value:
    if indices.rank != len(shape):
        raise bad_value(f"the indices, {indices.type}, need the rank of shape {list(shape)}")
    flat: Value = Known(np.zeros((), np.int64))
    for other, extent in enumerate(shape):
        along = ops.positions(indices.shape[other], other, len(shape), DType.I64)
        flat = flat * extent + (wrapped(indices, extent) if other == axis else along)
    return flat


def wrapped(indices: Value, extent: int) -> Value:
    """Positions as int64, negative ones counting from the end."""
    if not indices.dtype.is_integer:
        raise bad_type(f"indices must be integers, not {indices.type}")
    wide = ops.cast(indices, DType.I64)
    return ops.select(wide < 0, wide + extent, wide)


def argsort(x: Value, axis: int, descending: bool) -> Value:
    """Stable, as int32. A bitonic network sorts (key, position) pairs along the last axis."""
    keys = move_axis(ops.stop_gradient(numbers(x)[0]), axis, x.rank - 1)
    *batch, length = keys.shape
    size = 1 << max(length - 1, 0).bit_length()
    last = ops.ReduceMax(()) if descending else ops.ReduceMin(())
    filler = ops.full(keys.type.with_shape((*batch, size - length)), last.identity(keys.dtype))
    keys = ops.Concat(len(batch))(keys, filler)
    order = ops.broadcast(ops.Iota(size)(), keys.shape)
    lanes = np.arange(size, dtype=np.int32)
    for block in (2 << n for n in range(size.bit_length() - 1)):
        for gap in (block >> n for n in range(1, block.bit_length())):
            partner, gather = Known(lanes ^ np.int32(gap)), ops.Gather(len(batch))
            other, other_order = gather(keys, partner), gather(order, partner)
            ahead = other > keys if descending else other < keys
            ahead = ahead | (ops.equal(other, keys) & (other_order < order))
            swap = ahead ^ Known(((lanes & block) == 0) != ((lanes & gap) == 0))
            keys, order = ops.select(swap, other, keys), ops.select(swap, other_order, order)
    return move_axis(ops.narrow(order, len(batch), 0, length), len(batch), axis)


_MOST_PICKED_ONE_BY_ONE = 16


def top_positions(x: Value, count: int, axis: int, largest: bool) -> Value:
    if not 0 < count <= x.shape[axis]:
        raise bad_value(f"cannot take the top {count} along axis {axis} of {x.type}")
    if count > _MOST_PICKED_ONE_BY_ONE:
        return ops.narrow(argsort(x, axis, largest), axis, 0, count)
    extreme = (ops.ReduceMax if largest else ops.ReduceMin)((axis,))
    x, length = ops.stop_gradient(numbers(x)[0]), x.shape[axis]
    places, found = ops.positions(length, axis, x.rank), []
    free: Value = Known(np.array(True))
    for _ in range(count):
        best = extreme.keeping_axes(ops.select(free, x, extreme.identity(x.dtype)))
        wins = free & (ops.equal(x, best) | ~ops.equal(x, x))
        found.append(ops.ReduceMin((axis,)).keeping_axes(ops.select(wins, places, length)))
        free = free & ~ops.equal(places, found[-1])
    return ops.Concat(axis)(*found)
