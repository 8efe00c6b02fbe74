"""Normalization by the moments of a batch, a sample, a group of channels or their neighbours."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.spatial import convolutions, sliding
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat
from gradloom.frontends.common.script.location import bad_value


def _per_channel(x: Value, weight: Value | None, bias: Value | None) -> list[Value]:
    """x, its scale and its shift, in the type that they are computed in."""
    if x.rank < 2:
        raise bad_value(f"batch normalization needs a batch and channels, not {x.type}")
    vector = numeric.widened(weight or bias or x).type.with_shape(x.shape[1:2])
    parts = x, weight or ops.full(vector, 1), bias or ops.full(vector, 0)
    return [ops.cast(part, vector.dtype) for part in parts]


def _rounded_like(y: Value, x: Value) -> Value:
    return ops.cast(y, x.dtype) if x.dtype.is_float and x.dtype.itemsize == 2 else y


def _unbiased(variance: Value, count: int) -> Value:
    return variance * ops.quotient(count, dims.maximum(count - 1, 1), variance.dtype)


def by_batch(
    x: Value, weight: Value | None, bias: Value | None, epsilon: float, data_format: str = "NCHW"
) -> tuple[Value, Value, Value]:
    """The result, the batch's mean, and its unbiased variance."""
    x = sliding.channels_first(x, data_format)
    y, mean, variance = ops.BatchNorm(1, epsilon).emit(*_per_channel(x, weight, bias))
    count = x.type.size // max(x.shape[1], 1)
    y = sliding.in_format(_rounded_like(y, x), data_format)
    return y, mean, _unbiased(variance, count)


def by_statistics(
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    epsilon: float,
    data_format: str = "NCHW",
) -> Value:
    operands = _per_channel(sliding.channels_first(x, data_format), weight, bias)
    moments = (ops.cast(moment, operands[0].dtype) for moment in (mean, variance))
    y = ops.BatchNormInference(1, epsilon)(*operands, *moments)
    return sliding.in_format(_rounded_like(y, x), data_format)


def by_inverse_deviation(
    x: Value, weight: Value | None, bias: Value | None, mean: Value, invstd: Value
) -> Value:
    """Batch normalization by a given mean and reciprocal deviation."""
    wide, scale, shift = _per_channel(x, weight, bias)
    centred = convolutions.biased(wide, -ops.cast(mean, wide.dtype))
    y = centred * ops.along(scale * ops.cast(invstd, wide.dtype), 1, x.rank)
    return _rounded_like(convolutions.biased(y, shift), x)


def channel_moments(x: Value, epsilon: float) -> tuple[Value, Value]:
    """Each channel's mean and reciprocal deviation."""
    _, mean, variance = ops.BatchNorm(1, epsilon).emit(*_per_channel(x, None, None))
    return mean, ops.rsqrt(variance + epsilon)


@numeric.in_float32
def standardized(x: Value, first_axis: int, epsilon: Operand) -> tuple[Value, Value, Value]:
    """With the mean and variance over the axes from the given one on."""
    axes = tuple(range(numeric.axis_of(first_axis, x.rank), x.rank))
    x = numeric.floats(x)[0]
    mean = numeric.mean(x, axes, True)
    centred = x - mean
    variance = numeric.mean(centred * centred, axes, True)
    return centred * ops.rsqrt(variance + epsilon), mean, variance


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else numeric.multiply(x, weight)
    return x if bias is None else numeric.add(x, bias)


def _require_ending(x: Value, shape: tuple[int, ...]) -> None:
    if not shape or x.shape[-len(shape) :] != shape:
        raise bad_value(f"{x.type} does not end in shape {list(shape)}")


@numeric.in_float32
def layer_norm(
    x: Value,
    normalized_shape: Integers,
    weight: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
) -> Value:
    """Standardizes each sample over the last axes, which have the given shape."""
    _require_ending(x, normalized_shape)
    return _affine(standardized(x, -len(normalized_shape), epsilon)[0], weight, bias)


def layer_norm_from_axis(
    x: Value,
    weight: Value,
    bias: Value,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Value, Value, Value]:
    """With the mean and the variance."""
    if weight.shape != x.shape[begin_params_axis:]:
        raise bad_value(f"{weight.type} does not match {x.type} from axis {begin_params_axis} on")
    y, mean, variance = standardized(x, begin_norm_axis, epsilon)
    return _affine(y, weight, bias), mean, variance


