"""What each elementwise op is in the loop IR."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.codegen.loops import transcendental
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, Kind, Op, OpTable
from gradloom.compiler.ir.graph import OPS

_INSTRUCTIONS = {
    **{name: name for name in ("add", "sub", "mul", "div", "and", "or", "xor", "select")},
    **{name: name for name in ("neg", "abs", "floor", "round", "sqrt")},
    "equal": "eq",
    "less": "lt",
    "less_equal": "le",
}
_POLYNOMIALS: dict[str, Callable[[Expr], Expr]] = {
    name: getattr(transcendental, name)
    for name in ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "erfc")
}
_LIBRARY = (*_POLYNOMIALS, "pow", "rem", "sin", "cos")


def _unsupported(op: Op, *operands: Expr) -> Expr:
    raise UnsupportedError(f"no kernel can be generated for {op.name}")


elementwise_rules = OpTable(_unsupported)
elementwise_rules.exempt(*(kind for kind in Kind if kind is not Kind.ELEMENTWISE))


@elementwise_rules.on(ops.Cast)
def _cast(op: ops.Cast, x: Expr) -> Expr:
    return cast(x, op.to)


@elementwise_rules.on(ops.Relu)
def _relu(op: ops.Relu, x: Expr) -> Expr:
    positive = x.builder.select(x < 0, 0, x)
    if op.limit == math.inf:
        return positive
    return x.builder.select(positive > op.limit, op.limit, positive)


def compute_named(name: str, *operands: Expr) -> Expr:
    if name in _INSTRUCTIONS:
        return operands[0].builder.apply(_INSTRUCTIONS[name], *operands)
    if name in _LIBRARY:
        return _function(name, operands)
    if name in _RULES:
        return _RULES[name](*operands)
    raise UnsupportedError(f"no kernel can be generated for {name}")


def cast(x: Expr, to: DType) -> Expr:
    k = x.builder
    if x.dtype is to:
        return x
    if to is DType.BOOL:
        return k.apply("ne", x, 0)
    if (x.dtype.is_narrow_float or to.is_narrow_float) and DType.F32 not in (x.dtype, to):
        # Processors convert halves only to and from singles.
        return cast(cast(x, DType.F32), to)
    if not (x.dtype.is_float and to.is_integer):
        return k.convert(x, to)
    if to.itemsize > 2:
        return k.convert(x, to, "saturate")
    # LLVM's saturating conversion goes a lane at a time, too slowly for quantized activations.
    limits = np.iinfo(to.numpy)
    if to.is_signed:
        inside = _clamp(k.select(is_nan(x), 0, x), limits.min, limits.max)
    else:
        positive = k.select(x > 0, x, 0)
        inside = k.select(positive < limits.max, positive, limits.max)
    return k.convert(k.convert(inside, DType.I32), to)


def _function(name: str, operands: Sequence[Expr]) -> Expr:
    x = operands[0]
    if x.dtype.is_narrow_float:
        return cast(_function(name, [cast(y, DType.F32) for y in operands]), x.dtype)
    if x.dtype is DType.F32 and name in _POLYNOMIALS and not x.builder.has_fast_library:
        return _POLYNOMIALS[name](x)
    if name == "sigmoid":
        return 1 / (_function("exp", [-x]) + 1)
    return x.builder.apply("library", *operands, detail="fmod" if name == "rem" else name)


def is_nan(x: Expr) -> Expr:
    return x.builder.apply("ne", x, x)


def _first_if(better: Expr, a: Expr, b: Expr) -> Expr:
    """A NaN on either side wins."""
    chosen = a.builder.select(better, a, b)
    return a.builder.select(is_nan(a), a, chosen) if a.dtype.is_float else chosen


def _floor_div(a: Expr, b: Expr) -> Expr:
    """Neither 0 nor -1 reaches the processor's divide, which can trap on both."""
    k = a.builder
    by_zero = k.apply("eq", b, 0)
    if not a.dtype.is_signed:
        return k.select(by_zero, 0, a / k.select(by_zero, 1, b))
    by_minus_one = k.apply("eq", b, -1)
    safe = k.select(by_zero | by_minus_one, 1, b)
    quotient = a / safe
    rounded_up = k.apply("ne", quotient * safe, a) & ((a ^ safe) < 0)
    return k.select(by_zero, 0, k.select(by_minus_one, -a, quotient - cast(rounded_up, a.dtype)))


def _clamp(x: Expr, low: Expr | float, high: Expr | float) -> Expr:
    raised = x.builder.select(x < low, low, x)
    return x.builder.select(raised > high, high, raised)


def _invert(x: Expr) -> Expr:
    return x ^ (1 if x.dtype is DType.BOOL else -1)


_RULES: dict[str, Callable[..., Expr]] = {
    "maximum": lambda a, b: _first_if(a > b, a, b),
    "minimum": lambda a, b: _first_if(a < b, a, b),
    "clamp": _clamp,
    "floor_div": _floor_div,
    "not": _invert,
    "shift_right": lambda x, distance: x >> (distance & 8 * x.dtype.itemsize - 1),
    "stop_gradient": lambda x: x,
}


@elementwise_rules.on(*(OPS[name] for name in (*_INSTRUCTIONS, *_LIBRARY, *_RULES)))
def _by_name(op: Op, *operands: Expr) -> Expr:
    return compute_named(op.name, *operands)
