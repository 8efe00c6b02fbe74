"""Activations."""

import math
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function.math_func import clamp, sigmoid, tanh


@operation
def relu(input: Value, inplace: bool = False) -> Value:
    checks.only_default("relu", inplace=(inplace, False))
    return ops.Relu()(input) if input.dtype.is_float else ops.maximum(input, 0)


@operation
def relu6(x: Value) -> Value:
    return ops.Relu(6.0)(x)


@operation
def leaky_relu(input: Value, alpha: float = 0.2) -> Value:
    return ops.select(input > 0, input, input * alpha)


@operation
def prelu(input: Value, weight: Value) -> Value:
    x, slopes = numeric.floats(input, weight)
    return ops.select(x > 0, x, x * ops.along(slopes, min(1, x.rank - 1), x.rank))


@operation
def elu(input_x: Value, alpha: float = 1.0) -> Value:
    return ops.select(input_x > 0, input_x, ops.Expm1()(ops.minimum(input_x, 0)) * alpha)


def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return elu(x / alpha) * alpha


def selu(input_x: Tensor) -> Tensor:
    return elu(input_x, 1.6732632423543772) * 1.0507009873554805


@operation
def gelu(input: Value, approximate: str = "none") -> Value:
    x = input
    if checks.choice("approximate", approximate, ("none", "tanh")) == "none":
        return x * 0.5 * (1 + ops.Erf()(x * math.sqrt(0.5)))
    return x * 0.5 * (1 + ops.Tanh()((x + 0.044715 * x * x * x) * math.sqrt(2 / math.pi)))


def fast_gelu(x: Tensor) -> Tensor:
    return x * sigmoid(x * 1.702)


def silu(input: Tensor) -> Tensor:
    return input * sigmoid(input)


def hardsigmoid(input: Tensor) -> Tensor:
    return relu6(input + 3) * (1 / 6)


def hardswish(input: Tensor) -> Tensor:
    return input * hardsigmoid(input)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    return clamp(input, min_val, max_val)


@operation
def softplus(input: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = input * beta
    smooth = ops.Log1p()(ops.exp(ops.minimum(scaled, threshold))) / beta
    return ops.select(scaled > threshold, input, smooth)


def logsigmoid(x: Tensor) -> Tensor:
    return -softplus(-x)


def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@operation
def log_softmax(logits: Value, axis: Any = -1) -> Value:
    (axis,) = numeric.axes_of(axis, logits.rank)
    return ops.LogSoftmax(axis)(*numeric.floats(logits))


@operation
def softmax(input: Value, axis: Any = -1, *, dtype: Any = None) -> Value:
    input = input if dtype is None else ops.cast(input, mstype._element(dtype))
    for one in checks.integers(axis):
        input = ops.softmax(numeric.floats(input)[0], numeric.axis_of(one, input.rank))
    return input


@operation
def glu(x: Value, axis: int = -1) -> Value:
    axis = numeric.axis_of(axis, x.rank)
    first, second = ops.split(x, axis, [x.shape[axis] // 2, -(-x.shape[axis] // 2)])
    return first * ops.Sigmoid()(second)


publish(globals())
