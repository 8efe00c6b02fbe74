"""Tensors that are made from numbers: fills, ranges and grids of positions."""

import math
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.arrays.basics import grids, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Extents
from gradloom.frontends.common.arrays.basics.numeric import Operand, as_value
from gradloom.frontends.common.arrays.basics.requirements import require_lengths
from gradloom.frontends.common.arrays.shapes import reshaping
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.counts import adopted, lengths
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.shape_tensors import listed


def full(
    shape: Extents, value: Operand, dtype: DType | None = None, integers_as: DType = DType.I64
) -> Value:
    """Without a type it has the value's, which for a Python integer is `integers_as`."""
    if dtype is None:
        dtype = numeric.promoted_type(value)
        dtype = integers_as if dtype.is_integer and not isinstance(value, Value) else dtype
    fill = as_value(value, dtype)
    return ops.broadcast(ops.reshape(fill, ()) if dims.same(fill.type.size, 1) else fill, shape)


def full_like(
    x: Value, value: Operand, dtype: DType | None = None, shape: Extents | None = None
) -> Value:
    return full(x.shape if shape is None else shape, value, dtype or x.dtype)


def epsilon_like(x: Value) -> Value:
    """Filled with the distance from 1 to the next number of x's type."""
    if not x.dtype.is_float:
        raise bad_value(f"only floats have an epsilon, and this is {x.type}")
    return full_like(x, float(np.spacing(np.ones((), x.dtype.numpy))))


def eye(
    rows: Extent, columns: Extent | None = None, offset: int = 0, dtype: DType = DType.F32
) -> Value:
    columns = rows if columns is None else columns
    require_lengths(rows, columns)
    if has_symbols((rows, columns, offset)):
        return ops.cast(grids.identity(rows, columns, offset), dtype)
    return Known(np.eye(rows, columns, offset, dtype.numpy))


def ones_below_diagonal(
    rows: Extent, columns: Extent | None = None, offset: int = 0, dtype: DType = DType.F32
) -> Value:
    """And on it."""
    columns = rows if columns is None else columns
    require_lengths(rows, columns)
    return ops.cast(grids.lower_triangle(rows, columns, offset), dtype)


def counting(count: int, dtype: DType = DType.I64) -> Value:
    """From 0 to just below the count."""
    require_lengths(count)
    if dims.is_symbolic(count):
        return ops.cast(ops.Iota(count, DType.I64)(), dtype)
    return Known(np.arange(count).astype(dtype.numpy))


def _limit(given: Operand) -> Any:
    if not isinstance(given, Value):
        if not (isinstance(given, float) or _is_integer(given)):
            raise bad_type(f"a range is given by numbers, not by {type(given).__name__}")
        return given
    if given.type.size != 1:
        raise bad_value(f"a range is given by single numbers, not by {given.type}")
    return listed(given) if given.dtype.is_integer and not given.rank else contents(given).item()


def _is_integer(number: object) -> bool:
    return isinstance(number, int) or dims.is_symbolic(number)


