"""Dense layers, and convolutions of `rank` spatial axes."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.spatial import sliding
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat, PadMode, PerAxis, Sliding
from gradloom.frontends.common.script.location import bad_value


def like_weight(x: Value, weight: Value) -> tuple[Value, Value, DType]:
    """Both in the type that the layer computes in, and the type of its result."""
    wide = numeric.widened(weight)
    result = x.dtype if x.dtype is weight.dtype and x.dtype.is_float else wide.dtype
    return ops.cast(x, wide.dtype), wide, result


def biased(x: Value, bias: Value | None, axis: int = 1) -> Value:
    if bias is None:
        return x
    if x.rank <= axis or bias.shape != (x.shape[axis],):
        raise bad_value(f"a bias of {bias.type} does not match axis {axis} of {x.type}")
    x, bias = numeric.numbers(x, bias)
    return x + ops.along(bias, axis, x.rank)


def bias_add(x: Value, bias: Value | None, data_format: DataFormat = "NCHW") -> Value:
    """Adds one number to each channel."""
    return biased(x, bias, 1 if data_format[1] == "C" else max(x.rank - 1, 1))


def dense(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """x times the transposed weight, plus a bias that broadcasts to the product."""
    result = numeric.promoted_type(x, weight)
    if result.is_float:
        x, weight, result = like_weight(x, weight)
    y = numeric.matmul(x, weight, transpose_b=weight.rank > 1)
    if bias is None or (bias.shape == y.shape[-1:] and bias.rank):
        return ops.cast(biased(y, bias, y.rank - 1), result)
    if bias.rank == 1 and bias.shape != (1,):
        raise bad_value(f"a bias of {bias.type} does not match axis {y.rank - 1} of {y.type}")
    return ops.cast(numeric.add(y, ops.broadcast(bias, y.shape)), result)


def bilinear(x: Value, other: Value, weight: Value, bias: Value | None = None) -> Value:
    """For each output k, x @ weight[k] @ other along the last axes."""
    if x.shape[:-1] != other.shape[:-1] or weight.shape[1:] != (*x.shape[-1:], *other.shape[-1:]):
        raise bad_value(f"a weight of {weight.type} cannot combine {x.type} and {other.type}")
    x, weight, result = like_weight(x, weight)
    outputs, first, second = weight.shape
    halves = dense(ops.cast(other, x.dtype), ops.reshape(weight, (outputs * first, second)))
    terms = ops.reshape(halves, (*x.shape[:-1], outputs, first)) * numeric.expand(x, x.rank - 1)
    return ops.cast(biased(ops.reduce_sum(terms, [x.rank]), bias, x.rank - 1), result)


def convolve(
    rank: int,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: PerAxis = 1,
    pad_mode: PadMode = "valid",
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: DataFormat = "NCHW",
) -> Value:
    """The weight is (outputs, inputs of a group, *kernel), with its axes in the order of x's."""
    sliding.require_batch("a convolution", rank, x, weight)
    x, weight = (sliding.channels_first(operand, data_format) for operand in (x, weight))
    window = Sliding.over(x.shape[2:], weight.shape[2:], stride, dilation, pad_mode, padding)
    x, weight, result = like_weight(x, weight)
    if x.shape[1] != (wanted := weight.shape[1] * groups) and rank == 3:
        raise bad_value(f"the input has {x.shape[1]} channels; the filter takes {wanted}")
    if rank == 3:
        # The taps in depth become channels, so that one product of images does all the work.
        x = window.taps(0, x, 2)
        x = ops.reshape(x, (x.shape[0], x.shape[1] * x.shape[2], *x.shape[3:]))
    plane = window.last_plane()
    op = ops.Conv(plane.stride, plane.padding, plane.dilation, groups)
    y = sliding.from_images(op(sliding.as_images(x), _flat_filters(weight)), x.shape)
    return sliding.in_format(ops.cast(biased(y, bias), result), data_format)


