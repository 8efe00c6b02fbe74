"""Shifts and counts of bits. `numeric` has and, or and exclusive or."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.known import Known


def integer_type(*operands: Operand) -> DType:
    """The type to which the operands promote, which must not be a float."""
    dtype = numeric.promoted_type(*operands, 0)
    if not dtype.is_integer:
        raise bad_type(f"expected integers, not {dtype}")
    return dtype


def _unsigned(dtype: DType) -> DType:
    return DType.of(f"u{dtype.itemsize}")


def _shift_operands(a: Operand, b: Operand) -> tuple[Value, Value, Value]:
    """a, the distance in its type, and whether that distance leaves any of its bits."""
    dtype = integer_type(a, b)
    is_short = numeric.less_equal(0, b) & numeric.less(b, 8 * dtype.itemsize)
    return numeric.as_value(a, dtype), numeric.as_value(b, dtype), is_short


def invert(x: Operand) -> Value:
    return ~numeric.promote(x)[0]


def shift_left(a: Operand, b: Operand) -> Value:
    """A negative distance, or one of the type's width or more, gives zero."""
    x, distance, is_short = _shift_operands(a, b)
    last = 8 * x.dtype.itemsize - 1
    factor = ops.ShiftRight()(1 << last, last - ops.cast(distance, _unsigned(x.dtype)))
    return ops.select(is_short, x * ops.cast(factor, x.dtype), 0)


def shift_right(a: Operand, b: Operand) -> Value:
    """A negative distance, or one of the type's width or more, leaves only the sign."""
    x, distance, is_short = _shift_operands(a, b)
    return ops.select(is_short, ops.ShiftRight()(x, distance), -ops.cast(x < 0, x.dtype))


def count_ones(x: Value) -> Value:
    """As uint8. Neighbouring fields of bits are added until one field is left."""
    width = 8 * integer_type(x).itemsize
    x = ops.cast(x, _unsigned(integer_type(x)))
    for field in (1 << n for n in range(width.bit_length() - 1)):
        lower_fields = ((1 << width) - 1) // ((1 << field) + 1)
        x = (x & lower_fields) + (ops.ShiftRight()(x, field) & lower_fields)
    return ops.cast(x, DType.U8)


def pack_above(x: Value, threshold: Operand) -> Value:
    """Whether each element is above the threshold, eight to a byte, from its highest bit on."""
    if not x.rank or x.shape[-1] % 8:
        raise bad_value(f"the last axis of {x.type} must be a multiple of 8 long")
    bits = ops.reshape(numeric.less(threshold, x), (*x.shape[:-1], x.shape[-1] // 8, 8))
    places = Known(128 >> np.arange(8, dtype=np.int32))
    return ops.cast(ops.reduce_sum(ops.select(bits, places, 0), [x.rank]), DType.U8)
