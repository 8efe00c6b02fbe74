"""Convolution layers."""

import functools
from collections.abc import Callable
from typing import Any, get_args

from gradloom.frontends.common.arrays.spatial import convolutions, sliding
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import (
    format_and_type,
    require_groups,
    weight_and_bias,
)
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P

_bias_add = operation(convolutions.bias_add)
_convolve = operation(convolutions.convolve)
_convolve_transposed = operation(convolutions.convolve_transposed)


def _check_input_3d(input_shape: tuple[int, ...], op_name: str = "Conv1d") -> None:
    """For scripts' own copies of the layers for sequences."""
    if len(input_shape) != 3:
        raise bad_value(f"{op_name} needs three axes, not shape {list(input_shape)}")


class _Conv(Cell):
    """A sequence is an image of one row, in the attributes and in the weight."""

    _transposed = False
    _rank = 2
    data_format = "NCHW"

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
        takes_last = self._rank == 2 and not self._transposed
        formats = ["NCDHW", "NCHW"] if self._rank == 3 else ["NCHW", *["NHWC"] * takes_last]
        self.data_format = checks.choice("data_format", data_format, formats)
        self.in_channels, self.out_channels, self.group = require_groups(
            in_channels, out_channels, checks.whole("group", group)
        )
        self.kernel_size = self._per_axis("kernel_size", kernel_size)
        self.stride = self._per_axis("stride", stride)
        self.dilation = self._per_axis("dilation", dilation)
        self.pad_mode = checks.choice("pad_mode", pad_mode, get_args(sliding.PadMode))
        sides = sliding.explicit_sides(self._rank, self.pad_mode, padding)
        self.padding = (0, 0, *sides[0]) if self._rank == 1 else padding
        self.has_bias = checks.flag("has_bias", has_bias)
        self.weight_init, self.bias_init = weight_init, bias_init
        if self._rank == 1 and isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = weight_init[:, :, None]
        outputs = out_channels if has_bias else None
        self.weight, self.bias = weight_and_bias(
            self._weight_shape(), outputs, weight_init, bias_init, dtype
        )
        # Scripts reach for these to shard or place the work, and subclasses call them.
        self.bias_add = P.BiasAdd(self.data_format)
        self._add_primitives()
        if self._rank != 2 or self._transposed:
            self.shape = P.Shape()
        if self._rank == 1:
            self.expand_dims, self.squeeze = P.ExpandDims(), P.Squeeze(2)

    def _per_axis(self, name: str, given: Any) -> tuple[int, ...]:
        return (1,) * (self._rank == 1) + sliding.per_axis(name, given, self._rank)

    def _weight_shape(self) -> tuple[int, ...]:
        first, second = (self.in_channels, self.out_channels)[:: 1 if self._transposed else -1]
        if self.data_format == "NHWC":
            return first, *self.kernel_size, second // self.group
        return first, second // self.group, *self.kernel_size

    def _settings(self) -> dict[str, Any]:
        """Of the layer's primitive."""
        names = "kernel_size", "pad_mode", "stride", "dilation", "group", "data_format"
        return {"pad": self.padding} | {name: getattr(self, name) for name in names}

    def _add_primitives(self) -> None:
        self.conv2d = P.Conv2D(self.out_channels, **self._settings())

    def _geometry(self) -> tuple[Any, ...]:
        return self.stride, self.pad_mode.lower(), self.padding, self.dilation, self.group

    def _convolve(self, x: Tensor) -> Tensor:
        with on_host(self.conv2d._asks_for_host()):
            return _convolve(2, x, self.weight, None, *self._geometry(), self.data_format)

    def construct(self, x: Tensor) -> Tensor:
        if self._rank == 1:
            sliding.require_batch("a convolution", 1, x._type)
        y = self._convolve(x[:, :, None])[:, :, 0] if self._rank == 1 else self._convolve(x)
        with on_host(self.bias_add._asks_for_host()):
            return _bias_add(y, self.bias, self.data_format) if self.has_bias else y

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, {settings}"


class Conv2d(_Conv):
    pass


