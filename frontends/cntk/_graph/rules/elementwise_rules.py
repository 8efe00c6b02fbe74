"""Functions of single elements, with CNTK's values outside their domains."""

import math
import operator
from collections.abc import Callable
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.cntk._graph.rules.registry import RULES, Context, aligned, rule
from gradloom.frontends.common.arrays.elementwise import binary_math, logarithms, trigonometry

_LOG_OF_NOTHING, _TINY = -85.1, 1e-37


def _log(x: Value) -> Value:
    """Where it is cut off, it keeps the slope that it had there."""
    finite = ops.select(ops.Abs()(x) < math.inf, x, 0)
    floor = (finite - ops.stop_gradient(finite)) * math.exp(-_LOG_OF_NOTHING) + _LOG_OF_NOTHING
    return ops.select(x < _TINY, floor, ops.log(ops.select(x < _TINY, 1, x)))


def _power(base: Value, exponent: Value) -> Value:
    is_pole = ops.equal(base, 0) & (exponent < 0)
    return ops.select(is_pole, 0, ops.Pow()(ops.select(is_pole, 1, base), exponent))


def _straight_through(x: Value) -> Value:
    """The sign, with the gradient of a clip."""
    clipped = ops.select(ops.Abs()(x) <= 1, x, 0)
    return 2 * ops.cast(x > 0, x.dtype) - 1 + (clipped - ops.stop_gradient(clipped))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Negate": ops.Neg(),
    "Sigmoid": ops.Sigmoid(),
    "StableSigmoid": ops.Sigmoid(),
    "Tanh": ops.Tanh(),
    "ReLU": ops.Relu(),
    "Exp": ops.exp,
    "Log": _log,
    "Sqrt": lambda x: ops.select(x <= 0, 0, ops.sqrt(ops.select(x <= 0, 1, x))),
    "Floor": ops.Floor(),
    "Abs": ops.Abs(),
    "Reciprocal": lambda x: binary_math.divide_or_zero(1, x),
    "Sin": ops.Sin(),
    "Cos": ops.Cos(),
    "Tan": trigonometry.tan,
    "Asin": trigonometry.arcsin,
    "Acos": trigonometry.arccos,
    "Atan": trigonometry.arctan,
    "Sinh": trigonometry.sinh,
    "Cosh": trigonometry.cosh,
    "Asinh": trigonometry.arcsinh,
    "Atanh": trigonometry.arctanh,
    "ELU": lambda x: ops.select(x >= 0, x, ops.Expm1()(ops.minimum(x, 0))),
    "NoOp": lambda x: x,
    "StopGradient": ops.stop_gradient,
    "Plus": ops.Add(),
    "Minus": ops.Sub(),
    "ElementTimes": ops.Mul(),
    "StraightThrough": _straight_through,
    "Pow": _power,
    "LogPlus": logarithms.log_add_exp,
    "Clip": ops.Clamp(),
    "Select": lambda flag, a, b: ops.select(ops.equal(flag, 0), b, a),
}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "Equal": ops.equal,
    "NotEqual": lambda a, b: ~ops.equal(a, b),
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}


def _broadcasting(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda _, *operands: ops.cast(function(*aligned(*operands)), operands[0].dtype)


ELEMENTWISE = _FUNCTIONS | _COMPARISONS
RULES.update({name: _broadcasting(function) for name, function in ELEMENTWISE.items()})


@rule("Cast")
def cast(_: Context, x: Value, dtype: Any) -> Value:
    return ops.cast(x, DType.of(dtype))


@rule("ConstantOp")
def filled(_: Context, x: Value, fill: float) -> Value:
    return ops.full(x.type, fill)


@rule("Logistic")
def logistic(_: Context, *operands: Value) -> Value:
    """Binary cross entropy, of the whole batch. Its value, but not its gradient, is divided by
    the mean of the weights."""
    chance, target, *weight = aligned(*operands)
    surprise = -_log(target * chance + (1 - target) * (1 - chance))
    total = ops.reshape(ops.reduce_sum(surprise * weight[0] if weight else surprise), (1,))
    if not weight:
        return total
    scaled = total / ops.reduce_mean(weight[0], range(weight[0].rank))
    return total + ops.stop_gradient(scaled - total)
