"""The pooling layers that have a `pad_mode`. The others are rows."""

from typing import Any, get_args

from gradloom.frontends.common.arrays.spatial import sliding, window_pooling
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import operations as P

_max_pool: Any = operation(window_pooling.max_pool)  # type: ignore[arg-type]
_average_pool = operation(window_pooling.average_pool)


class _Pool(Cell):
    _rank = 2
    format = "NCHW"

    def __init__(
        self, kernel_size: Any, stride: Any, pad_mode: str, padding: Any, data_format: str
    ) -> None:
        super().__init__()
        sliding.per_axis("kernel_size", kernel_size, self._rank)
        sliding.per_axis("stride", stride, self._rank)
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        mode: Any = checks.choice("pad_mode", pad_mode, get_args(sliding.PadMode))
        sliding.explicit_sides(self._rank, mode, padding)
        self.pad_mode = mode.upper()
        formats = ("NCHW", "NHWC") if self._rank == 2 else ("NCHW",)
        self.format = checks.choice("data_format", data_format, formats)

    def _geometry(self) -> tuple[Any, ...]:
        return self.kernel_size, self.stride, self.pad_mode.lower(), self.padding

    def _primitive(self, for_images: Any, for_volumes: Any) -> Any:
        """Scripts reach for it to shard the work. It takes no padding."""
        given = self.kernel_size, self.stride
        if self._rank == 3:
            return for_volumes(*given, self.pad_mode)
        window = [checks.integers(1, x) for x in given] if self._rank == 1 else given
        return for_images(*window, self.pad_mode, self.format)

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    dilation: Any = 1
    return_indices = False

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
        super().__init__(kernel_size, stride, pad_mode, padding, data_format)
        sliding.per_axis("dilation", dilation, self._rank)
        self.dilation, self.return_indices = dilation, return_indices
        self._options = (ceil_mode,)
        if self.pad_mode != "PAD":
            self.max_pool = self._primitive(P.MaxPool, P.MaxPool3D)

    def construct(self, x: Any) -> Any:
        options = *self._options, self.dilation, self.return_indices, self.format
        return _max_pool(self._rank, x, *self._geometry(), *options)


class _AvgPool(_Pool):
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
        super().__init__(kernel_size, stride, pad_mode, padding, data_format)
        self._options = ceil_mode, count_include_pad, divisor_override
        if self.pad_mode != "PAD":
            self.avg_pool = self._primitive(P.AvgPool, P.AvgPool3D)

    def construct(self, x: Any) -> Any:
        ceil_mode, counts_padding, divisor = self._options
        # Only for volumes does MindSpore count the padding of "same".
        counts_padding = counts_padding and (self.pad_mode.lower() == "pad" or self._rank == 3)
        options = ceil_mode, counts_padding, divisor, self.format
        return _average_pool(self._rank, x, *self._geometry(), *options)


class MaxPool1d(_MaxPool):
    _rank = 1


class MaxPool2d(_MaxPool):
    pass


class MaxPool3d(_MaxPool):
    _rank = 3


class AvgPool1d(_AvgPool):
    _rank = 1


class AvgPool2d(_AvgPool):
    pass


class AvgPool3d(_AvgPool):
    _rank = 3


publish(globals())
