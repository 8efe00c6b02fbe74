"""Random numbers of the usual distributions, made from a stream's uniform ones inside the graph.

A result's shape is `shape` broadcast with those of the distribution's parameters.
"""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.basics.requirements import require_all
from gradloom.frontends.common.arrays.elementwise import trigonometry
from gradloom.frontends.common.script.location import bad_type, bad_value

_BITS_OF_A_DRAW = 24
_WIDEST_FROM_ONE_DRAW = 1 << 20
"""Over more integers than this, one draw would favour some of them noticeably."""


def _full_shape(shape: Shape, *parameters: Operand) -> Shape:
    if any(extent < 0 for extent in shape):
        raise bad_value(f"the shape {list(shape)} has a negative extent")
    return numeric.broadcast_shape(shape, *(x.shape for x in parameters if isinstance(x, Value)))


def _float_type(dtype: DType) -> DType:
    if not dtype.is_float:
        raise bad_type(f"this distribution gives floats, not {dtype}")
    return dtype


def _shifted(x: Value, location: Operand, scale: Operand, dtype: DType) -> Value:
    """x * scale + location."""
    x = x if _float_type(dtype) is not DType.F64 else ops.cast(x, dtype)
    x = x if type(scale) is int and scale == 1 else numeric.multiply(x, scale)
    x = x if type(location) is int and location == 0 else numeric.add(x, location)
    return ops.cast(x, dtype)


def open_uniform(stream: RandomStream, shape: Shape) -> Value:
    """float64 with 48 random bits, and neither 0 nor 1, so that every quantile is finite."""
    coarse, fine = (ops.cast(stream.uniform(shape), DType.F64) for _ in range(2))
    return coarse + (fine + 2.0 ** -(_BITS_OF_A_DRAW + 1)) * 2.0**-_BITS_OF_A_DRAW


def _bits(draws: list[Value]) -> Value:
    """As uint64, from three draws."""
    high, middle, low = (ops.cast(x * 2.0**_BITS_OF_A_DRAW, DType.U64) for x in draws)
    return (high * (1 << _BITS_OF_A_DRAW) + middle) * (1 << _BITS_OF_A_DRAW) + low


def _wrapped_integer(x: Operand) -> Value:
    """As uint64, in which the distance between any two integers of one type is exact."""
    if type(x) is int:
        return ops.constant(x % 2**64, DType.U64)
    return ops.cast(numeric.as_value(x, DType.I64), DType.U64)


def _uniform_integers(
    stream: RandomStream, shape: Shape, low: Operand, high: Operand, dtype: DType
) -> Value:
    if isinstance(low, Value) or isinstance(high, Value):
        require_all(numeric.less(low, high), "the lower limit must be below the upper one")
    elif low >= high:
        raise bad_value(f"the lower limit, {low}, must be below the upper one, {high}")
    elif high - low <= _WIDEST_FROM_ONE_DRAW:
        offsets = ops.cast(numeric.multiply(stream.uniform(shape), high - low), DType.I64)
        return ops.cast(numeric.add(offsets, low), dtype)
    start, draws = _wrapped_integer(low), stream.uniforms(shape, 3)
    span, bits = _wrapped_integer(high) - start, _bits(draws)
    is_narrow = (span > 0) & (span <= _WIDEST_FROM_ONE_DRAW)
    narrow = ops.cast(draws[0] * ops.cast(ops.select(is_narrow, span, 0), DType.F32), DType.U64)
    wide = ops.select(ops.equal(span, 0), bits, division.floor_remainder(bits, span))
    offsets = ops.select(is_narrow, narrow, wide)
    return ops.cast(ops.cast(start + offsets, DType.I64), dtype)


def integers(
    stream: RandomStream, shape: Extents, low: Operand, high: Operand, dtype: DType = DType.I64
) -> Value:
    """From `low` up to but not including `high`."""
    return _uniform_integers(stream, _full_shape(shape, low, high), low, high, dtype)


def integers_of_type(
    stream: RandomStream,
    shape: Extents,
    dtype: DType = DType.I64,
    low: Operand | None = None,
    high: Operand | None = None,
) -> Value:
    """A limit that is not given is where the type's consecutive integers end."""
    if dtype.is_float:
        least, most = -(2 << dtype.finfo.nmant), 2 << dtype.finfo.nmant
    else:
        most = 1 if dtype is DType.BOOL else (1 << 8 * dtype.itemsize - dtype.is_signed) - 1
        least = -most - 1 if dtype.is_signed else 0
    low, high = least if low is None else low, most + 1 if high is None else high
    return integers(stream, shape, low, high, dtype)


