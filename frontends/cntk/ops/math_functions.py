"""Elementwise operators and activations. Those that CNTK makes of others are blocks here too."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any

import numpy as np

from gradloom.frontends.cntk.ops.functions import Function, apply, as_variables, block
from gradloom.frontends.cntk.variables import Constant, Operators, as_dtype
from gradloom.frontends.common.script.location import bad_value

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
    "straight_through_impl",
    "sum",
    "tan",
    "tanh",
    "zeros_like",
]


def typed_alike(left: Any, right: Any) -> tuple[Any, Any]:
    """With no variable beside it to give the type, a float64 array keeps its own."""
    pair = left, right
    is_wide = any(isinstance(x, np.ndarray) and x.dtype == np.float64 for x in pair)
    if not is_wide or any(isinstance(x, Operators) for x in pair):
        return pair
    return Constant(left, dtype=np.float64), Constant(right, dtype=np.float64)


def _unary(op: str) -> Callable[..., Function]:
    return lambda x, name="": apply(op, x, name=name)


def _binary(op: str) -> Callable[..., Function]:
    return lambda left, right, name="": apply(op, *typed_alike(left, right), name=name)


def _associative(pair: Callable[..., Function]) -> Callable[..., Function]:
    def many(left: Any, right: Any, *more: Any, name: str = "") -> Function:
        if more and isinstance(more[-1], str):
            name, more = more[-1], more[:-1]
        *first, last = left, right, *more
        return pair(reduce(pair, first), last, name=name)

    return many


def _formerly(**names: str) -> Callable[[Callable[..., Function]], Callable[..., Function]]:
    """Earlier releases had these keywords for CNTK's."""

    def decorate(function: Callable[..., Function]) -> Callable[..., Function]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Function:
            return function(*args, **{names.get(key, key): x for key, x in kwargs.items()})

        return call

    return decorate


def _unary_block(op_name: str, build: Callable[[Any], Any]) -> Callable[..., Function]:
    return lambda x, name="": block(op_name, build, x, name=name)


def _binary_block(op_name: str, build: Callable[[Any, Any], Any]) -> Callable[..., Function]:
    return lambda left, right, name="": block(op_name, build, *typed_alike(left, right), name=name)


def _logical(op_name: str, join: Callable[[Any, Any], Any]) -> Callable[..., Function]:
    """What is positive is true."""
    return lambda x, y, name="": block(
        op_name, lambda a, b: join(greater(a, 0), greater(b, 0)), x, y, name=name
    )


negate, sigmoid, tanh, relu = map(_unary, ("Negate", "StableSigmoid", "Tanh", "ReLU"))
exp, log, sqrt, abs = map(_unary, ("Exp", "Log", "Sqrt", "Abs"))
sin, cos, sinh, cosh = map(_unary, ("Sin", "Cos", "Sinh", "Cosh"))
tan, asin, acos, atan, asinh, atanh = map(_unary, ("Tan", "Asin", "Acos", "Atan", "Asinh", "Atanh"))
reciprocal, hardmax = _unary("Reciprocal"), _unary("Hardmax")
alias, straight_through_impl = _unary("NoOp"), _unary("StraightThrough")
minus = _binary("Minus")
equal, not_equal, less, less_equal = map(_binary, ("Equal", "NotEqual", "Less", "LessEqual"))
greater, greater_equal = _binary("Greater"), _binary("GreaterEqual")
plus, element_times, log_add_exp = (
    _associative(_binary(x)) for x in ("Plus", "ElementTimes", "LogPlus")
)


def clip(x: Any, min_value: Any, max_value: Any, name: str = "") -> Function:
    return apply("Clip", x, min_value, max_value, name=name)


def element_select(flag: Any, value_if_true: Any, value_if_false: Any, name: str = "") -> Function:
    return apply("Select", flag, value_if_true, value_if_false, name=name)


element_divide = _binary_block("ElementDivide", lambda a, b: a * reciprocal(b))
element_max = _associative(
    _binary_block("ElementMax", lambda a, b: element_select(greater(a, b), a, b))
)
element_min = _associative(
    _binary_block("ElementMin", lambda a, b: element_select(less(a, b), a, b))
)
element_not = _unary_block("Not", lambda x: 1 - greater(x, 0))
element_and = _logical("And", element_times)
element_or = _logical("Or", lambda a, b: greater(a + b, 0))
element_xor = _logical("Xor", not_equal)
square = _unary_block("Square", lambda x: x * x)


@_formerly(left="base", right="exponent")
def pow(base: Any, exponent: Any, name: str = "") -> Function:
    return apply("Pow", *typed_alike(base, exponent), name=name)


@_formerly(x="input")
def stop_gradient(input: Any, name: str = "") -> Function:
    return apply("StopGradient", input, name=name)


@_formerly(x="arg")
def floor(arg: Any, name: str = "") -> Function:
    return apply("Floor", arg, name=name)


def ceil(arg: Any, name: str = "") -> Function:
    return block("Ceil", lambda x: -floor(-x), arg, name=name)


def round(arg: Any, name: str = "") -> Function:
    return block("Round", lambda x: floor(x + 0.5), arg, name=name)


def softsign(x: Any, steepness: float | str = 1, name: str = "") -> Function:
    """As in CNTK, the steepness has no effect."""
    name = steepness if isinstance(steepness, str) else name
    return block("Softsign", lambda x: x / (abs(x) + 1), x, name=name)


def param_relu(alpha: Any, x: Any, name: str = "") -> Function:
    return block("PReLU", lambda a, x: element_select(less(x, 0), a * x, x), alpha, x, name=name)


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
    def ramp(x: Any) -> Function:
        line = alpha * x + beta  # Unlike `clip`, it has no slope at its corners.
        return relu(element_select(less(line, 1), line, 1))

    return block("HardSigmoid", ramp, x, name=name)


def _terms(operands: Sequence[Any]) -> list[Any]:
    """They may come as one list, and a function stands for all its outputs."""
    listed = (
        operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    )
    if not listed:
        raise bad_value("at least one operand is needed")
    return [y for x in listed for y in (as_variables(x) if isinstance(x, Function) else [x])]


def sum(*operands: Any, name: str = "") -> Function:
    terms = _terms(operands)
    return plus(*terms, name=name) if len(terms) > 1 else alias(*terms, name=name)


def mean(*operands: Any, name: str = "") -> Function:
    terms = _terms(operands)
    return element_times(sum(terms), 1 / len(terms), name=name)


def cast(node_input: Any, dtype: Any, name: str = "") -> Function:
    return apply("Cast", node_input, name=name, dtype=as_dtype(dtype))