class Conv1d(_Conv):
    _rank = 1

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
        dtype: Any = mstype.float32,
        data_format: str = "NCHW",
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, *format_and_type(data_format, dtype)
        super().__init__(in_channels, out_channels, *geometry, *weights)


class Conv3d(_Conv):
    _rank = 3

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
        data_format: str = "NCDHW",
        dtype: Any = mstype.float32,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, data_format, dtype
        super().__init__(in_channels, out_channels, *geometry, *weights)

    def _add_primitives(self) -> None:
        self.conv3d = P.Conv3D(self.out_channels, **self._settings())

    def _convolve(self, x: Tensor) -> Tensor:
        with on_host(self.conv3d._asks_for_host()):
            return _convolve(3, x, self.weight, None, *self._geometry())


class DepthwiseConv2d(_Conv):
    """From 0.x. Its `group` is ignored there too: each channel is a group."""

    def __init__(self, in_channels: int, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, *args, **{**kwargs, "group": in_channels})


class _ConvTranspose(_Conv):
    _transposed = True

    def _add_primitives(self) -> None:
        self.conv2d_transpose = P.Conv2DTranspose(self.in_channels, **self._settings())
        self.is_same, self.is_valid, self.is_pad = (
            self.pad_mode == mode for mode in ("same", "valid", "pad")
        )

    def _lengthen_by(self, output_padding: Any, rank: int) -> None:
        self.output_padding = sliding.per_axis("output_padding", output_padding, rank, 0)
        if any(self.output_padding) and self.pad_mode != "pad":
            raise bad_value(f"output_padding={output_padding} needs pad_mode='pad'")

    def _convolve(self, x: Tensor) -> Tensor:
        sliding.require_batch("a transposed convolution", 2, x._type)
        return _convolve_transposed(2, x, self.weight, None, *self._geometry())

    def construct(self, x: Tensor) -> Tensor:
        """Unlike PyTorch's, this `output_padding` only appends zeros."""
        y, (rows, columns) = super().construct(x), self.output_padding
        return F.pad(y, (0, columns, 0, rows)[: 2 * self._rank]) if rows or columns else y


def _seventh_by_release(initialize: Callable[..., None]) -> Callable[..., None]:
    """Release 1 has no `output_padding`, so its later arguments come one place earlier."""

    @functools.wraps(initialize)
    def shifted(self: Cell, *args: Any, **kwargs: Any) -> None:
        if len(args) > 6 and not release.is_2("Conv2dTranspose's seventh argument"):
            args = (*args[:6], kwargs.pop("output_padding", 0), *args[6:])
        initialize(self, *args, **kwargs)

    return shifted


class Conv2dTranspose(_ConvTranspose):
    @_seventh_by_release
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        pad_mode: str = "same",
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = mstype.float32,
        data_format: str = "NCHW",
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, *format_and_type(data_format, dtype)
        super().__init__(in_channels, out_channels, *geometry, *weights)
        self._lengthen_by(output_padding, 2)
        rows, columns = sliding.explicit_sides(2, self.pad_mode, padding)
        self.padding_top, self.padding_bottom = rows
        self.padding_left, self.padding_right = columns


class Conv1dTranspose(_ConvTranspose):
    _rank = 1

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
        dtype: Any = mstype.float32,
        data_format: str = "NCHW",
        *,
        output_padding: Any = 0,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, *format_and_type(data_format, dtype)
        super().__init__(in_channels, out_channels, *geometry, *weights)
        self._lengthen_by(output_padding, 2)


class Conv3dTranspose(_ConvTranspose):
    _rank = 3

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
        output_padding: Any = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = mstype.float32,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init, data_format, dtype
        super().__init__(in_channels, out_channels, *geometry, *weights)
        self._lengthen_by(output_padding, 3)
        self.conv3d_transpose.add_prim_attr("output_padding", self.output_padding)

    def _add_primitives(self) -> None:
        channels = self.in_channels, self.out_channels
        self.conv3d_transpose = P.Conv3DTranspose(*channels, **self._settings())

    def construct(self, x: Tensor) -> Tensor:
        bias = self.bias if self.has_bias else None
        return _convolve_transposed(3, x, self.weight, bias, *self._geometry(), self.output_padding)


publish(globals())
