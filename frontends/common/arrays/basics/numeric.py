"""NumPy-like arithmetic on graph values: type promotion, and operations composed from IR ops."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.compiler.ops.type_rules import broadcast_shapes, replaced
from gradloom.frontends.common.arrays.basics import division
from gradloom.frontends.common.arrays.basics.missing_extent import missing_extent
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.extents import is_stand_in
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.varying import VaryingNumber

Operand = Value | float
Axes = int | Sequence[int] | Known | None
_Function = TypeVar("_Function", bound=Callable[..., Any])
_DEFAULTS = (DType.BOOL, DType.I64, DType.F32)
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_NARROW = (DType.F16, DType.BF16)
_LARGEST_HALF = 65504


def _number(x: Any) -> Any:
    if not isinstance(x, int | float | complex | np.number | np.bool_):
        raise bad_type(f"expected a tensor or a number, not {type(x).__name__}")
    return x


def _kind(x: Operand) -> int:
    """0 for booleans, 1 for integers, 2 for floats, 3 for complex numbers."""
    if isinstance(x, Value):
        return _KINDS[x.dtype.kind]
    if isinstance(_number(x), bool | np.bool_):
        return 0
    if isinstance(x, complex | np.complexfloating):
        return 3
    return 2 if isinstance(x, float | np.floating) else 1


def _common_float(operands: Sequence[Operand]) -> DType | None:
    """The usual case, which is quick to tell: floats of one type, and Python numbers."""
    dtype = None
    for x in operands:
        if isinstance(x, Value):
            if not x.type.dtype.is_float or dtype not in (None, x.type.dtype):
                return None
            dtype = x.type.dtype
        elif type(x) not in (int, float):
            return None
    return dtype


def promoted_type(*operands: Operand) -> DType:
    """The widest type of the highest kind. Python numbers raise the kind but never the width.

    Nor does a 64-bit scalar widen a tensor: such scalars are mostly wrapped Python numbers. The
    exception is integers of 8 or 16 bits, in which it would too easily wrap around.
    """
    if dtype := _common_float(operands):
        return dtype
    kind = max(map(_kind, operands))
    if kind == 3:
        parts = {x.dtype.real for x in operands if isinstance(x, Value)}
        return DType.C128 if DType.F64 in parts else DType.C64
    typed = [x for x in operands if isinstance(x, Value) and _kind(x) == kind]
    if kind != 1 or all(x.dtype.itemsize > 2 for x in typed):
        typed = [x for x in typed if x.rank or x.dtype.itemsize < 8] or typed
    if not typed:
        return _DEFAULTS[kind]
    if all(x.dtype is typed[0].dtype for x in typed):
        return typed[0].dtype
    if kind == 2:  # Neither of the 16-bit floats holds the other.
        return DType.F64 if any(x.dtype is DType.F64 for x in typed) else DType.F32
    widest = DType.of(np.result_type(*(x.dtype.numpy for x in typed)))
    return DType.I64 if widest.is_float else widest


def as_value(x: Any, dtype: DType) -> Value:
    if isinstance(x, Value):
        return ops.cast(x, dtype)
    if type(x) is VaryingNumber:
        return x.as_input(dtype)
    if type(x) not in (int, float) and (is_stand_in(x) or dims.is_symbolic(x)):
        return x.as_value(dtype) if is_stand_in(x) else ops.constant(x, dtype)
    if isinstance(x, complex) and not dtype.is_complex and dtype is not DType.BOOL:
        raise bad_type(f"the complex number {x} cannot become {dtype}")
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
    return x if x.dtype is DType.F64 or x.dtype.is_complex else ops.cast(x, DType.F32)


def in_float32(function: _Function) -> _Function:
    """Make a function compute 16-bit floats in float32, and round only its results."""

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        values = [x for x in (*args, *kwargs.values()) if isinstance(x, Value)]
        if not any(x.dtype.is_narrow_float for x in values):
            return function(*args, **kwargs)
        keywords = {name: _recast(x, _NARROW, DType.F32) for name, x in kwargs.items()}
        results = function(*_recast(args, _NARROW, DType.F32), **keywords)
        return _recast(results, [DType.F32], promoted_type(*values))

    return cast(_Function, apply)


def _recast(item: Any, old: Sequence[DType], new: DType) -> Any:
    if isinstance(item, tuple):
        return tuple(_recast(part, old, new) for part in item)
    return ops.cast(item, new) if isinstance(item, Value) and item.dtype in old else item


def axis_of(axis: int | Known, rank: int) -> int:
    try:
        number = operator.index(axis.array.item() if isinstance(axis, Known) else axis)
    except (TypeError, ValueError):
        raise bad_type(f"an axis must be one integer, not {axis!r}") from None
    if not -max(rank, 1) <= number < max(rank, 1):
        raise bad_value(f"axis {number} is out of range for a tensor of rank {rank}")
    return number % max(rank, 1)


def axes_of(axes: Axes, rank: int) -> tuple[int, ...]:
    """None or an empty sequence means every axis."""
    plain: Any = axes.array.tolist() if isinstance(axes, Known) else axes
    given = () if plain is None else plain if isinstance(plain, tuple | list) else (plain,)
    return tuple(sorted(axis_of(axis, rank) for axis in given) if given and rank else range(rank))


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One extent may be -1."""
    gaps = [axis for axis, extent in enumerate(shape) if extent < 0 and extent == -1]
    if not gaps:
        return ops.reshape(x, shape)
    others = -math.prod(shape)
    missing = missing_extent(x.type.size, others) if len(gaps) == 1 and others > 0 else None
    if missing is None:
        raise bad_value(f"{x.type} cannot be reshaped to {list(shape)}")
    return ops.reshape(x, replaced(tuple(shape), gaps[0], missing))