@numeric.in_float32
def layer_norm_of_sum(
    x: Value, other: Value, weight: Value, bias: Value, epsilon: float = 1e-5
) -> tuple[Value, Value, Value, Value]:
    """With the mean, the reciprocal deviation and the sum."""
    total = numeric.add(x, other)
    axis = -weight.rank
    y, mean, variance = layer_norm_from_axis(total, weight, bias, axis, axis, epsilon)
    return y, mean, ops.rsqrt(variance + epsilon), total


def rms_norm(x: Value, weight: Value, epsilon: float = 1e-6) -> tuple[Value, Value]:
    """Over the axes that the weight has. With the reciprocal of the root mean square."""
    _require_ending(x, weight.shape)
    wide = numeric.widened(x)
    scale = ops.rsqrt(numeric.mean(wide * wide, tuple(range(-weight.rank, 0)), True) + epsilon)
    return _rounded_like(wide * scale * ops.cast(weight, wide.dtype), x), scale


def rms_norm_of_sum(
    x: Value, other: Value, weight: Value, epsilon: float = 1e-6
) -> tuple[Value, Value, Value]:
    """With the reciprocal of the root mean square, and the sum."""
    total = numeric.add(x, other)
    return *rms_norm(total, weight, epsilon), total


@numeric.in_float32
def group_norm(
    x: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
) -> Value:
    """Standardizes each group of a sample's channels."""
    if x.rank < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise bad_value(f"the channels of {x.type} do not form {num_groups} groups")
    members = x.shape[1] // num_groups * math.prod(x.shape[2:])
    groups = ops.reshape(x, (x.shape[0], num_groups, members))
    y = ops.reshape(standardized(groups, 2, epsilon)[0], x.shape)
    if weight is not None:
        y, weight = numeric.floats(y, weight)
        y = y * ops.along(weight, 1, y.rank)
    return convolutions.biased(y, bias)


def by_instance(x: Value, weight: Value, bias: Value, epsilon: float) -> tuple[Value, Value, Value]:
    """With the mean and the reciprocal deviation of each sample's channels, as vectors."""
    _, mean, variance = standardized(x, 2, epsilon)
    mean, variance = (numeric.flat(moment) for moment in (mean, variance))
    return group_norm(x, x.shape[1], weight, bias, epsilon), mean, ops.rsqrt(variance + epsilon)


def instance_moments(x: Value) -> tuple[Value, Value]:
    """The mean and the unbiased variance of each sample's channels, averaged over the batch."""
    _, mean, variance = standardized(numeric.widened(x), 2, 0)
    variance, others = _unbiased(variance, math.prod(x.shape[2:])), (0, *range(2, x.rank))
    return numeric.mean(mean, others, False), numeric.mean(variance, others, False)


@numeric.in_float32
def l2_normalize(x: Value, axis: Integers | None = (0,), epsilon: float = 1e-4) -> Value:
    """Epsilon is the least sum of squares."""
    return x / ops.sqrt(ops.maximum(numeric.reduce(ops.ReduceSum, x * x, axis, True), epsilon))


@numeric.in_float32
def local_response_norm(
    x: Value, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Value:
    """Divides by a power of the sum of squares of the neighbouring channels."""
    sliding.require_batch("local response normalization", 2, x)
    (radius,) = sliding.per_axis("depth_radius", depth_radius, 1, 0)
    squares = ops.pad(x * x, [(0, 0), (radius, radius), (0, 0), (0, 0)])
    first, *rest = (ops.narrow(squares, 1, n, x.shape[1]) for n in range(2 * radius + 1))
    return x * ops.Pow()(sum(rest, first) * alpha + bias, -beta)


def channel_totals(x: Value, data_format: DataFormat = "NCHW") -> tuple[Value, Value]:
    """Each channel's sum, and its sum of squares."""
    x, axes = numeric.widened(sliding.channels_first(x, data_format)), (0, *range(2, x.rank))
    return ops.reduce_sum(x, axes), ops.reduce_sum(x * x, axes)


def pooled_moments(mean: Value, invstd: Value, counts: Value, epsilon: float) -> list[Value]:
    """The mean, the reciprocal deviation and the unbiased variance of several batches together."""
    counts = numeric.expand(ops.cast(counts, mean.dtype), 1)
    total = ops.reduce_sum(counts)
    centre = ops.reduce_sum(mean * counts, [0]) / total
    spreads = 1 / (invstd * invstd) - epsilon + (mean - centre) * (mean - centre)
    squares = ops.reduce_sum(ops.select(counts > 0, spreads * counts, 0), [0])
    return [centre, ops.rsqrt(squares / total + epsilon), squares / (total - 1)]
