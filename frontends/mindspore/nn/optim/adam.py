"""Adam and its kin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.training import update_rules
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.optim.optimizer import (
    Optimizer,
    _like,
    _plain,
    _scalar,
    _Setting,
)
from gradloom.frontends.mindspore.ops import function as F


def _length(x: Value) -> Value:
    return ops.sqrt(ops.reduce_sum(x * x))


class _Adam(Optimizer):
    def _start(self, beta1: float, beta2: float, eps: float, names: tuple[str, str]) -> None:
        self.beta1 = _Setting(checks.number("beta1", beta1, 0, 1 - 1e-12))
        self.beta2 = _Setting(checks.positive("beta2", beta2, below=1))
        self.eps = _Setting(checks.positive("eps", eps))
        self._moments = tuple(self.parameters.clone(name, "zeros") for name in names)

    def _slots(self) -> Sequence[ParameterTuple]:
        return self._moments

    def _betas(self) -> tuple[float, float]:
        # Rounded first, so that the moments and the bias correction use the same values.
        return float(np.float32(_plain(self.beta1))), float(np.float32(_plain(self.beta2)))


class Adam(_Adam):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._start(beta1, beta2, eps, ("moment1", "moment2"))
        self.use_nesterov = checks.flag("use_nesterov", use_nesterov)
        self._lazy = self.use_lazy = self._lazy or use_lazy
        self.use_locking, self.use_amsgrad, self.use_offload = use_locking, use_amsgrad, use_offload
        self.beta1_power = _scalar("beta1_power", [1])
        self.beta2_power = _scalar("beta2_power", [1])
        self.moment1, self.moment2 = self._moments
        if use_amsgrad:
            self.vhat = self.parameters.clone("vhat", "zeros")
            self._moments = (*self._moments, self.vhat)

    def _step_sizes(self, rates: list[Tensor]) -> list[Tensor]:
        first = F.assign(self.beta1_power, self.beta1_power * _plain(self.beta1))
        second = F.assign(self.beta2_power, self.beta2_power * _plain(self.beta2))
        correction = F.reshape(F.sqrt(1 - second) / (1 - first), ())
        return [rate * correction for rate in rates]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, *moments: Value
    ) -> Sequence[Value]:
        mean, square, *largest = moments
        settings = rate, self._betas(), _plain(self.eps)
        if largest:
            return update_rules.amsgrad(weight, grad, mean, square, largest[0], *settings)
        return update_rules.adam(weight, grad, mean, square, *settings, self.use_nesterov)


class LazyAdam(Adam):
    _lazy = True


class AdamOffload(Adam):
    """Where the moments are kept changes no result."""


class _DecoupledAdam(_Adam):
    """Decay acts on the weight directly, not through the gradient's moments."""

    _names = ("adam_m", "adam_v")

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._start(beta1, beta2, eps, self._names)
        self.moments1, self.moments2 = self._moments


class AdamWeightDecay(_DecoupledAdam):
    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, square: Value
    ) -> Sequence[Value]:
        shrunk = weight - rate * self._shrinkage(n, weight)
        return update_rules.adam(shrunk, grad, mean, square, rate, self._betas(), _plain(self.eps))


class Lamb(_DecoupledAdam):
    _names = ("lamb_m", "lamb_v")

    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.gradients_centralization(gradients)

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, square: Value
    ) -> Sequence[Value]:
        (beta1, beta2), step = self._betas(), _like(self.global_step[0] + 1, weight)
        mean, square = update_rules.moments(grad, mean, square, (beta1, beta2))
        deviation = ops.sqrt(square / (1 - ops.Pow()(beta2, step))) + _plain(self.eps)
        direction = mean / (1 - ops.Pow()(beta1, step)) / deviation + self._shrinkage(n, weight)
        size, length = _length(weight), _length(direction)
        trust = ops.select((size > 0) & (length > 0), ops.minimum(size / length, 10), 1)
        return weight - rate * trust * direction, mean, square


class AdaMax(_Adam):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._start(beta1, beta2, eps, ("moment1", "moment2"))
        self.beta1_power = _scalar("beta1_power", [1])
        self.moment1, self.moment2 = self._moments

    def _step_sizes(self, rates: list[Tensor]) -> list[Tensor]:
        power = F.reshape(F.assign(self.beta1_power, self.beta1_power * _plain(self.beta1)), ())
        return [rate / (1 - power) for rate in rates]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, peak: Value
    ) -> Sequence[Value]:
        return update_rules.adamax(weight, grad, mean, peak, rate, self._betas(), _plain(self.eps))


publish(globals())