def vector(extents: Sequence[int]) -> Value:
    """As int64."""
    if not any(map(dims.is_symbolic, extents)):
        return Known(np.array(extents, np.int64))
    return ops.Concat(0)(*(expand(as_value(extent, DType.I64), 0) for extent in extents))


def flat(x: Value) -> Value:
    return ops.reshape(x, (x.type.size,))


def expand(x: Value, axis: int) -> Value:
    return ops.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return x if source == destination else ops.transpose(x, order)


def reduce(kind: type[ops.Reduce], x: Value, axes: Axes, keep: bool) -> Value:
    op = kind(axes_of(axes, x.rank))
    source = ops.cast(x, DType.F32) if x.dtype.is_narrow_float else numbers(x)[0]
    result = op.keeping_axes(source) if keep else op(source)
    counts = x.dtype is DType.BOOL and not isinstance(op, ops.ReduceExtreme | ops.ReduceProd)
    return result if counts else ops.cast(result, x.dtype)


def count_over(x: Value, axes: Axes) -> int:
    """How many elements go into each result."""
    return math.prod(x.shape[n] for n in axes_of(axes, x.rank))


def mean(x: Value, axes: Axes, keep: bool) -> Value:
    result = reduce(ops.ReduceSum, widened(x), axes, keep) / count_over(x, axes)
    return ops.cast(result, x.dtype) if x.dtype.is_float else result


def _fits(x: Operand, dtype: DType) -> bool:
    """Whether an integer type is sure to hold x."""
    if isinstance(x, Value):
        return bool(np.can_cast(x.dtype.numpy, dtype.numpy))
    limits = np.iinfo(dtype.numpy)
    return limits.min <= x <= limits.max


def unwrapped(rule: Callable[..., Value], *operands: Operand) -> Value:
    """Apply a rule for which it matters that no integer wraps around on its way in."""
    dtype = promoted_type(*operands, 0)
    fit = dtype.is_inexact or all(_fits(x, dtype) for x in operands)
    return ops.cast(rule(*(as_value(x, dtype if fit else DType.I64) for x in operands)), dtype)


