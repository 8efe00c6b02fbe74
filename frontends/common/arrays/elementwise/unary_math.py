"""Functions of one operand, element by element. Most take integers as float32."""

import functools
import math
from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops.complex_numbers import complex_of, imag, real
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.elementwise import complex_forms, logarithms, trigonometry

_Rule = Callable[[Value], Value]


def _of_floats(rule: _Rule, of_complex: _Rule | None = None) -> Callable[[Operand], Value]:
    def meaning(x: Operand) -> Value:
        (x,) = numeric.floats(x)
        return of_complex(x) if of_complex and x.dtype.is_complex else rule(x)

    return meaning


def _composed(rule: _Rule, of_complex: _Rule | None = None) -> Callable[[Operand], Value]:
    """A function of floats that takes several ops, and must round to float16 only once."""
    return _of_floats(numeric.in_float32(rule), of_complex)


def _rounding(rule: _Rule) -> Callable[..., Value]:
    def meaning(x: Operand, as_float: bool = False) -> Value:
        (x,) = numeric.floats(x) if as_float else numeric.promote(x)
        return rule(x) if x.dtype.is_inexact else x

    return meaning


def _cube_root(x: Value) -> Value:
    """A step of Newton's method mends the exponent's rounding, so that cubes come out whole."""
    is_plain = numeric.is_finite(x) & ~ops.equal(x, 0)
    size = ops.select(is_plain, ops.Abs()(x), 1)
    root = ops.Pow()(size, 1 / 3)
    return ops.select(is_plain, ops.sign(x) * (root - (root - size / (root * root)) / 3), x)


def _sinc(x: Value) -> Value:
    """sin(pi x) / (pi x). Near zero a series, since the terms of the quotient's slope cancel."""
    t = x * math.pi
    near = ops.Abs()(t) < 0.5
    small, large = ops.select(near, t, 0), ops.select(near, 1, t)
    series = functools.reduce(
        lambda rest, n: 1 - small * small * rest / (n * (n + 1)), range(14, 0, -2), small * 0 + 1
    )
    return ops.select(near, series, ops.Sin()(large) / large)


exp, expm1 = _of_floats(ops.exp), _of_floats(ops.Expm1())
exp2 = _of_floats(lambda x: ops.Pow()(2, x))
log, log1p = _of_floats(ops.log), _of_floats(ops.Log1p())
log2 = _composed(lambda x: logarithms.log_to_base(x, 2), lambda z: ops.log(z) / math.log(2))
log10 = _composed(lambda x: logarithms.log_to_base(x, 10), lambda z: ops.log(z) / math.log(10))
sqrt, rsqrt, cube_root = _of_floats(ops.sqrt), _composed(ops.rsqrt), _composed(_cube_root)
sin, cos, tan = _of_floats(ops.Sin()), _of_floats(ops.Cos()), _composed(trigonometry.tan)
arcsin = _composed(trigonometry.arcsin, complex_forms.arcsin)
arccos = _composed(trigonometry.arccos, complex_forms.arccos)
arctan = _composed(trigonometry.arctan, complex_forms.arctan)
sinc = _composed(_sinc)
sinh = _composed(trigonometry.sinh, complex_forms.sinh)
cosh = _composed(trigonometry.cosh, complex_forms.cosh)
arcsinh = _composed(trigonometry.arcsinh, complex_forms.arcsinh)
arccosh = _composed(trigonometry.arccosh, complex_forms.arccosh)
tanh, arctanh = _of_floats(ops.Tanh()), _composed(trigonometry.arctanh)
sigmoid = _of_floats(ops.Sigmoid(), complex_forms.sigmoid)
erf, erfc = _of_floats(ops.Erf()), _of_floats(ops.Erfc())
radians = _composed(lambda x: x * (math.pi / 180))
degrees = _composed(lambda x: x * (180 / math.pi))
floor, ceil = _rounding(ops.Floor()), _rounding(lambda x: -ops.Floor()(-x))
truncate, round_to_even = _rounding(division.truncate), _rounding(ops.Round())


def absolute(x: Operand) -> Value:
    (x,) = numeric.promote(x)
    return x if x.dtype is DType.BOOL else ops.Abs()(x)


def negative(x: Operand) -> Value:
    return -numeric.numbers(x)[0]


def positive(x: Value) -> Value:
    return x


def sign(x: Operand, as_float: bool = False) -> Value:
    """0 for NaN."""
    (x,) = numeric.floats(x) if as_float else numeric.numbers(x)
    return complex_forms.sign(x) if x.dtype.is_complex else ops.sign(x)


def square(x: Operand) -> Value:
    (x,) = numeric.numbers(x)
    return x * x


def reciprocal(x: Operand, keep_integers: bool = False) -> Value:
    if keep_integers and numeric.promoted_type(x).is_integer:
        return numeric.unwrapped(division.truncated_quotient, 1, x)
    return 1 / numeric.floats(x)[0]


def fraction(x: Operand) -> Value:
    """What truncating removes, with the sign of x."""
    (x,) = numeric.numbers(x)
    return x - division.truncate(x)


@numeric.in_float32
def round_to_decimals(x: Operand, decimals: int = 0) -> Value:
    """Ties go to the even digit. A negative count rounds to tens, hundreds and so on."""
    (x,) = numeric.promote(x)
    if decimals == 0 or (decimals > 0 and not x.dtype.is_inexact):
        return round_to_even(x)
    wide = x if x.dtype.is_inexact else ops.cast(x, DType.F64)
    scale = min(10 ** abs(decimals), float(wide.dtype.real.finfo.max))
    if decimals < 0:
        return ops.cast(ops.Round()(wide / scale) * scale, x.dtype)
    # A number that the scaling would overflow has no digits there.
    scaled = ops.Round()(x * scale)
    return ops.select(numeric.is_finite(scaled), scaled / scale, ops.stop_gradient(x))


@numeric.in_float32
def logit(x: Operand, epsilon: float | None = None) -> Value:
    """With an `epsilon` that is not negative, x is first kept that far from 0 and 1."""
    (x,) = numeric.floats(x)
    if epsilon is not None and epsilon >= 0:
        low, high = (numeric.as_value(limit, x.dtype) for limit in (epsilon, 1 - epsilon))
        x = ops.select(x < low, low, ops.select(x > high, high, x))
    return logarithms.logit(x)


def nan_to_num(
    x: Value, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    """By default the infinities become the largest finite numbers."""
    if x.dtype.is_complex:
        return complex_of(*(nan_to_num(part(x), nan, posinf, neginf) for part in (real, imag)))
    if not x.dtype.is_float:
        return x
    limit = float(x.dtype.finfo.max)
    y = x
    for found, given, usual in ((math.inf, posinf, limit), (-math.inf, neginf, -limit)):
        instead = numeric.as_value(usual if given is None else given, x.dtype)
        y = ops.select(ops.equal(x, found), instead, y)
    return ops.select(ops.equal(x, x), y, numeric.as_value(nan, x.dtype))
