"""Layers whose weights are quantized. None is a Conv2d or a Dense, and scripts rely on that."""

import math
from typing import Any

from gradloom.compiler import ops
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.nn.layer._base import parameter, weight_and_bias
from gradloom.frontends.mindspore.nn.layer.activation import _activation
from gradloom.frontends.mindspore.nn.layer.conv import _Conv
from gradloom.frontends.mindspore.nn.layer.normalization import BatchNorm2d
from gradloom.frontends.mindspore.nn.layer.quant import quant_config
from gradloom.frontends.mindspore.nn.layer.quant.quantizers import (
    _LARGEST_COUNT,
    LEARNED,
    _QuantCell,
)
from gradloom.frontends.mindspore.ops import function as F


class _QuantConv(_Conv, _QuantCell):
    def _quantize_weights(self, given: dict[str, Any]) -> None:
        self.fake_quant_weight = quant_config.weight_quantizer(given, self.out_channels)
        self.quant_delay = self.fake_quant_weight.quant_delay

    def _weights(self) -> Any:
        return self.fake_quant_weight(self.weight)

    def _convolve(self, x: Tensor) -> Tensor:
        geometry = self.stride, self.pad_mode, self.padding, self.dilation, self.group
        return F.conv2d(x, self._weights(), None, *geometry)


class Conv2dQuant(_QuantConv):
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
        *args: Any,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        super().__init__(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        self._quantize_weights(quant_config.last_arguments(self.cls_name, args, kwargs))


class Conv2dBnWithoutFoldQuant(_QuantConv):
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
        eps: float = 1e-5,
        momentum: float = 0.997,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        super().__init__(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        self._params.move_to_end("weight")  # MindSpore lists this cell's bias first.
        self._quantize_weights(quant_config.last_arguments(self.cls_name, args, kwargs))
        self.batchnorm = BatchNorm2d(out_channels, eps, momentum)

    def construct(self, x: Tensor) -> Any:
        return self.batchnorm(super().construct(x))


class _FoldingConv(_QuantConv):
    """A convolution whose weights are quantized with the batch norm's scale in them."""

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
        eps: float = 1e-5,
        momentum: float = 0.997,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        beta_init: Any = "zeros",
        gamma_init: Any = "ones",
        mean_init: Any = "zeros",
        var_init: Any = "ones",
        fake: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        super().__init__(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        self.eps, self.fake = checks.positive("eps", eps), checks.flag("fake", fake)
        self.momentum, shape = checks.number("momentum", momentum, 0, 1), (out_channels,)
        self.gamma = parameter("gamma", gamma_init, shape)
        self.beta = parameter("beta", beta_init, shape)
        self.moving_mean = parameter("moving_mean", mean_init, shape, trainable=False)
        self.moving_variance = parameter("moving_variance", var_init, shape, trainable=False)
        self._configure(args, kwargs)

    def _configure(self, args: Any, kwargs: Any) -> None:
        self._quantize_weights(quant_config.last_arguments(self.cls_name, args, kwargs))

    def _weights(self) -> Any:
        return self.fake_quant_weight(self.weight, folds=True) if self.fake else self.weight

    def _biased(self, y: Tensor) -> Tensor:
        return F.bias_add(y, self.bias) if self.has_bias else y

    def _by_moving_statistics(self, y: Tensor) -> Tensor:
        vectors = self.moving_mean, self.moving_variance, self.gamma, self.beta
        return F.batch_norm(y, *vectors, eps=self.eps)

    def _by_batch(self, y: Tensor, step: Tensor, mark: ops.BatchNormFolding) -> Tensor:
        """Also moves the statistics, until the mark freezes."""
        operands = y, self.gamma, self.beta, self.moving_mean, self.moving_variance, step
        y, mean, variance = map(wrap, mark.emit(*(x._read() for x in operands)))
        count = math.prod(y.shape) // self.out_channels
        unbiased = variance * (count / max(count - 1, 1))
        for moving, sample in ((self.moving_mean, mean), (self.moving_variance, unbiased)):
            moved = moving * self.momentum + sample * (1 - self.momentum)
            moving.set_data(
                F.select(step < mark.freeze, moved, moving) if mark.freeze >= 0 else moved
            )
        return y


class Conv2dBnFoldQuant(_FoldingConv):
    """A second, float convolution gives the batch's statistics, for the first `freeze_bn` steps.

    As in MindSpore, a bias is not scaled by the batch norm.
    """

    def _configure(self, args: Any, kwargs: Any) -> None:
        given = quant_config.last_arguments(self.cls_name, args, kwargs, "freeze_bn")
        self.freeze_bn = checks.whole("freeze_bn", given.pop("freeze_bn", 100000), 0)
        self.step = parameter("step", "zeros", (1,), mstype.int32, trainable=False)
        self._quantize_weights(given)

    def construct(self, x: Tensor) -> Tensor:
        y = self._convolve(x)
        if not self.training:
            return self._biased(self._by_moving_statistics(y))
        freeze = min(self.freeze_bn, _LARGEST_COUNT)
        mark = ops.BatchNormFolding(axis=1, epsilon=self.eps, freeze=freeze, unscaled_bias=True)
        y = self._by_batch(self._biased(y), self.step, mark)
        F.assign_add(self.step, 1)
        return y


Conv2dBatchNormQuant = Conv2dBnFoldQuant


class Conv2dBnFoldQuantOneConv(_FoldingConv):
    """Takes the batch's statistics from the quantized convolution, and never freezes.

    With a learned range it is frozen from the start, and as in MindSpore it then has no bias.
    """

    def construct(self, x: Tensor) -> Tensor:
        if self.fake_quant_weight.mode == LEARNED:
            return self._by_moving_statistics(self._convolve(x))
        y = self._biased(self._convolve(x))
        if not self.training:
            return self._by_moving_statistics(y)
        mark = ops.BatchNormFolding(axis=1, epsilon=self.eps, one_convolution=True)
        return self._by_batch(y, Tensor([0], mstype.int32), mark)


class DenseQuant(_QuantCell):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        activation: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.in_channels = checks.whole("in_channels", in_channels)
        self.out_channels = checks.whole("out_channels", out_channels)
        self.has_bias = checks.flag("has_bias", has_bias)
        shape, outputs = (out_channels, in_channels), out_channels if has_bias else None
        self.weight, self.bias = weight_and_bias(
            shape, outputs, weight_init, bias_init, mstype.float32
        )
        self.activation = _activation(activation)
        given = quant_config.last_arguments(self.cls_name, args, kwargs)
        self.fake_quant_weight = quant_config.weight_quantizer(given, out_channels)

    def construct(self, x: Tensor) -> Any:
        y = F.dense(x, self.fake_quant_weight(self.weight), self.bias if self.has_bias else None)
        return y if self.activation is None else self.activation(y)

    def extend_repr(self) -> str:
        channels = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return f"{channels}, has_bias={self.has_bias}"


publish(globals())