def _are_masks(*operands: Operand) -> bool:
    return promoted_type(*operands) is DType.BOOL


def add(a: Operand, b: Operand) -> Value:
    return bitwise_or(a, b) if _are_masks(a, b) else ops.Add()(*numbers(a, b))


def subtract(a: Operand, b: Operand) -> Value:
    return bitwise_xor(a, b) if _are_masks(a, b) else ops.Sub()(*numbers(a, b))


def multiply(a: Operand, b: Operand) -> Value:
    return bitwise_and(a, b) if _are_masks(a, b) else ops.Mul()(*numbers(a, b))


def divide(a: Operand, b: Operand) -> Value:
    return ops.Div()(*floats(a, b))


def maximum(a: Operand, b: Operand, share_ties: bool = True) -> Value:
    return bitwise_or(a, b) if _are_masks(a, b) else _extreme(ops.Maximum(share_ties), a, b)


def minimum(a: Operand, b: Operand, share_ties: bool = True) -> Value:
    return bitwise_and(a, b) if _are_masks(a, b) else _extreme(ops.Minimum(share_ties), a, b)


def _extreme(op: ops.Extreme, *operands: Operand) -> Value:
    """A number beyond an integer type may be a limit, but cannot be the result."""
    dtype = promoted_type(*operands)
    for x in operands:
        beyond = dtype.is_integer and not isinstance(x, Value) and not _fits(x, dtype)
        if beyond and (x > 0) == isinstance(op, ops.Maximum):
            raise bad_value(f"the {op.name} would be {x}, which {dtype} cannot hold")
    return unwrapped(op, *operands)


def floor_divide(a: Operand, b: Operand) -> Value:
    return unwrapped(division.floor_quotient, a, b)


def remainder(a: Operand, b: Operand) -> Value:
    return unwrapped(division.floor_remainder, a, b)


def matrix_product(a: Operand, b: Operand) -> Value:
    a, b = promote(a, b)
    return matmul(a, b)


def bitwise_and(a: Operand, b: Operand) -> Value:
    return ops.And()(*promote(a, b))


def bitwise_or(a: Operand, b: Operand) -> Value:
    return ops.Or()(*promote(a, b))


def bitwise_xor(a: Operand, b: Operand) -> Value:
    return ops.Xor()(*promote(a, b))


def comparable(*operands: Operand) -> list[Value]:
    """In a type in which they keep their order."""
    dtype = promoted_type(*operands)
    tensors = [x for x in operands if isinstance(x, Value)]
    plain = [x for x in operands if not isinstance(x, Value)]
    if dtype.is_integer and tensors and not all(_fits(x, dtype) for x in plain):
        # A number beyond the type compares with every element as an infinity does.
        beyond = math.inf if plain[0] > 0 else -math.inf
        return floats(*(x if isinstance(x, Value) else beyond for x in operands))
    if dtype.is_integer and not plain:
        dtype = DType.of(np.result_type(*(x.dtype.numpy for x in tensors)))
    elif dtype.is_float and any(x.dtype.is_integer and x.dtype.itemsize > 2 for x in tensors):
        dtype = DType.F64 if plain else dtype
    elif dtype is DType.F16 and not all(-_LARGEST_HALF <= x <= _LARGEST_HALF for x in plain):
        dtype = DType.F64
    return [as_value(x, dtype) for x in operands]


def less(a: Operand, b: Operand) -> Value:
    return ops.Less()(*comparable(a, b))


def less_equal(a: Operand, b: Operand) -> Value:
    return ops.LessEqual()(*comparable(a, b))


def equal(a: Operand, b: Operand) -> Value:
    return ops.equal(*comparable(a, b))


def not_equal(a: Operand, b: Operand) -> Value:
    return ~equal(a, b)


def power(base: Operand, exponent: Operand) -> Value:
    if promoted_type(base, exponent).is_inexact:
        return ops.Pow()(*floats(base, exponent))
    return unwrapped(_integer_power, base, exponent)


