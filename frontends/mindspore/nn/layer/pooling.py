"""Pooling layers."""

from typing import Any

from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import stateless_layer
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import nn_func


class _Pool(Cell):
    _kind: str
    _rank = 2

    def __init__(
        self, kernel_size: Any, stride: Any, pad_mode: str, padding: Any, *options: Any
    ) -> None:
        super().__init__()
        checks.pair("kernel_size", self._both(kernel_size))
        checks.pair("stride", self._both(stride))
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.pad_mode = checks.choice("pad_mode", pad_mode, nn_func._PAD_MODES)
        nn_func._explicit_padding(pad_mode, padding)
        self._options = options

    def _both(self, value: Any, other: int = 1) -> Any:
        return value if self._rank == 2 else checks.integers(other, value)

    def construct(self, x: Tensor) -> Tensor:
        kernel, stride = self._both(self.kernel_size), self._both(self.stride)
        images = x if self._rank == 2 else x[:, :, None]
        padding = self._both(self.padding, 0)
        y = nn_func._pool(
            self._kind, images, kernel, stride, self.pad_mode, padding, *self._options
        )
        return y if self._rank == 2 else y[:, :, 0]

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    _kind = "max"

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        checks.only_default(
            self.cls_name,
            dilation=(max(checks.integers(dilation)), 1),
            return_indices=(return_indices, False),
            data_format=(data_format, "NCHW"),
        )
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode)


class _AvgPool(_Pool):
    _kind = "average"

    def __init__(
        self,
        kernel_size: Any = 1,
        stride: Any = 1,
        pad_mode: str = "valid",
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        checks.only_default(self.cls_name, data_format=(data_format, "NCHW"))
        options = ceil_mode, count_include_pad, divisor_override
        super().__init__(kernel_size, stride, pad_mode, padding, *options)


class MaxPool2d(_MaxPool):
    pass


class MaxPool1d(_MaxPool):
    _rank = 1


class AvgPool2d(_AvgPool):
    pass


class AvgPool1d(_AvgPool):
    _rank = 1


@stateless_layer
def AdaptiveAvgPool2d(x: Tensor, *, output_size: Any) -> Tensor:
    return F.adaptive_avg_pool2d(x, output_size)


@stateless_layer
def AdaptiveMaxPool2d(x: Tensor, *, output_size: Any, return_indices: bool = False) -> Tensor:
    return F.adaptive_max_pool2d(x, output_size, return_indices)


@stateless_layer
def AdaptiveAvgPool1d(x: Tensor, *, output_size: int) -> Tensor:
    return F.adaptive_avg_pool1d(x, output_size)


@stateless_layer
def AdaptiveMaxPool1d(x: Tensor, *, output_size: int) -> Tensor:
    return F.adaptive_max_pool1d(x, output_size)


publish(globals())
