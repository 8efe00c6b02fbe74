"""Dense layers and convolutions."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.spatial import convolutions, sliding
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat, PadMode, PerAxis, Sliding
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.rows._variants import variant
from gradloom.frontends.mindspore._api.spellings import expose


def _require_filters(weight: Value, count: int, kernel_size: PerAxis, rank: int) -> None:
    kernel = sliding.per_axis("kernel_size", kernel_size, rank)
    if weight.shape[:1] + weight.shape[2:] != (count, *kernel):
        raise bad_value(f"{weight.type} is not {count} filters of size {kernel}")


def _convolve_declared(
    rank: int,
    x: Value,
    weight: Value,
    out_channel: int,
    kernel_size: PerAxis,
    pad_mode: PadMode,
    padding: PerAxis,
    stride: PerAxis,
    dilation: PerAxis,
    groups: int,
    data_format: DataFormat = "NCHW",
    bias: Value | None = None,
) -> Value:
    """A convolution that is told the number and the size of its filters beforehand."""
    _require_filters(sliding.channels_first(weight, data_format), out_channel, kernel_size, rank)
    geometry = stride, pad_mode, padding, dilation, groups
    return convolutions.convolve(rank, x, weight, bias, *geometry, data_format)


def _convolve_sequences(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: PerAxis,
    pad_mode: PadMode,
    padding: PerAxis,
    dilation: PerAxis,
    groups: int,
) -> Value:
    """The weight may also be a `Conv1d`'s, which has a height of 1."""
    if weight.rank == 4 and weight.shape[2] == 1:
        weight = ops.reshape(weight, replaced(weight.shape, 2))
    return convolutions.convolve(1, x, weight, bias, stride, pad_mode, padding, dilation, groups)


def _convolve_depthwise(
    x: Value,
    weight: Value,
    channel_multiplier: int,
    kernel_size: PerAxis,
    pad_mode: PadMode,
    padding: PerAxis,
    stride: PerAxis,
    dilation: PerAxis,
) -> Value:
    """The weight is (multiplier, channels, height, width)."""
    sliding.require_batch("a convolution", 2, x, weight)
    _require_filters(weight, channel_multiplier, kernel_size, 2)
    shape = (weight.shape[0] * weight.shape[1], 1, *weight.shape[2:])
    filters = ops.reshape(ops.transpose(weight, (1, 0, 2, 3)), shape)
    return convolutions.convolve(
        2, x, filters, None, stride, pad_mode, padding, dilation, x.shape[1]
    )


def _input_gradient(
    x: Value,
    weight: Value,
    input_size: Integers,
    pad_mode: PadMode,
    padding: PerAxis,
    pad_list: Sequence[int] | None,
    stride: PerAxis,
    dilation: PerAxis,
    groups: int,
    data_format: DataFormat = "NCHW",
) -> Value:
    """Of a convolution of images of the given shape, from the gradient of its result."""
    sliding.require_batch("a transposed convolution", 2, x, weight)
    if pad_list and any(pad_list):
        pad_mode, padding = "pad", pad_list
    size = sliding.per_axis("size", input_size[2:] if data_format == "NCHW" else input_size[1:3], 2)
    x, weight = (sliding.channels_first(operand, data_format) for operand in (x, weight))
    window = Sliding.over(size, weight.shape[2:], stride, dilation, pad_mode, padding)
    return sliding.in_format(
        convolutions.convolve_back(x, weight, window, size, groups), data_format
    )


expose(
    convolutions.bias_add,
    ops="""bias_add(input_x, bias); BiasAdd(data_format='NCHW')(input_x, bias);
        1: BiasAdd()(input_x, bias)""",
)
expose(
    convolutions.dense,
    ops="dense|linear(input, weight, bias=None); Dense()(input, weight, bias=None)",
    mint_functional="linear(input, weight, bias=None)",
)
expose(convolutions.bilinear, ops="bidense(input1, input2, weight, bias=None)")

_OPERANDS = (
    "(input, weight, bias=None, stride=1, pad_mode='valid', padding=0, dilation=1, groups=1)"
)
_MINT = "(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)"
_GEOMETRY = "pad_mode='valid', pad=0, stride=1, dilation=1, group=1"
_BACKWARD = """out_channel, kernel_size, pad_mode='valid', pad=0, pad_list=None, mode=1, stride=1,
    dilation=1, group=1"""

expose(_convolve_sequences, ops=f"conv1d{_OPERANDS}")
expose(variant(convolutions.convolve, 2), ops=f"conv2d{_OPERANDS}")
expose(variant(convolutions.convolve, 3), ops=f"conv3d{_OPERANDS}")
expose(variant(convolutions.convolve_padded, 1), mint_functional=f"conv1d{_MINT}")
expose(
    variant(convolutions.convolve_padded, 2),
    mint=f"conv2d{_MINT}",
    mint_functional=f"conv2d{_MINT}",
)
expose(variant(convolutions.convolve_padded, 3), mint_functional=f"conv3d{_MINT}")
expose(convolutions.convolve_in_time, mint="conv_tbc(input, weight, bias, pad=0)")
expose(
    variant(_convolve_declared, 2),
    ops=f"""Conv2D(out_channel, kernel_size, mode=1, {_GEOMETRY}, data_format='NCHW')(x, weight);
        1: Conv2D(out_channel, kernel_size, mode=1, {_GEOMETRY})(x, weight)""",
)
expose(
    variant(_convolve_declared, 3),
    ops=f"""Conv3D(out_channel, kernel_size, mode=1, {_GEOMETRY},
        data_format='NCDHW')(x, weight, bias=None)""",
)
expose(
    _convolve_depthwise,
    ops=f"DepthwiseConv2dNative(channel_multiplier, kernel_size, mode=3, {_GEOMETRY})(x, weight)",
    hints="mode group",
)

expose(
    _input_gradient,
    ops=f"""Conv2DBackpropInput|Conv2DTranspose({_BACKWARD},
            data_format='NCHW')(dout, weight, input_size);
        1: Conv2DBackpropInput({_BACKWARD})(dout, weight, input_size)""",
    hints="out_channel kernel_size mode",
)
_TRANSPOSE_2D = """conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0,
    groups=1, dilation=1)"""
expose(
    variant(convolutions.convolve_transposed, 2), ops=_TRANSPOSE_2D, mint_functional=_TRANSPOSE_2D
)
expose(
    variant(convolutions.convolve_transposed, 3),
    ops=f"""conv3d_transpose(inputs, weight, pad_mode='valid', padding=0, stride=1, dilation=1,
            group=1, output_padding=0);
        Conv3DTranspose(in_channel, out_channel, kernel_size, mode=1, {_GEOMETRY}, output_padding=0,
            data_format='NCDHW')(dout, weight, bias=None)""",
    hints="in_channel out_channel kernel_size mode",
)
