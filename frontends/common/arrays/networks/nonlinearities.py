"""Activations, and softmax and its kin."""

import math
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.elementwise import logarithms
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_value

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def relu(x: Value) -> Value:
    return ops.Relu()(x) if x.dtype.is_float else ops.maximum(x, 0)


def relu6(x: Value) -> Value:
    return ops.Relu(6.0)(x) if x.dtype.is_float else ops.minimum(relu(x), 6)


def leaky_relu(x: Value, alpha: Operand = 0.2, share_ties: bool = True) -> Value:
    """With `share_ties`, the slope at zero is the mean of those on its two sides."""
    x, slope = numeric.floats(x, alpha)
    if share_ties and not isinstance(alpha, Value):
        return (numeric.maximum if alpha <= 1 else numeric.minimum)(x * slope, x)
    return ops.select(x > 0, x, x * slope)


def prelu(x: Value, weight: Value) -> Value:
    """One slope, or one for each channel."""
    x, slopes = numeric.floats(x, weight)
    axis = min(1, x.rank - 1)
    if slopes.type.size == 1:
        return ops.select(x > 0, x, x * ops.reshape(slopes, ()))
    if not x.rank or slopes.shape != (x.shape[axis],):
        raise bad_value(f"the slopes, {weight.type}, do not match the channels of {x.type}")
    return ops.select(x > 0, x, x * ops.along(slopes, axis, x.rank))


def random_relu(x: Value, lower: float, upper: float, stream: RandomStream) -> Value:
    """Each negative element draws its own slope."""
    if lower > upper:
        raise bad_value(f"'lower' is {lower}, which is above 'upper', {upper}")
    (x,) = numeric.floats(x)
    slopes = ops.cast(stream.uniform(x.shape) * (upper - lower) + lower, x.dtype)
    return ops.select(x > 0, x, x * slopes)


def elu(x: Value, alpha: Operand = 1.0) -> Value:
    x, depth = numeric.floats(x, alpha)
    return ops.select(x > 0, x, ops.Expm1()(ops.minimum(x, 0)) * depth)


@numeric.in_float32
def celu(x: Value, alpha: float = 1.0) -> Value:
    if alpha == 0:
        raise bad_value("'alpha' must not be 0")
    x, depth = numeric.floats(x, alpha)
    return ops.select(x > 0, x, ops.Expm1()(ops.minimum(x, 0) / depth) * depth)


@numeric.in_float32
def selu(x: Value) -> Value:
    return elu(x, _SELU_ALPHA) * _SELU_SCALE


@numeric.in_float32
def gelu(x: Value, approximate: Literal["none", "tanh"] = "none") -> Value:
    """Neither form adds to one, which would lose the negative tail."""
    (x,) = numeric.floats(x)
    if approximate == "none":
        return x * 0.5 * ops.Erfc()(x * -math.sqrt(0.5))
    near = ops.Clamp()(x, -30, 30)  # An infinite cube would make the slope NaN.
    return x * ops.Sigmoid()((near + 0.044715 * near * near * near) * math.sqrt(8 / math.pi))


@numeric.in_float32
def fast_gelu(x: Value) -> Value:
    (x,) = numeric.floats(x)
    return x * ops.Sigmoid()(x * 1.702)


@numeric.in_float32
def silu(x: Value) -> Value:
    (x,) = numeric.floats(x)
    return x * ops.Sigmoid()(x)


def hard_sigmoid(x: Value) -> Value:
    return relu6(numeric.floats(x)[0] + 3) * (1 / 6)


def hard_swish(x: Value) -> Value:
    """At each corner the slope is that of the curved part."""
    (x,) = numeric.floats(x)
    return ops.maximum(x, -3) * (ops.Clamp()(x + 3, 0, 6) * (1 / 6))


def hard_tanh(
    x: Value, min_val: Operand | None = -1.0, max_val: Operand | None = 1.0, share_ties: bool = True
) -> Value:
    """An element at a limit gets half of its gradient with `share_ties`, and else none."""
    min_val = -math.inf if min_val is None else min_val
    max_val = math.inf if max_val is None else max_val
    limits = [x for x in (min_val, max_val) if not isinstance(x, Value)]
    if len(limits) == 2 and limits[0] > limits[1]:
        raise bad_value(f"'min_val' is {min_val}, which is above 'max_val', {max_val}")
    if x.dtype.is_integer and len(limits) == 2 and all(limit % 1 == 0 for limit in limits):
        min_val, max_val = map(int, limits)
    y = numeric.minimum(numeric.maximum(x, min_val), max_val)
    inside = numeric.less(min_val, x) & numeric.less(x, max_val)
    return y if share_ties else ops.select(inside, y, ops.stop_gradient(y))