def uniform(
    stream: RandomStream,
    shape: Extents,
    low: Operand = 0,
    high: Operand = 1,
    dtype: DType = DType.F32,
) -> Value:
    """From `low` up to but not including `high`. An integer type gives integers."""
    if not dtype.is_float:
        return integers(stream, shape, low, high, dtype)
    is_typed = isinstance(low, Value) or isinstance(high, Value)
    span = numeric.subtract(high, low) if is_typed else high - low
    drawn = _shifted(stream.uniform(_full_shape(shape, low, high)), low, span, dtype)
    if not dtype.is_narrow_float:
        return drawn
    first, beyond = (numeric.as_value(x, dtype) for x in (low, high))
    return ops.select(ops.equal(drawn, beyond), first, drawn)  # Rounding has taken it there.


def normal(
    stream: RandomStream,
    shape: Extents,
    mean: Operand = 0,
    std: Operand = 1,
    dtype: DType | None = DType.F32,
) -> Value:
    """Without a type, it has that of the parameters."""
    drawn = stream.normal(_full_shape(shape, mean, std))
    return _shifted(drawn, mean, std, dtype or numeric.promoted_type(mean, std, 0.0))


def log_normal(
    stream: RandomStream, shape: Extents, mean: float, std: float, dtype: DType = DType.F32
) -> Value:
    """`mean` and `std` are those of the logarithm."""
    require_all(std > 0, "'std' must be positive")
    return ops.cast(ops.exp(normal(stream, shape, mean, std)), _float_type(dtype))


def truncated_normal(
    stream: RandomStream,
    shape: Extents,
    mean: Operand = 0,
    std: Operand = 1,
    low: Operand = -2,
    high: Operand = 2,
    dtype: DType = DType.F32,
) -> Value:
    """The part of a normal distribution that lies between the limits."""
    shape = _full_shape(shape, mean, std, low, high)
    mean, std, low, high = (numeric.as_value(x, DType.F64) for x in (mean, std, low, high))
    require_all((std > 0) & (low < high), "'std' must be positive, and the limits in order")
    # Probabilities near 1 have few digits, so an interval above the mean is mirrored.
    scale = ops.select(low > mean, -std, std)
    start, end = (ops.Erfc()((mean - x) / (scale * math.sqrt(2))) * 0.5 for x in (low, high))
    drawn = mean + scale * ops.library("ndtri", start + open_uniform(stream, shape) * (end - start))
    return ops.cast(ops.Clamp()(drawn, low, high), _float_type(dtype))


def exponential(
    stream: RandomStream, shape: Extents, rate: float = 1, dtype: DType = DType.F32
) -> Value:
    require_all(rate > 0, "the rate must be positive")
    return _shifted(-ops.log(open_uniform(stream, _full_shape(shape))), 0, 1 / rate, dtype)


def laplace(stream: RandomStream, shape: Extents, mean: Operand = 0, scale: Operand = 1) -> Value:
    centred = 2 * open_uniform(stream, _full_shape(shape, mean, scale)) - 1
    drawn = -ops.sign(centred) * ops.Log1p()(-ops.Abs()(centred))
    return _shifted(drawn, mean, scale, DType.F32)


def cauchy(
    stream: RandomStream,
    shape: Extents,
    median: float = 0,
    sigma: float = 1,
    dtype: DType = DType.F32,
) -> Value:
    angle = (open_uniform(stream, _full_shape(shape)) - 0.5) * math.pi
    return _shifted(trigonometry.tan(angle), median, sigma, dtype)


def bernoulli(stream: RandomStream, shape: Extents, p: Operand, dtype: DType) -> Value:
    """1 with probability p, and else 0."""
    require_all(isinstance(p, Value) or 0 <= p <= 1, "'p' must be from 0 to 1")
    return ops.cast(numeric.less(stream.uniform(_full_shape(shape, p)), p), dtype)


def _fixed(parameter: Operand) -> Value:
    """As float64. No gradient goes through a quantile to it."""
    return ops.stop_gradient(numeric.as_value(parameter, DType.F64))


def gamma(
    stream: RandomStream,
    shape: Extents,
    alpha: Operand,
    beta: Operand = 1,
    for_each: bool = False,
) -> Value:
    """Its mean is alpha * beta. With `for_each`, every alpha gets draws of the whole shape."""
    dtype, alpha = numeric.promoted_type(alpha, beta, 0.0), _fixed(alpha)
    require_all(alpha > 0, "'alpha' must be positive")
    shape = _full_shape((*shape, *alpha.shape) if for_each else shape, alpha, beta)
    return _shifted(ops.library("gammaincinv", alpha, open_uniform(stream, shape)), 0, beta, dtype)


def poisson(
    stream: RandomStream,
    shape: Extents,
    rate: Operand,
    dtype: DType = DType.I32,
    for_each: bool = False,
) -> Value:
    """With `for_each`, every rate gets draws of the whole shape."""
    rate = _fixed(rate)
    require_all(rate >= 0, "the rate must not be negative")
    shape = _full_shape((*shape, *rate.shape) if for_each else shape, rate)
    return ops.cast(ops.library("poisson_quantile", open_uniform(stream, shape), rate), dtype)