def _symbolic_range(start: Any, end: Any, step: Any) -> Value | None:
    """As int64, if it is of whole numbers and depends on symbols."""
    if all(map(_is_integer, (start, end, step))):
        start, end, step = lengths(start, end, step)
    elif dims.is_symbolic(end) and all(
        type(x) in (int, float) and x % 1 == 0 for x in (start, step)
    ):
        start, step = int(start), int(step)
    else:
        return None
    if not has_symbols((start, end, step)):
        return None
    places = ops.Iota(max(-((start - end) // step), 0), DType.I64)()
    places = places if dims.same(step, 1) else places * step
    return places if dims.same(start, 0) else places + start


def arange(
    start: Operand = 0,
    end: Operand | None = None,
    step: Operand | None = None,
    dtype: DType | None = None,
    integers_as: DType = DType.I64,
) -> Value:
    """With one limit, up to that. Without a type it is float32, unless all three are integers."""
    given = (0, start) if end is None else (start, end)
    limits = [_limit(x) for x in (*given, 1 if step is None else step)]
    if limits[2] == 0:
        raise bad_value("the step of a range cannot be 0")
    dtype = dtype or (integers_as if all(map(_is_integer, limits)) else DType.F32)
    if places := _symbolic_range(*limits):
        return ops.cast(places, dtype)
    numbers = [int(x) if _is_integer(x) else float(x) for x in limits]
    if not all(map(math.isfinite, numbers)):
        raise bad_value(f"a range needs finite numbers, not {numbers}")
    return adopted(Known(np.arange(*numbers).astype(dtype.numpy, copy=False)))


def _spaced(start: Operand, end: Operand, count: int, endpoint: bool, axis: int) -> Value:
    """In float64. Limits that are tensors give the other axes."""
    first, last = as_value(start, DType.F64), as_value(end, DType.F64)
    rank = len(numeric.broadcast_shape(first.shape, last.shape)) + 1
    places = ops.along(counting(count, DType.F64), 0, rank)
    steps = count - 1 if endpoint and count > 1 else max(count, 1)
    shares = places / as_value(steps, DType.F64)
    # Rounding must not move the last point off the end.
    points = ops.select(shares < 1, places * ((last - first) / steps) + first, last)
    return numeric.move_axis(points, 0, numeric.axis_of(axis, rank))


def linspace(
    start: Operand,
    end: Operand,
    count: int,
    dtype: DType | None = None,
    endpoint: bool = True,
    axis: int = 0,
    with_step: bool = False,
) -> Value | tuple[Value, Value]:
    """Without a type it is float32, unless a limit is a tensor of float64."""
    is_wide = any(isinstance(x, Value) and x.dtype is DType.F64 for x in (start, end))
    usual = DType.F64 if is_wide else DType.F32
    points = ops.cast(_spaced(start, end, count, endpoint, axis), dtype or usual)
    if not with_step:
        return points
    span, steps = as_value(end, DType.F64) - as_value(start, DType.F64), count - endpoint
    return points, ops.cast(span / (steps if steps > 0 else math.nan), usual)


def logspace(
    start: Operand,
    end: Operand,
    count: int,
    base: Operand = 10,
    dtype: DType = DType.F32,
    endpoint: bool = True,
    axis: int = 0,
) -> Value:
    """The base to the powers from `start` to `end`."""
    powers = _spaced(start, end, count, endpoint, axis)
    return ops.cast(ops.Pow()(as_value(base, DType.F64), powers), dtype)


def geomspace(
    start: Operand,
    end: Operand,
    count: int,
    dtype: DType = DType.F32,
    endpoint: bool = True,
    axis: int = 0,
) -> Value:
    """A geometric series between two numbers of one sign."""
    first, last = as_value(start, DType.F64), as_value(end, DType.F64)
    ratio = last / first
    shares = ops.along(_spaced(0, 1, count, endpoint, 0), 0, ratio.rank + 1)
    points = ops.select(shares < 1, first * ops.Pow()(ratio, shares), last)
    return ops.cast(numeric.move_axis(points, 0, numeric.axis_of(axis, points.rank)), dtype)


def position_grids(shape: Extents, dtype: DType = DType.I32, sparse: bool = False) -> list[Value]:
    """For each axis, every element's position along it. Sparse ones are not broadcast."""
    return reshaping.meshgrid([counting(extent, dtype) for extent in shape], "ij", sparse)


def sequence_mask(counts: Value, length: Extent | None = None) -> Value:
    """A new last axis, which is true for so many places. By default it fits the largest count."""
    if length is None:
        (length,) = lengths(int(contents(counts).max(initial=0)))
    return numeric.less(counting(length), numeric.expand(counts, counts.rank))


def vandermonde(
    x: Value, columns: int | None = None, increasing: bool = False, integers_as: DType | None = None
) -> Value:
    """Each row holds powers of an element of the vector."""
    if x.rank != 1:
        raise bad_value(f"a Vandermonde matrix is made of a vector, not of {x.type}")
    x = numeric.numbers(x)[0]
    x = ops.cast(x, integers_as) if integers_as and x.dtype.is_integer else x
    columns = x.shape[0] if columns is None else columns
    factors = ops.select(counting(columns) < 1, as_value(1, x.dtype), numeric.expand(x, 1))
    powers = numeric.running(ops.Mul(), factors, 1, 1)
    return powers if increasing else numeric.flip(powers, [1])
