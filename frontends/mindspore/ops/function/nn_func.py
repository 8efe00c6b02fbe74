"""Convolution, pooling, normalization and resizing."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops import Padding, Pair
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays import grids, indexing, numeric
from gradloom.frontends.common.arrays.numeric import Operand
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.checks import integers, pair
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.lookups import sparse_lookup
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function._precision import in_float32
from gradloom.frontends.mindspore.ops.function.array_func import _repeated

_PAD_MODES = ("same", "valid", "pad")


def _explicit_padding(pad_mode: str, padding: Any) -> Padding:
    """From one number, (rows, columns) or (top, bottom, left, right)."""
    sides = [checks.whole("padding", side, 0) for side in integers(padding)]
    if len(sides) not in (1, 2, 4):
        raise bad_value(f"'padding' must be one, two or four integers, not {padding}")
    if checks.choice("pad_mode", pad_mode, _PAD_MODES) != "pad" and any(sides):
        raise bad_value(f"padding={padding} needs pad_mode='pad', not '{pad_mode}'")
    top, bottom, left, right = (side for side in sides for _ in range(4 // len(sides)))
    return (top, bottom), (left, right)


def _padding(
    pad_mode: str, padding: Any, size: Shape, kernel: Pair, stride: Pair, dilation: Pair = (1, 1)
) -> Padding:
    explicit = _explicit_padding(pad_mode, padding)
    return (
        ops.same_padding(size, kernel, stride, dilation) if pad_mode.lower() == "same" else explicit
    )


def _require_images(what: str, *operands: Value) -> None:
    if any(x.rank != 4 for x in operands):
        given = " and ".join(str(x.type) for x in operands)
        raise bad_value(f"{what} needs rank 4 (batch, channels, height, width), not {given}")


def _like_weight(x: Value, weight: Value) -> tuple[Value, Value, DType]:
    """Both in the type that the layer computes in, and the type of its result."""
    wide = numeric.widened(weight)
    result = DType.F16 if x.dtype is weight.dtype is DType.F16 else wide.dtype
    return ops.cast(x, wide.dtype), wide, result


def _biased(x: Value, bias: Value | None, axis: int = 1) -> Value:
    if bias is None:
        return x
    if x.rank <= axis or bias.shape != (x.shape[axis],):
        raise bad_value(f"a bias of {bias.type} does not match axis {axis} of {x.type}")
    x, bias = numeric.numbers(x, bias)
    return x + ops.along(bias, axis, x.rank)


@operation
def bias_add(input_x: Value, bias: Value) -> Value:
    return _biased(input_x, bias)


@operation
def dense(input: Value, weight: Value, bias: Value | None = None) -> Value:
    x, weight, result = _like_weight(input, weight)
    product = numeric.matmul(x, weight, transpose_b=True)
    return ops.cast(_biased(product, bias, product.rank - 1), result)


linear = dense


@operation
def conv2d(
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    pad_mode: str = "valid",
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Value:
    _require_images("a convolution", input, weight)
    steps, gaps = pair("stride", stride), pair("dilation", dilation)
    sides = _padding(
        pad_mode, padding, input.shape[2:], pair("kernel", weight.shape[2:]), steps, gaps
    )
    x, weight, result = _like_weight(input, weight)
    return ops.cast(_biased(ops.Conv(steps, sides, gaps, groups)(x, weight), bias), result)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    pad_mode: str = "valid",
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    filters = weight if weight.ndim == 4 else weight[:, :, None]
    sides = (0, 0, integers(padding)[0], integers(padding)[-1])
    steps, gaps = integers(1, stride), integers(1, dilation)
    return conv2d(input[:, :, None], filters, bias, steps, pad_mode, sides, gaps, groups)[:, :, 0]


@operation
def _conv_transpose(
    x: Value,
    weight: Value,
    size: Any,
    stride: Any,
    pad_mode: str,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Value:
    """The input gradient of a convolution of images of the given size."""
    _require_images("a transposed convolution", x, weight)
    steps, gaps, size = pair("stride", stride), pair("dilation", dilation), pair("size", size)
    sides = _padding(pad_mode, padding, size, pair("kernel", weight.shape[2:]), steps, gaps)
    x, weight, result = _like_weight(x, weight)
    return ops.cast(ops.ConvGradInput(steps, sides, gaps, groups, size)(x, weight), result)


def _with_room_to_round_up(size: Shape, kernel: Pair, stride: Pair, sides: Padding) -> Padding:
    """Extend the padding for a last, partial window, unless that would start in the padding."""

    def extended(axis: int) -> Pair:
        (before, after), step = sides[axis], stride[axis]
        last = -(-(size[axis] + before + after - kernel[axis]) // step) * step
        last -= step * (last >= size[axis] + before)
        return before, dims.maximum(after, last + kernel[axis] - size[axis] - before)

    return extended(0), extended(1)


def _numbers(extents: Pair) -> Pair:
    """A kernel's code depends on these, so they are pinned."""
    return int(extents[0]), int(extents[1])


