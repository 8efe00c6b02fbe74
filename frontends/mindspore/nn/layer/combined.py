"""A layer with its batch norm and activation."""

from numbers import Real
from typing import Any

from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.activation import _activation
from gradloom.frontends.mindspore.nn.layer.basic import Dense
from gradloom.frontends.mindspore.nn.layer.conv import Conv2d
from gradloom.frontends.mindspore.nn.layer.normalization import BatchNorm1d, BatchNorm2d


class _Combined(Cell):
    def _end_with(self, norm: Cell | None, activation: Any, alpha: float, after_fake: bool) -> None:
        self.has_bn, self.after_fake = norm is not None, after_fake
        if norm is not None:
            self.batchnorm = norm
        self.activation = _activation(activation, alpha)
        self.has_act = self.activation is not None

    def _finish(self, x: Tensor) -> Any:
        x = self.batchnorm(x) if self.has_bn else x
        return self.activation(x) if self.has_act else x


class Conv2dBnAct(_Combined):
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
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float | None = None,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        if momentum is None:
            momentum = 0.997 if has_bn and release.is_2("Conv2dBnAct's momentum") else 0.9
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        self.conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        norm = BatchNorm2d(out_channels, eps, momentum) if has_bn else None
        self._end_with(norm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Any:
        return self._finish(self.conv(x))


class DenseBnAct(_Combined):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: Any = 0.9,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(momentum, Real) and activation is None:
            # 1.0 has the activation and `after_fake` in the places of the batch norm's numbers.
            activation, after_fake = momentum, eps if isinstance(eps, bool) else after_fake
            momentum, eps = 0.9, 1e-5
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        norm = BatchNorm1d(out_channels, eps, momentum) if has_bn else None
        self._end_with(norm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Any:
        return self._finish(self.dense(x))


publish(globals())
