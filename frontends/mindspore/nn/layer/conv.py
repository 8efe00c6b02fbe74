"""Convolution layers."""

from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import weight_and_bias
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import nn_func
from gradloom.frontends.mindspore.ops.operations.nn_ops import BiasAdd, Conv2D


class _Conv(Cell):
    _transposed = False
    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCHW",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        checks.only_default(self.cls_name, data_format=(data_format, "NCHW"))
        self.in_channels = checks.whole("in_channels", in_channels)
        self.out_channels = checks.whole("out_channels", out_channels)
        self.kernel_size = self._pair("kernel_size", kernel_size)
        self.stride, self.dilation = self._pair("stride", stride), self._pair("dilation", dilation)
        self.pad_mode = checks.choice("pad_mode", pad_mode, nn_func._PAD_MODES)
        sides = checks.integers(padding)
        self.padding = padding if self._rank == 2 else (0, 0, sides[0], sides[-1])
        nn_func._explicit_padding(pad_mode, self.padding)
        self.group, self.has_bias = (
            checks.whole("group", group),
            checks.flag("has_bias", has_bias),
        )
        if in_channels % group or out_channels % group:
            raise bad_value(
                f"{group} groups do not divide {in_channels} and {out_channels} channels"
            )
        first, second = (in_channels, out_channels)[:: 1 if self._transposed else -1]
        if self._rank == 1 and isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = weight_init[:, :, None]
        self.weight, self.bias = weight_and_bias(
            (first, second // group, *self.kernel_size),
            out_channels if has_bias else None,
            weight_init,
            bias_init,
            dtype,
        )
        # Scripts reach for these two to shard or place the work, and subclasses call them.
        geometry = self.pad_mode, self.padding, self.stride, self.dilation, group
        self.conv2d, self.bias_add = Conv2D(out_channels, self.kernel_size, 1, *geometry), BiasAdd()

    def _pair(self, name: str, value: Any) -> tuple[int, int]:
        return checks.pair(name, value if self._rank == 2 else checks.integers(1, value))

    def _convolve(self, x: Tensor) -> Tensor:
        geometry = self.stride, self.pad_mode, self.padding, self.dilation, self.group
        with on_host(self.conv2d._asks_for_host()):
            return F.conv2d(x, self.weight, None, *geometry)

    def construct(self, x: Tensor) -> Tensor:
        y = self._convolve(x) if self._rank == 2 else self._convolve(x[:, :, None])[:, :, 0]
        with on_host(self.bias_add._asks_for_host()):
            return F.bias_add(y, self.bias) if self.has_bias else y

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, {settings}"


class Conv2d(_Conv):
    pass


class Conv1d(_Conv):
    _rank = 1


class DepthwiseConv2d(_Conv):
    """From 0.x. Its `group` is ignored there too: each channel is a group."""

    def __init__(self, in_channels: int, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, *args, **{**kwargs, "group": in_channels})


class _ConvTranspose(_Conv):
    _transposed = True

    def __init__(self, *args: Any, output_padding: Any = 0, **kwargs: Any) -> None:
        if len(args) > 6 and self._rank == 2 and release.is_2("Conv2dTranspose's seventh argument"):
            output_padding, args = args[6], args[:6] + args[7:]
        super().__init__(*args, **kwargs)
        self.output_padding = checks.pair("output_padding", output_padding, 0)
        if any(self.output_padding) and self.pad_mode != "pad":
            raise bad_value(f"output_padding={output_padding} needs pad_mode='pad'")

    def _output_length(self, axis: int, length: int) -> int:
        stride = self.stride[axis]
        span = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1
        if self.pad_mode == "pad":
            padding = sum(nn_func._explicit_padding("pad", self.padding)[axis])
            return (length - 1) * stride + span - padding
        return length * stride + (max(span - stride, 0) if self.pad_mode == "valid" else 0)

    def _convolve(self, x: Tensor) -> Tensor:
        size = [self._output_length(axis, length) for axis, length in enumerate(x.shape[2:4])]
        geometry = self.stride, self.pad_mode, self.padding, self.dilation, self.group
        return nn_func._conv_transpose(x, self.weight, size, *geometry)

    def construct(self, x: Tensor) -> Tensor:
        """Unlike PyTorch's, MindSpore's `output_padding` only appends zeros."""
        y, (rows, columns) = super().construct(x), self.output_padding
        return F.pad(y, (0, columns, 0, rows)[: 2 * self._rank]) if rows or columns else y


class Conv2dTranspose(_ConvTranspose):
    pass


class Conv1dTranspose(_ConvTranspose):
    _rank = 1


publish(globals())