def _pooled_whole(kind: str, x: Value) -> Value:
    if kind != "max":
        return numeric.mean(x, (2, 3), True)
    pixels = ops.reshape(x, (*x.shape[:2], x.shape[2] * x.shape[3]))
    return ops.reshape(ops.ReduceMax((2,), share_ties=False)(pixels), (*x.shape[:2], 1, 1))


@operation
def _pool(
    kind: str,
    x: Value,
    kernel_size: Any,
    stride: Any,
    pad_mode: str,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: int | None = None,
) -> Value:
    _require_images("pooling", x)
    kernel, steps, size = pair("kernel_size", kernel_size), pair("stride", stride), x.shape[2:]
    is_unpadded = pad_mode.lower() != "same" and not any(integers(padding))
    if has_symbols(kernel) and is_unpadded and not divisor and dims.same(kernel, size):
        return _pooled_whole(kind, x)
    kernel, steps = _numbers(kernel), _numbers(steps)
    sides = _padding(pad_mode, padding, size, kernel, steps)
    reach = _with_room_to_round_up(size, kernel, steps, sides) if ceil_mode else sides
    wide = numeric.widened(x)
    if kind == "max":
        return ops.cast(ops.MaxPool(kernel, steps, reach).emit(wide)[0], x.dtype)
    if divisor:
        return ops.cast(ops.SumPool(kernel, steps, reach)(wide) / divisor, x.dtype)
    if count_include_pad and pad_mode.lower() == "pad":
        wide = ops.pad(wide, [(0, 0), (0, 0), *sides])
        reach = (0, reach[0][1] - sides[0][1]), (0, reach[1][1] - sides[1][1])
    return ops.cast(ops.average_pool(wide, kernel, steps, reach), x.dtype)


@operation
def _max_pool_with_positions(x: Value, kernel_size: Any, stride: Any, pad_mode: str) -> list[Value]:
    """Positions count through one sample's channels, rows and columns."""
    _require_images("pooling", x)
    kernel, steps = pair("kernel_size", kernel_size), pair("stride", stride)
    sides = _padding(pad_mode, 0, x.shape[2:], kernel, steps)
    y, taps = ops.MaxPool(kernel, steps, sides).emit(numeric.widened(x))
    down = ops.FloorDiv()(taps, kernel[1])
    row = ops.positions(y.shape[2], 2, 4) * steps[0] - sides[0][0] + down
    column = ops.positions(y.shape[3], 3, 4) * steps[1] - sides[1][0] + taps - down * kernel[1]
    places = (ops.positions(y.shape[1], 1, 4) * x.shape[2] + row) * x.shape[3] + column
    return [ops.cast(y, x.dtype), places]


def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor:
    gaps = pair("dilation", dilation)
    checks.only_default(
        "max_pool2d", dilation=(gaps, (1, 1)), return_indices=(return_indices, False)
    )
    return _pool("max", x, kernel_size, stride or kernel_size, "pad", padding, ceil_mode)


def avg_pool2d(
    input_x: Tensor,
    kernel_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = 0,
) -> Tensor:
    options = padding, ceil_mode, count_include_pad, divisor_override
    return _pool("average", input_x, kernel_size, stride, "pad", *options)


