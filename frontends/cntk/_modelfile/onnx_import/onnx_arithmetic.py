"""ONNX's elementwise ops and reductions."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value, dims
from gradloom.frontends.cntk._modelfile.onnx_import.onnx_calls import (
    ON_EXTENTS,
    ON_VALUES,
    OnnxCall,
    OnnxMeaning,
    OnnxTensor,
    as_value,
    element_type,
    means,
)
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.elementwise import binary_math, predicates, unary_math
from gradloom.frontends.common.arrays.elementwise import bit_operations as bits
from gradloom.frontends.common.arrays.networks import nonlinearities
from gradloom.frontends.common.arrays.shapes import reshaping
from gradloom.frontends.common.arrays.statistics import reductions

_SAME_NAME = "Abs Cos Erf Exp Floor Log Neg Not Relu Round Sigmoid Sin Sqrt Tanh"
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(ops, name)() for name in _SAME_NAME.split()},
    "Acos": unary_math.arccos,
    "Acosh": unary_math.arccosh,
    "Add": numeric.add,
    "And": ops.And(),
    "Asin": unary_math.arcsin,
    "Asinh": unary_math.arcsinh,
    "Atan": unary_math.arctan,
    "Atanh": unary_math.arctanh,
    "BitwiseAnd": ops.And(),
    "BitwiseNot": ops.Not(),
    "BitwiseOr": ops.Or(),
    "BitwiseXor": ops.Xor(),
    "Ceil": unary_math.ceil,
    "Cosh": unary_math.cosh,
    "Div": lambda a, b: a / b if a.dtype.is_float else division.truncated_quotient(a, b),
    "Equal": numeric.equal,
    "Greater": predicates.greater,
    "GreaterOrEqual": predicates.greater_equal,
    "HardSwish": nonlinearities.hard_swish,
    "IsNaN": predicates.is_nan,
    "Less": numeric.less,
    "LessOrEqual": numeric.less_equal,
    "Max": lambda *terms: reduce(numeric.maximum, terms),
    "Mean": lambda *terms: binary_math.add_all(terms) / len(terms),
    "Min": lambda *terms: reduce(numeric.minimum, terms),
    "Mul": numeric.multiply,
    "Or": ops.Or(),
    "Pow": lambda a, b: ops.cast(numeric.power(a, b), a.dtype),
    "PRelu": nonlinearities.leaky_relu,
    "Reciprocal": unary_math.reciprocal,
    "Sign": unary_math.sign,
    "Sinh": unary_math.sinh,
    "Softplus": nonlinearities.softplus,
    "Softsign": nonlinearities.softsign,
    "Sub": numeric.subtract,
    "Sum": lambda *terms: binary_math.add_all(terms),
    "Tan": unary_math.tan,
    "Where": ops.select,
    "Xor": ops.Xor(),
}
_OF_EXTENTS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": np.frompyfunc(lambda a, b: -(-a // b) if (a < 0) != (b < 0) else a // b, 2, 1),
    "Max": lambda *terms: reduce(np.frompyfunc(dims.maximum, 2, 1), terms),
    "Min": lambda *terms: reduce(np.frompyfunc(dims.minimum, 2, 1), terms),
    "Equal": np.equal,
    "Less": np.less,
    "Not": np.logical_not,
    "Where": np.where,
}
_REDUCTIONS: dict[str, Callable[[Value, tuple[int, ...], bool], Value]] = {
    "ReduceSum": lambda *given: numeric.reduce(ops.ReduceSum, *given),
    "ReduceProd": lambda *given: numeric.reduce(ops.ReduceProd, *given),
    "ReduceMax": lambda *given: numeric.reduce(ops.ReduceMax, *given),
    "ReduceMin": lambda *given: numeric.reduce(ops.ReduceMin, *given),
    "ReduceMean": numeric.mean,
    "ReduceLogSumExp": reductions.log_sum_exp,
    "ReduceL1": lambda x, *rest: numeric.reduce(ops.ReduceSum, ops.Abs()(x), *rest),
    "ReduceL2": lambda x, *rest: ops.sqrt(numeric.reduce(ops.ReduceSum, x * x, *rest)),
    "ReduceSumSquare": lambda x, *rest: numeric.reduce(ops.ReduceSum, x * x, *rest),
}


def _on_values(function: Callable[..., Value]) -> OnnxMeaning:
    return lambda _, *operands: function(*map(as_value, operands))


def _on_arrays(function: Callable[..., Any]) -> OnnxMeaning:
    return lambda _, *operands: function(*operands)


ON_VALUES.update({kind: _on_values(function) for kind, function in _FUNCTIONS.items()})
ON_EXTENTS.update({kind: _on_arrays(function) for kind, function in _OF_EXTENTS.items()})


@means("Cast")
def cast(call: OnnxCall, x: OnnxTensor) -> Value:
    call.get("saturate")  # It is for 8-bit floats.
    return ops.cast(as_value(x), element_type(call["to"]))


@means("Cast", table=ON_EXTENTS)
def cast_extents(call: OnnxCall, x: Array) -> Array | None:
    return x.astype(object) + 0 if element_type(call["to"]) is DType.I64 else None


@means("Mod")
def remainder(call: OnnxCall, a: OnnxTensor, b: OnnxTensor) -> Value:
    rule = division.truncated_remainder if call.get("fmod") else division.floor_remainder
    return rule(as_value(a), as_value(b))


@means("Mod", table=ON_EXTENTS)
def remainder_of_extents(call: OnnxCall, a: Array, b: Array) -> Any:
    return None if call.get("fmod") else a.astype(object) % b


@means("BitShift")
def shift(call: OnnxCall, x: OnnxTensor, distance: OnnxTensor) -> Value:
    rule = bits.shift_right if call["direction"] == "RIGHT" else bits.shift_left
    return rule(as_value(x), as_value(distance))


@means("Clip")
def clip(call: OnnxCall, x: OnnxTensor, low: Any = None, high: Any = None) -> Value:
    y = as_value(x)
    for bound, name, rule in ((low, "min", numeric.maximum), (high, "max", numeric.minimum)):
        bound = call.get(name) if bound is None else as_value(bound)
        y = y if bound is None else rule(y, bound)
    return y


@means("LeakyRelu")
def leaky_relu(call: OnnxCall, x: OnnxTensor) -> Value:
    return nonlinearities.leaky_relu(as_value(x), call.get("alpha", 0.01), share_ties=False)


@means("Elu")
def elu(call: OnnxCall, x: OnnxTensor) -> Value:
    return nonlinearities.elu(as_value(x), call.get("alpha", 1.0))


@means("Selu")
def selu(call: OnnxCall, x: OnnxTensor) -> Value:
    depth, scale = call.get("alpha", 1.6732632423543772), call.get("gamma", 1.0507009873554805)
    return numeric.multiply(nonlinearities.elu(as_value(x), depth), scale)


@means("HardSigmoid")
def hard_sigmoid(call: OnnxCall, x: OnnxTensor) -> Value:
    line = as_value(x) * call.get("alpha", 0.2) + call.get("beta", 0.5)
    return ops.minimum(ops.maximum(line, 0), 1)


@means("Softmax", "LogSoftmax", "Hardmax")
def normalized_scores(call: OnnxCall, x: OnnxTensor) -> Value:
    """Before opset 13, the axis and all that follow it count as one."""
    scores = as_value(x)
    axis = numeric.axis_of(call.get("axis", 1 if call.opset < 13 else -1), scores.rank)
    scores = reshaping.flatten(scores, axis) if call.opset < 13 else scores
    if call.node.op_type == "Hardmax":
        first = ops.position_of(scores, ops.ReduceMax((axis,)))
        y = ops.cast(ops.one_hot(first, scores.shape[axis], axis), scores.dtype)
    elif call.node.op_type == "Softmax":
        y = ops.softmax(scores, axis)
    else:
        y = ops.LogSoftmax(axis)(scores)
    return ops.reshape(y, x.shape)


@means(*_REDUCTIONS)
def reduction(call: OnnxCall, x: OnnxTensor, axes: OnnxTensor | None = None) -> OnnxTensor:
    call.only("noop_with_empty_axes", 0)
    chosen = tuple(call.numbers(axes, "axes") or range(len(x.shape)))
    y = as_value(x)
    result = _REDUCTIONS[call.node.op_type](y, chosen, bool(call.get("keepdims", 1)))
    return ops.cast(result, y.dtype)


@means("ArgMax", "ArgMin")
def position(call: OnnxCall, x: OnnxTensor) -> Value:
    call.only("select_last_index", 0)
    axis = numeric.axis_of(call.get("axis", 0), len(x.shape))
    extreme = ops.ReduceMax if call.node.op_type == "ArgMax" else ops.ReduceMin
    places = ops.cast(ops.position_of(as_value(x), extreme((axis,))), DType.I64)
    return numeric.expand(places, axis) if call.get("keepdims", 1) else places


def _per_axis(call: OnnxCall, x: Value, *settings: OnnxTensor) -> list[Value]:
    """A scale and a zero point, shaped to broadcast."""
    call.only("block_size", 0)
    axis = call.get("axis", 1)
    return [
        ops.reshape(y, ()) if y.type.size == 1 else ops.along(y, axis % x.rank, x.rank)
        for y in map(as_value, settings)
    ]


@means("QuantizeLinear")
def quantize(call: OnnxCall, x: OnnxTensor, scale: OnnxTensor, zero: Any = None) -> Value:
    y = as_value(x)
    step, offset = _per_axis(call, y, scale, np.zeros((), np.uint8) if zero is None else zero)
    return ops.cast(ops.Round()(y / step) + ops.cast(offset, y.dtype), offset.dtype)


@means("DequantizeLinear")
def dequantize(call: OnnxCall, x: OnnxTensor, scale: OnnxTensor, zero: Any = None) -> Value:
    y = as_value(x)
    step, offset = _per_axis(call, y, scale, np.zeros((), np.uint8) if zero is None else zero)
    return (ops.cast(y, step.dtype) - ops.cast(offset, step.dtype)) * step
