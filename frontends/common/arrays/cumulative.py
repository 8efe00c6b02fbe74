"""Running sums and products along an axis."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays import numeric


@numeric.in_float32
def _scan(
    op: ops.Elementwise, identity: int, x: Value, axis: int | None, exclusive: bool, reverse: bool
) -> Value:
    if axis is None:
        x, axis = ops.reshape(x, (x.type.size,)), 0
    axis = numeric.axis_of(axis, x.rank)
    reversed_axes = [axis] if reverse else []
    x = numeric.flip(numeric.numbers(x)[0], reversed_axes)
    x = numeric.shifted(x, axis, 1, identity) if exclusive else x
    return numeric.flip(numeric.running(op, x, axis, identity), reversed_axes)


def cumulative_sum(
    x: Value,
    axis: int | None = None,
    dtype: DType | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    narrow_as: DType | None = None,
) -> Value:
    """Without an axis, of the flattened tensor. `narrow_as` is the type for smaller integers."""
    if narrow_as and not x.dtype.is_float and x.dtype.itemsize < narrow_as.itemsize:
        x = ops.cast(x, narrow_as)
    return _scan(ops.Add(), 0, ops.cast(x, dtype or x.dtype), axis, exclusive, reverse)
