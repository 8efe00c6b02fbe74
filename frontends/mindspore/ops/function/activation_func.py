"""Activations."""

import math
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import logarithms, numeric
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function._precision import in_float32
from gradloom.frontends.mindspore.ops.function.math_func import _between, sigmoid, tanh


@operation
def relu(input: Value, inplace: bool = False) -> Value:
    checks.only_default("relu", inplace=(inplace, False))
    return ops.Relu()(input) if input.dtype.is_float else ops.maximum(input, 0)


@operation
def relu6(x: Value) -> Value:
    return ops.Relu(6.0)(x)


@operation
def leaky_relu(input: Value, alpha: float = 0.2) -> Value:
    """The slope at zero is the mean of those on its two sides."""
    x, slope = numeric.floats(input, alpha)
    return (numeric.maximum if alpha <= 1 else numeric.minimum)(x * slope, x)


@operation
def prelu(input: Value, weight: Value) -> Value:
    x, slopes = numeric.floats(input, weight)
    return ops.select(x > 0, x, x * ops.along(slopes, min(1, x.rank - 1), x.rank))


@operation
def elu(input_x: Value, alpha: float = 1.0) -> Value:
    return ops.select(input_x > 0, input_x, ops.Expm1()(ops.minimum(input_x, 0)) * alpha)


@in_float32
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return elu(x / alpha) * alpha


@in_float32
def selu(input_x: Tensor) -> Tensor:
    return elu(input_x, 1.6732632423543772) * 1.0507009873554805


@operation
@numeric.in_float32
def gelu(input: Value, approximate: str = "none") -> Value:
    """Neither form adds to one, which would lose the negative tail."""
    (x,) = numeric.floats(input)
    if checks.choice("approximate", approximate, ("none", "tanh")) == "none":
        return x * 0.5 * ops.Erfc()(x * -math.sqrt(0.5))
    near = ops.Clamp()(x, -30, 30)  # An infinite cube would make the slope NaN.
    return x * ops.Sigmoid()((near + 0.044715 * near * near * near) * math.sqrt(8 / math.pi))


@in_float32
def fast_gelu(x: Tensor) -> Tensor:
    return x * sigmoid(x * 1.702)


@in_float32
def silu(input: Tensor) -> Tensor:
    return input * sigmoid(input)


def hardsigmoid(input: Tensor) -> Tensor:
    return relu6(input + 3) * (1 / 6)


@operation
def hardswish(input: Value) -> Value:
    """At each corner the slope is that of the curved part."""
    return ops.maximum(input, -3) * (ops.Clamp()(input + 3, 0, 6) * (1 / 6))


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    return _between(input, min_val, max_val)


@operation
@numeric.in_float32
def softplus(input: Value, beta: float = 1, threshold: float = 20) -> Value:
    (x,) = numeric.floats(input)
    scaled = x * beta
    return ops.select(scaled > threshold, x, logarithms.softplus(scaled) / beta)


@operation
@numeric.in_float32
def logsigmoid(x: Value) -> Value:
    return -logarithms.softplus(-numeric.floats(x)[0])


@in_float32
def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


@operation
@numeric.in_float32
def softsign(x: Value) -> Value:
    """Far from zero, the slope of the plain quotient is a difference that cancels."""
    (x,) = numeric.floats(x)
    size = ops.Abs()(x)
    small = ops.select(size > 1, 0, x)
    return ops.select(size > 1, ops.sign(x) * (1 - 1 / (size + 1)), small / (size + 1))


@operation
def log_softmax(logits: Value, axis: Any = -1) -> Value:
    (axis,) = numeric.axes_of(axis, logits.rank)
    return ops.LogSoftmax(axis)(*numeric.floats(logits))


_softmax = numeric.in_float32(ops.softmax)


@operation
def softmax(input: Value, axis: Any = -1, *, dtype: Any = None) -> Value:
    input = input if dtype is None else ops.cast(input, mstype._element(dtype))
    for one in checks.integers(axis):
        input = _softmax(numeric.floats(input)[0], numeric.axis_of(one, input.rank))
    return input


@operation
@numeric.in_float32
def glu(x: Value, axis: int = -1) -> Value:
    axis = numeric.axis_of(axis, x.rank)
    first, second = ops.split(x, axis, [x.shape[axis] // 2, -(-x.shape[axis] // 2)])
    return first * ops.Sigmoid()(second)


publish(globals())
