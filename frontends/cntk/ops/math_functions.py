"""Elementwise operators and activations. Those that CNTK makes of others are blocks here too."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from gradloom.frontends.cntk.ops.functions import Function, apply, block
from gradloom.frontends.cntk.variables import as_dtype

__all__ = [
    "abs",
    "acos",
    "alias",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "element_and",
    "element_divide",
    "element_max",
    "element_min",
    "element_not",
    "element_or",
    "element_select",
    "element_times",
    "element_xor",
    "elu",
    "equal",
    "exp",
    "floor",
    "greater",
    "greater_equal",
    "hard_sigmoid",
    "hardmax",
    "leaky_relu",
    "less",
    "less_equal",
    "log",
    "log_add_exp",
    "mean",
    "minus",
    "negate",
    "not_equal",
    "ones_like",
    "param_relu",
    "plus",
    "pow",
    "reciprocal",
    "relu",
    "round",
    "selu",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "softsign",
    "sqrt",
    "square",
    "stop_gradient",
    "sum",
    "tan",
    "tanh",
    "zeros_like",
]


def _unary(op: str) -> Callable[..., Function]:
    return lambda x, name="": apply(op, x, name=name)


def _binary(op: str) -> Callable[..., Function]:
    return lambda left, right, name="": apply(op, left, right, name=name)


def _associative(pair: Callable[..., Function]) -> Callable[..., Function]:
    def many(left: Any, right: Any, *more: Any, name: str = "") -> Function:
        if more and isinstance(more[-1], str):
            name, more = more[-1], more[:-1]
        *first, last = left, right, *more
        return pair(reduce(pair, first), last, name=name)

    return many


def _composed(op_name: str, build: Callable[..., Any]) -> Callable[..., Function]:
    count = build.__code__.co_argcount

    def make(*operands: Any, name: str = "") -> Function:
        return block(
            op_name, build, *operands[:count], name=operands[count] if operands[count:] else name
        )

    return make


negate, sigmoid, tanh, relu = map(_unary, ("Negate", "StableSigmoid", "Tanh", "ReLU"))
exp, log, sqrt, floor, abs = map(_unary, ("Exp", "Log", "Sqrt", "Floor", "Abs"))
sin, cos, sinh, cosh = map(_unary, ("Sin", "Cos", "Sinh", "Cosh"))
tan, asin, acos, atan, asinh, atanh = map(_unary, ("Tan", "Asin", "Acos", "Atan", "Asinh", "Atanh"))
reciprocal, hardmax = _unary("Reciprocal"), _unary("Hardmax")
alias, stop_gradient = _unary("NoOp"), _unary("StopGradient")
minus, pow = _binary("Minus"), _binary("Pow")
equal, not_equal, less, less_equal = map(_binary, ("Equal", "NotEqual", "Less", "LessEqual"))
greater, greater_equal = _binary("Greater"), _binary("GreaterEqual")
plus, element_times, log_add_exp = (
    _associative(_binary(x)) for x in ("Plus", "ElementTimes", "LogPlus")
)


def clip(x: Any, min_value: Any, max_value: Any, name: str = "") -> Function:
    return apply("Clip", x, min_value, max_value, name=name)


def element_select(flag: Any, value_if_true: Any, value_if_false: Any, name: str = "") -> Function:
    return apply("Select", flag, value_if_true, value_if_false, name=name)


element_divide = _composed("ElementDivide", lambda a, b: a * reciprocal(b))
element_max = _associative(
    _composed("ElementMax", lambda a, b: element_select(greater(a, b), a, b))
)
element_min = _associative(_composed("ElementMin", lambda a, b: element_select(less(a, b), a, b)))
element_not = _composed("Not", lambda x: equal(x, 0))
element_and = _composed("And", lambda a, b: greater(a, 0) * greater(b, 0))
element_or = _composed("Or", lambda a, b: greater(greater(a, 0) + greater(b, 0), 0))
element_xor = _composed("Xor", lambda a, b: not_equal(greater(a, 0), greater(b, 0)))
square = _composed("Square", lambda x: x * x)
ceil = _composed("Ceil", lambda x: -floor(-x))
round = _composed("Round", lambda x: floor(x + 0.5))
softsign = _composed("Softsign", lambda x: x / (abs(x) + 1))
param_relu = _composed("PReLU", lambda alpha, x: element_select(less(x, 0), alpha * x, x))


def zeros_like(x: Any, name: str = "") -> Function:
    return apply("ConstantOp", x, name=name, fill=0.0)


def ones_like(x: Any, name: str = "") -> Function:
    return apply("ConstantOp", x, name=name, fill=1.0)


def softplus(x: Any, steepness: float = 1, name: str = "") -> Function:
    return block(
        "Softplus", lambda x: log_add_exp(steepness * x, 0) * (1 / steepness), x, name=name
    )


def leaky_relu(x: Any, alpha: float = 0.01, name: str = "") -> Function:
    return block("LeakyReLU", lambda x: element_select(less(x, 0), alpha * x, x), x, name=name)


def _exponential_unit(x: Any, alpha: float) -> Function:
    unit = apply("ELU", x)
    return unit if alpha == 1 else element_select(less(x, 0), alpha * unit, x)


def elu(x: Any, alpha: float = 1.0, name: str = "") -> Function:
    return block("ELU", lambda x: _exponential_unit(x, alpha), x, name=name)


def selu(
    x: Any, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str = ""
) -> Function:
    return block("SELU", lambda x: scale * _exponential_unit(x, alpha), x, name=name)


def hard_sigmoid(x: Any, alpha: float, beta: float, name: str = "") -> Function:
    return block("HardSigmoid", lambda x: clip(alpha * x + beta, 0, 1), x, name=name)


def sum(*operands: Any, name: str = "") -> Function:
    return plus(*operands, name=name) if len(operands) > 1 else alias(*operands, name=name)


def mean(*operands: Any, name: str = "") -> Function:
    return element_times(sum(*operands), 1 / len(operands), name=name)


def cast(node_input: Any, dtype: Any, name: str = "") -> Function:
    return apply("Cast", node_input, name=name, dtype=as_dtype(dtype))