def _flat_filters(weight: Value) -> Value:
    """For images. Any taps in depth are among the channels of the second axis."""
    if weight.rank == 3:
        return numeric.expand(weight, 2)
    return ops.reshape(weight, (weight.shape[0], math.prod(weight.shape[1:-2]), *weight.shape[-2:]))


def convolve_padded(
    rank: int,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Value:
    """A convolution whose padding is numbers, "same" or "valid". x needs no batch axis."""
    pad_mode: PadMode = "pad"
    if isinstance(padding, str):
        pad_mode, padding = named_padding(padding, sliding.per_axis("stride", stride, rank)), 0
    batch = sliding.as_batch("a convolution", rank, x)
    y = convolve(rank, batch, weight, bias, stride, pad_mode, padding, dilation, groups)
    return sliding.like_input(y, x)


def named_padding(padding: str, stride: Shape) -> PadMode:
    if padding not in ("same", "valid"):
        raise bad_value(f"'padding' must be integers, 'same' or 'valid', not {padding!r}")
    if padding == "same" and max(stride) > 1:
        raise bad_value(f"padding='same' needs a stride of 1, not {stride}")
    return "same" if padding == "same" else "valid"


def convolve_in_time(x: Value, weight: Value, bias: Value, padding: int = 0) -> Value:
    """x is (time, batch, channels), and the weight (kernel, inputs, outputs)."""
    sliding.require_batch("a convolution", 1, x, weight)
    filters = ops.transpose(weight, (2, 1, 0))
    y = convolve(1, numeric.move_axis(x, 0, 2), filters, bias, 1, "pad", padding)
    return numeric.move_axis(y, 2, 0)


def convolve_back(x: Value, weight: Value, window: Sliding, size: Shape, groups: int) -> Value:
    """The input gradient of a convolution over the given size."""
    x, weight, result = like_weight(x, weight)
    plane, (*_, height, width) = window.last_plane(), (1, *size)
    op = ops.ConvGradInput(plane.stride, plane.padding, plane.dilation, groups, (height, width))
    y = sliding.from_images(op(sliding.as_images(x), _flat_filters(weight)), x.shape)
    if len(size) == 3:
        by_tap = (y.shape[0], weight.shape[1] * groups, window.kernel[0], *y.shape[2:])
        y = window.overlapped(0, ops.reshape(y, by_tap), 2, size[0])
    return ops.cast(y, result)


def convolve_transposed(
    rank: int,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: PerAxis = 1,
    pad_mode: PadMode = "pad",
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_padding: PerAxis = 0,
) -> Value:
    """The weight is (inputs, outputs of a group, *kernel). `output_padding` lengthens the axes."""
    batch = sliding.as_batch("a transposed convolution", rank, x)
    sliding.require_batch("a transposed convolution", rank, batch, weight)
    extra = sliding.per_axis("output_padding", output_padding, rank, 0)
    if any(extra) and pad_mode != "pad":
        raise bad_value(f"output_padding={output_padding} needs pad_mode='pad'")
    geometry = weight.shape[2:], stride, dilation, pad_mode, padding
    window = Sliding.over((1,) * rank, *geometry)

    def extent(axis: int, count: int) -> int:
        step, span = window.stride[axis], window.span(axis)
        if extra[axis] >= max(step, window.dilation[axis]):
            raise bad_value(f"output_padding={output_padding} must be below the stride or dilation")
        if pad_mode == "pad":
            return (count - 1) * step + span - sum(window.sides[axis]) + extra[axis]
        return count * step + (max(span - step, 0) if pad_mode == "valid" else 0)

    size = tuple(map(extent, range(rank), batch.shape[2:]))
    if any(n < 1 for n in size):
        raise bad_value(f"padding={padding} leaves nothing of the result for {x.type}")
    # Under a dilation, the output padding may make room for more windows. They hold zeros.
    more = [n // step for n, step in zip(extra, window.stride, strict=True)]
    batch = ops.pad(batch, [(0, n) for n in (0, 0, *more)]) if any(more) else batch
    y = convolve_back(batch, weight, Sliding.over(size, *geometry), size, groups)
    return sliding.like_input(ops.cast(biased(y, bias), y.dtype), x)