def threshold(x: Value, threshold: Operand, value: Operand) -> Value:
    """`value` in place of each element that is not above the threshold."""
    return ops.select(numeric.less_equal(x, threshold), numeric.as_value(value, x.dtype), x)


def hard_shrink(x: Value, lambd: float = 0.5) -> Value:
    return ops.select(numeric.less_equal(ops.Abs()(x), lambd), 0, x)


def soft_shrink(x: Value, lambd: float = 0.5) -> Value:
    if lambd < 0:
        raise bad_value(f"'lambd' must be at least 0, not {lambd}")
    x, gap = numeric.floats(x, lambd)
    return ops.select(ops.Abs()(x) <= gap, 0, x - ops.select(x < 0, -gap, gap))


@numeric.in_float32
def tanh_shrink(x: Value) -> Value:
    (x,) = numeric.floats(x)
    return x - ops.Tanh()(x)


@numeric.in_float32
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    (x,) = numeric.floats(x)
    scaled = x * beta
    return ops.select(scaled > threshold, x, logarithms.softplus(scaled) / beta)


@numeric.in_float32
def log_sigmoid(x: Value) -> Value:
    return -logarithms.softplus(-numeric.floats(x)[0])


@numeric.in_float32
def mish(x: Value) -> Value:
    (x,) = numeric.floats(x)
    return x * ops.Tanh()(softplus(x))


@numeric.in_float32
def softsign(x: Value) -> Value:
    """Far from zero, the slope of the plain quotient is a difference that cancels."""
    (x,) = numeric.floats(x)
    size = ops.Abs()(x)
    small = ops.select(size > 1, 0, x)
    return ops.select(size > 1, ops.sign(x) * (1 - 1 / (size + 1)), small / (size + 1))


@numeric.in_float32
def glu(x: Value, axis: int = -1) -> Value:
    """The second half of an axis gates the first."""
    first, second = join_split.halves(numeric.floats(x)[0], axis)
    return first * ops.Sigmoid()(second)


@numeric.in_float32
def swiglu(x: Value, axis: int = -1) -> Value:
    """The first half of an axis gates the second."""
    first, second = join_split.halves(numeric.floats(x)[0], axis)
    return silu(first) * second


def log_softmax(x: Value, axis: Integers | None = (-1,), dtype: DType | None = None) -> Value:
    """Without an axis, along the channels of what looks like a batch, or else the first axis."""
    (x,) = numeric.floats(ops.cast(x, dtype or x.dtype))
    axis = (0 if x.rank in (0, 1, 3) else 1,) if axis is None else axis
    if len(axis) != 1:
        raise bad_value(f"log_softmax takes one axis, not {list(axis)}")
    place = numeric.axis_of(axis[0], x.rank)
    return ops.LogSoftmax(place)(x) if x.rank else x - x


@numeric.in_float32
def _softmax(x: Value, axis: int) -> Value:
    return ops.exp(log_softmax(x, (axis,)))


def softmax(x: Value, axis: Integers = (-1,), dtype: DType | None = None) -> Value:
    """Along each axis in turn."""
    x = ops.cast(x, dtype or x.dtype)
    for one in axis:
        x = _softmax(x, one)
    return x


def softmin(x: Value, axis: Integers = (-1,), dtype: DType | None = None) -> Value:
    return softmax(-numeric.floats(ops.cast(x, dtype or x.dtype))[0], axis)


@numeric.in_float32
def gumbel_softmax(x: Value, tau: Operand, hard: bool, axis: int, stream: RandomStream) -> Value:
    """A `hard` sample is one-hot, and has the gradient of the soft one."""
    if not isinstance(tau, Value) and tau <= 0:
        raise bad_value(f"'tau' must be above 0, not {tau}")
    axis = numeric.axis_of(axis, x.rank)
    noise = -ops.log(-ops.log(ops.maximum(stream.uniform(x.shape), 2.0**-25)))
    soft = softmax(numeric.divide(numeric.add(x, noise), tau), (axis,))
    if not hard:
        return soft
    winners = ops.position_of(ops.stop_gradient(soft), ops.ReduceMax((axis,)))
    chosen = ops.cast(ops.one_hot(winners, x.shape[axis], axis), soft.dtype)
    return chosen + (soft - ops.stop_gradient(soft))
