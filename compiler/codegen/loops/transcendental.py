"""float32 functions as straight-line arithmetic, which vectorizes. Each is within a few ulps."""

import math
from collections.abc import Sequence

from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.ir import DType
from gradloom.compiler.ops import Erfc

_LN2_HIGH = 355 / 512
"""So few bits that its product with any exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
"""Adding this rounds to an integer, and leaves that integer in the low bits."""
_ROUNDER_BITS = 0x4B400000
_SQRT_HALF_BITS = 0x3F3504F3


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest power first."""
    total = x.builder.constant(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = x.builder.apply("fma", total, x, coefficient)
    return total


def _bits(x: Expr) -> Expr:
    return x.builder.convert(x, DType.I32, "bitcast")


def _float(bits: Expr) -> Expr:
    return bits.builder.convert(bits, DType.F32, "bitcast")


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return _float(_bits(magnitude) | (_bits(x) & -(2**31)))


def _at_most(x: Expr, limit: float) -> Expr:
    """NaN passes through."""
    return x.builder.select(x > limit, limit, x)


def _at_least(x: Expr, limit: float) -> Expr:
    return x.builder.select(x < limit, limit, x)


def _small_expm1(x: Expr) -> Expr:
    """Taylor's series, for |x| up to ln(2) / 2."""
    return x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 8)])


def _split_exp(x: Expr) -> tuple[Expr, Expr]:
    """The float f and the integer n for which exp(x) is (1 + f) * 2**n."""
    k = x.builder
    shifted = k.apply("fma", x, 1 / math.log(2), _ROUNDER)
    count = shifted - _ROUNDER
    rest = k.apply("fma", count, -_LN2_LOW, k.apply("fma", count, -_LN2_HIGH, x))
    return _small_expm1(rest), _bits(shifted) - _ROUNDER_BITS


def _two_to(power: Expr) -> Expr:
    return _float(power + 127 << 23)


def _exp_plus(x: Expr, addend: float) -> Expr:
    """For |x| up to 88. It takes half the instructions that all of exp's range does."""
    fraction, power = _split_exp(x)
    return x.builder.apply("fma", fraction, _two_to(power), _two_to(power) + addend)


def exp(x: Expr) -> Expr:
    fraction, power = _split_exp(_at_most(_at_least(x, -104), 89))
    # Two factors, because the power alone can overflow where the result does not.
    half = power >> 1
    return (fraction + 1) * _two_to(half) * _two_to(power - half)


def expm1(x: Expr) -> Expr:
    return x.builder.select(abs(x) < math.log(2) / 2, _small_expm1(x), exp(x) - 1)


def log(x: Expr) -> Expr:
    """With x = m * 2**e and m near 1, log(m) is 2 * atanh((m - 1) / (m + 1))."""
    k = x.builder
    power = _bits(x) - _SQRT_HALF_BITS >> 23
    mantissa, count = _float(_bits(x) - (power << 23)), k.convert(power, DType.F32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / n for n in range(1, 11, 2)])
    result = k.apply("fma", count, _LN2_HIGH, k.apply("fma", count, _LN2_LOW, series))
    outside = k.select(x < 0, math.nan, k.select(x <= 0, -math.inf, x))
    return k.select((x > 0) & (x < math.inf), result, outside)


def log1p(x: Expr) -> Expr:
    """The second factor undoes the rounding of 1 + x."""
    k, rounded = x.builder, x + 1
    unchanged = k.apply("eq", rounded, 1) | k.apply("eq", x, math.inf)
    return k.select(unchanged, x, log(rounded) * (x / (rounded - 1)))


def tanh(x: Expr) -> Expr:
    grown = _exp_plus(_at_most(abs(x), 10) * 2, -1)
    return _with_sign_of(x, grown / (grown + 2))


def sigmoid(x: Expr) -> Expr:
    """Below -88 it is a denormal, which is 0 here."""
    return 1 / _exp_plus(-_at_most(_at_least(x, -88), 88), 1)


def erf(x: Expr) -> Expr:
    """Taylor's series below 1, and Abramowitz and Stegun's formula 7.1.26 from there on."""
    scale = 2 / math.sqrt(math.pi)
    taylor = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11)]
    t = 1 / (abs(x) * 0.3275911 + 1)
    tail = _polynomial(t, [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    large = _with_sign_of(x, 1 - tail * exp(-(x * x)))
    return x.builder.select(abs(x) < 1, x * _polynomial(x * x, taylor), large)


def erfc(x: Expr) -> Expr:
    size = _at_most(abs(x), 11)
    # The square of twelve bits is exact. Rounding the whole square would cost the tail two digits.
    high = _float(_bits(size) & -(2**12))
    bell = exp(-(high * high)) * (_small_expm1((high - size) * (high + size)) + 1)
    t = 2 / (size + 2)
    tail = bell * (t * _polynomial(t - 0.5, Erfc.series()))
    return x.builder.select(x < 0, 2 - tail, tail)