def _integer_power(base: Value, exponent: Value) -> Value:
    """By repeated squaring, which is exact and wraps around. A negative power is truncated."""
    bits = 8 * exponent.dtype.itemsize
    if isinstance(exponent, Known):
        bits = int(exponent.array.max(initial=1)).bit_length()
    result, square = ops.select(truth(exponent & 1), base, 1), base
    for bit in range(1, bits):
        square = square * square
        result = ops.select(truth(ops.ShiftRight()(exponent, bit) & 1), result * square, result)
    return ops.select((exponent < 0) & ~ops.equal(ops.Abs()(base), 1), 0, result)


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
    if not dtype.is_inexact:
        return _integer_matmul(a, b, transpose_a, transpose_b)
    work = DType.F32 if dtype.is_narrow_float else dtype
    a, b, op = ops.cast(a, work), ops.cast(b, work), ops.Matmul(transpose_a, transpose_b)
    if a.rank > 2 and b.rank == 2 and not transpose_a:
        rows = op(ops.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1])), b)
        return ops.cast(ops.reshape(rows, (*a.shape[:-1], rows.shape[1])), dtype)
    if min(a.rank, b.rank) >= 2:
        batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
        a, b = (ops.broadcast(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return ops.cast(op(a, b), dtype)


def _integer_matmul(a: Value, b: Value, *transposes: bool) -> Value:
    """Exact, and wrapping around: float64 multiplies the operands sixteen bits at a time."""
    dtype = promoted_type(a, b, 0)

    def digits(x: Value) -> list[Value]:
        count = 1 if x.dtype is DType.BOOL else max(dtype.itemsize // 2, 1)
        moved = (ops.ShiftRight()(ops.cast(x, DType.I64), 16 * n) for n in range(count))
        return [ops.cast(part & 0xFFFF, DType.F64) for part in moved]

    terms = [
        ops.cast(matmul(left, right, *transposes), DType.I64) * (1 << 16 * (m + n))
        for (m, left), (n, right) in itertools.product(enumerate(digits(a)), enumerate(digits(b)))
        if 2 * (m + n) < dtype.itemsize
    ]
    return ops.cast(functools.reduce(operator.add, terms), dtype)


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return broadcast_shapes(*shapes)
    except OpError:
        shown = " and ".join(str(list(shape)) for shape in shapes)
        raise bad_value(f"shapes {shown} do not broadcast") from None


def flip(x: Value, axes: Sequence[int]) -> Value:
    start = tuple(x.shape[axis] - 1 if axis in axes else 0 for axis in range(x.rank))
    return ops.Slice(start, tuple(-1 if axis in axes else 1 for axis in range(x.rank)), x.shape)(x)


def shifted(x: Value, axis: int, distance: int, fill: float = 0) -> Value:
    """x moved towards the end of an axis, with `fill` coming in."""
    gap = ops.full(x.type.with_shape(replaced(x.shape, axis, distance)), fill)
    if dims.is_symbolic(x.shape[axis]) or x.shape[axis] < distance:
        return ops.narrow(ops.Concat(axis)(gap, x), axis, 0, x.shape[axis])
    return ops.Concat(axis)(gap, ops.narrow(x, axis, 0, x.shape[axis] - distance))


def running(op: Callable[[Value, Value], Value], x: Value, axis: int, identity: float) -> Value:
    """An inclusive scan, in a logarithmic number of whole-tensor steps."""
    distance, reach = 1, x.shape[axis]
    if dims.is_symbolic(reach):
        # A spare step changes nothing, and lets the graph serve longer axes.
        reach = next(4**n for n in itertools.count(2) if dims.hint(reach) <= 4**n)
        reach = max(reach, x.shape[axis])  # This adds the guard.
    while distance < reach:
        x = op(x, shifted(x, axis, distance, identity))
        distance *= 2
    return x
