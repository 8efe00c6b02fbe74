"""Convolution layers, in PyTorch's spellings."""

import math
from typing import Any

from gradloom.frontends.common.arrays.shapes import padding
from gradloom.frontends.common.arrays.spatial import convolutions, sliding
from gradloom.frontends.common.arrays.spatial.sliding import Sliding
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import require_groups, weight_and_bias

_BORDERS = ("zeros", "reflect", "replicate", "circular")

_pad = operation(padding.pad)
_convolve = operation(convolutions.convolve_padded)
_convolve_transposed = operation(convolutions.convolve_transposed)


class _Convolution(Cell):
    _rank: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = require_groups(
            in_channels, out_channels, checks.whole("groups", groups)
        )
        self.kernel_size = sliding.per_axis("kernel_size", kernel_size, self._rank)
        self.stride = sliding.per_axis("stride", stride, self._rank)
        self.dilation = sliding.per_axis("dilation", dilation, self._rank)
        self.padding: Any = (
            convolutions.named_padding(padding, self.stride)
            if isinstance(padding, str) and not self.transposed
            else sliding.per_axis("padding", padding, self._rank, 0)
        )
        self.output_padding = (0,) * self._rank
        modes = ["zeros"] if self.transposed else _BORDERS
        self.padding_mode = checks.choice("padding_mode", padding_mode, modes)
        first, second = (in_channels, out_channels)[:: 1 if self.transposed else -1]
        shape = first, second // groups, *self.kernel_size
        initial = Uniform(1 / math.sqrt(math.prod(shape[1:])))
        self.weight, self.bias = weight_and_bias(
            shape, out_channels if bias else None, initial, initial, dtype or mstype.float32
        )

    def construct(self, input: Tensor) -> Tensor:
        x, margins = input, self.padding
        if self.padding_mode != "zeros":
            pads = (margins, 0) if isinstance(margins, str) else ("pad", margins)
            window = Sliding.over((1,) * self._rank, self.kernel_size, 1, self.dilation, *pads)
            widths = (0, 0) * (x.ndim - self._rank) + sum(window.sides, ())
            x, margins = _pad(x, widths, self.padding_mode), 0
        geometry = self.stride, margins, self.dilation, self.groups
        return _convolve(self._rank, x, self.weight, self.bias, *geometry)

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "groups", "padding_mode"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}, bias={self.bias is not None}"


class Conv1d(_Convolution):
    _rank = 1


class Conv2d(_Convolution):
    _rank = 2


class Conv3d(_Convolution):
    _rank = 3


class ConvTranspose2d(_Convolution):
    _rank = 2
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, bias, padding_mode, dtype)
        self.output_padding = sliding.per_axis("output_padding", output_padding, 2, 0)

    def _padding_to(self, size: Any, x: Tensor) -> list[int]:
        """The output padding that gives the size, which may be a whole shape."""
        window = Sliding.over((1, 1), self.kernel_size, self.stride, self.dilation)
        wanted = sliding.per_axis("output_size", checks.integers(size)[-2:], 2)
        least = [
            (count - 1) * self.stride[axis] + window.span(axis) - 2 * self.padding[axis]
            for axis, count in enumerate(x.shape[-2:])
        ]
        extra = [a - b for a, b in zip(wanted, least, strict=True)]
        if not all(0 <= n < step for n, step in zip(extra, self.stride, strict=True)):
            raise bad_value(f"output_size={size} must be less than a stride above {least}")
        return extra

    def construct(self, input: Tensor, output_size: Any = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._padding_to(output_size, input)
        geometry = self.stride, "pad", self.padding, self.dilation, self.groups, extra
        return _convolve_transposed(2, input, self.weight, self.bias, *geometry)


publish(globals())