@operation
@numeric.in_float32
def _adaptive_pool(kind: str, x: Value, sizes: Sequence[int | None]) -> Value:
    """Pool the last axes, one at a time, to the given extents."""
    axes = list(enumerate(sizes, x.rank - len(sizes)))
    # Columns before rows, so that of equal maxima the first in reading order gets the gradient.
    for axis, count in reversed(axes) if kind == "max" else axes:
        extent = x.shape[axis]
        count = extent if count is None else checks.whole("output_size", count)
        if (taps := dims.exact_quotient(extent, count)) is not None:
            x = ops.reshape(x, replaced(x.shape, axis, count, taps))
            shares = ops.quotient(1, taps, x.dtype)
        else:
            places, shares = grids.adaptive_windows(extent, count)
            x = ops.Gather(axis)(x, places)
            shares = ops.reshape(shares, shares.shape + (1,) * (x.rank - axis - 2))
        if kind == "max":
            x = ops.ReduceMax((axis + 1,), share_ties=False)(x)
        else:
            x = ops.reduce_sum(x * ops.cast(shares, x.dtype), [axis + 1])
    return x


def _two_sizes(size: Any) -> Sequence[int | None]:
    return size if isinstance(size, tuple | list) else (size, size)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    if tuple(_two_sizes(output_size)) == (1, 1):
        return operation(numeric.mean)(input, (-2, -1), True)
    return _adaptive_pool("average", input, _two_sizes(output_size))


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Tensor:
    checks.only_default("adaptive_max_pool2d", return_indices=(return_indices, False))
    return _adaptive_pool("max", input, _two_sizes(output_size))


def adaptive_avg_pool1d(input: Tensor, output_size: int) -> Tensor:
    return _adaptive_pool("average", input, [output_size])


def adaptive_max_pool1d(input: Tensor, output_size: int) -> Tensor:
    return _adaptive_pool("max", input, [output_size])


@operation
def _normalized_by_batch(x: Value, gamma: Value, beta: Value, epsilon: float) -> list[Value]:
    """The result, the batch's mean, and its unbiased variance."""
    wide, gamma, _ = _like_weight(x, gamma)
    y, mean, variance = ops.BatchNorm(1, epsilon).emit(wide, gamma, ops.cast(beta, gamma.dtype))
    count = x.type.size // max(x.shape[1], 1)
    y = ops.cast(y, DType.F16) if x.dtype is DType.F16 else y
    return [y, mean, variance * ops.quotient(count, dims.maximum(count - 1, 1), variance.dtype)]


@operation
def _normalized_by(x: Value, gamma: Value, *vectors: Value, epsilon: float) -> Value:
    wide, gamma, _ = _like_weight(x, gamma)
    y = ops.BatchNormInference(1, epsilon)(wide, gamma, *(ops.cast(v, wide.dtype) for v in vectors))
    return ops.cast(y, DType.F16) if x.dtype is DType.F16 else y


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`momentum` is the batch's share in the running statistics."""
    if not training:
        return _normalized_by(input_x, weight, bias, running_mean, running_var, epsilon=eps)
    y, mean, variance = _normalized_by_batch(input_x, weight, bias, eps)
    for running, sample in ((running_mean, mean), (running_var, variance)):
        running.assign_value(running * (1 - momentum) + sample * momentum)
    return y


@operation
@numeric.in_float32
def _standardized(x: Value, first_axis: int, epsilon: Operand) -> tuple[Value, Value, Value]:
    """With the mean and variance over the axes from the given one on."""
    axes = tuple(range(numeric.axis_of(first_axis, x.rank), x.rank))
    mean = numeric.mean(x, axes, True)
    centred = x - mean
    variance = numeric.mean(centred * centred, axes, True)
    return centred * ops.rsqrt(variance + epsilon), mean, variance


@in_float32
def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    y = _standardized(input, -len(integers(normalized_shape)), eps)[0]
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


@operation
@numeric.in_float32
def group_norm(
    input: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    if input.rank < 2 or input.shape[1] % num_groups:
        raise bad_value(f"the channels of {input.type} do not form {num_groups} groups")
    groups = numeric.reshape(input, (input.shape[0], num_groups, -1))
    y = ops.reshape(_standardized(groups, 2, eps)[0]._value, input.shape)
    if weight is not None:
        y, weight = numeric.floats(y, weight)
        y = y * ops.along(weight, 1, y.rank)
    return _biased(y, bias)


@operation
@numeric.in_float32
def _l2_normalized(x: Value, axis: Any, epsilon: float) -> Value:
    return x / ops.sqrt(ops.maximum(numeric.reduce(ops.ReduceSum, x * x, axis, True), epsilon))


@operation
@numeric.in_float32
def lrn(
    x: Value,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Value:
    checks.only_default("lrn", norm_region=(norm_region, "ACROSS_CHANNELS"))
    _require_images("local response normalization", x)
    squares = ops.pad(x * x, [(0, 0), (depth_radius, depth_radius), (0, 0), (0, 0)])
    first, *rest = (ops.narrow(squares, 1, n, x.shape[1]) for n in range(2 * depth_radius + 1))
    return x * ops.Pow()(sum(rest, first) * alpha + bias, -beta)


@operation
@numeric.in_float32
def _resized(x: Value, size: Any, linear: bool, rule: str) -> Value:
    """Resample the last axes. `rule` aligns the grids by their corners, centres or origins."""
    for axis, count in enumerate(integers(size), x.rank - len(integers(size))):
        extent, gather = x.shape[axis], ops.Gather(axis)
        offset = 0 if linear or rule == "origins" else 0.5
        sources, following, share = grids.samples(extent, checks.whole("size", count), rule, offset)
        if linear:
            share = ops.along(ops.cast(share, x.dtype), axis, x.rank)
            below, above = gather(x, sources), gather(x, following)
            x = below + (above - below) * share
        elif times := _repeats(sources, extent, rule):
            x = _repeated(x, [times if n == axis else 1 for n in range(x.rank)], whole=False)
        else:
            x = gather(x, sources)
    return x


def _repeats(sources: Value, extent: int, rule: str) -> int | None:
    """How often these positions repeat each element, if that is all they do."""
    times = dims.exact_quotient(sources.shape[0], extent)
    if times is None or dims.is_symbolic(times):
        return None
    if not isinstance(sources, Known):
        return None if rule == "corners" else times
    return times if np.array_equal(sources.array, np.arange(extent).repeat(times)) else None


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    if (size is None) == (scale_factor is None):
        raise bad_value("give exactly one of 'size' and 'scale_factor'")
    extents = input.shape[2:]
    given = integers(size) if scale_factor is None else np.ravel(scale_factor).tolist()
    given = given * len(extents) if len(given) == 1 else given
    if len(given) != len(extents):
        raise bad_value(f"{list(given)} does not have a number for each axis of {list(extents)}")
    wanted = given if scale_factor is None else list(map(operator.mul, extents, given))
    counts = [count if isinstance(count, int) else math.floor(count) for count in wanted]
    if not recompute_scale_factor and not align_corners and list(wanted) != counts:
        raise unsupported(f"scale_factor={scale_factor} without recompute_scale_factor=True here")
    if mode == "area":
        return _adaptive_pool("average", input, counts)
    if mode in ("nearest", "nearest-exact"):
        return _resized(input, counts, False, "origins" if mode == "nearest" else "centres")
    if mode not in ("linear", "bilinear", "trilinear"):
        raise unsupported(f"interpolate with mode={mode!r}")
    return _resized(input, counts, True, "corners" if align_corners else "centres")


def _looked_up(table: Tensor, indices: Tensor, offset: int = 0) -> Tensor:
    """An index outside the table gives zeros."""
    return sparse_lookup(table, indices - offset if offset else indices)


@operation
def embedding(input: Value, weight: Value, padding_idx: int | None = None) -> Value:
    checks.only_default("embedding", padding_idx=(padding_idx, None))
    return ops.Gather()(weight, indexing.strict_positions(input, weight.shape[0], "Embedding"))


publish(globals())
