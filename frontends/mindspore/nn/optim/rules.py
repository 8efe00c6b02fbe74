"""The optimizers. Their accumulators have MindSpore's names, so that checkpoints carry over."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.training import update_rules
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.optim.optimizer import Optimizer
from gradloom.frontends.mindspore.ops import function as F


def _scalar(name: str, value: Any) -> Parameter:
    return Parameter(np.array(value, np.float32), name, requires_grad=False)


def _like(x: Any, weight: Value) -> Value:
    return (
        ops.cast(x._read(), weight.dtype)
        if isinstance(x, Tensor)
        else ops.constant(x, weight.dtype)
    )


def _length(x: Value) -> Value:
    return ops.sqrt(ops.reduce_sum(x * x))


class Momentum(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = _scalar("momentum", checks.number("momentum", momentum))
        self.use_nesterov = checks.flag("use_nesterov", use_nesterov)
        self.params = self.parameters
        self.moments = self.parameters.clone("moments", "zeros")

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.moments]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, moment: Value
    ) -> Sequence[Value]:
        decay = _like(self.momentum, weight)
        return update_rules.momentum(weight, grad, moment, rate, decay, self.use_nesterov)


class SGD(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: Any = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = _scalar("momentum", checks.number("momentum", momentum))
        self.dampening = checks.number("dampening", dampening)
        self.nesterov = checks.flag("nesterov", nesterov)
        if nesterov and (not momentum or dampening):
            raise bad_value("nesterov=True needs a momentum above 0 and no dampening")
        self.accum = self.parameters.clone("accum", "zeros")
        self.stat = self.parameters.clone("stat", "ones")
        """Ones until the first step, which is not dampened."""

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.accum, self.stat]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, accum: Value, first: Value
    ) -> Sequence[Value]:
        decay = _like(self.momentum, weight)
        if self.dampening:
            grad = ops.select((first > 0) | ops.equal(decay, 0), grad, grad * (1 - self.dampening))
        moved = update_rules.momentum(weight, grad, accum, rate, decay, self.nesterov)
        return *moved, ops.full(first.type, 0)


class _Adam(Optimizer):
    def _start(self, beta1: float, beta2: float, eps: float, names: tuple[str, str]) -> None:
        self.beta1 = checks.number("beta1", beta1, 0, 1 - 1e-12)
        self.beta2 = checks.positive("beta2", beta2, below=1)
        self.eps = checks.positive("eps", eps)
        self._moments = tuple(self.parameters.clone(name, "zeros") for name in names)

    def _slots(self) -> Sequence[ParameterTuple]:
        return self._moments

    def _betas(self) -> tuple[float, float]:
        # Rounded first, so that the moments and the bias correction use the same values.
        return float(np.float32(self.beta1)), float(np.float32(self.beta2))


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
        self._lazy = self._lazy or use_lazy
        self.beta1_power, self.beta2_power = (
            _scalar("beta1_power", [1]),
            _scalar("beta2_power", [1]),
        )
        self.moment1, self.moment2 = self._moments
        if use_amsgrad:
            self.vhat = self.parameters.clone("vhat", "zeros")
            self._moments = (*self._moments, self.vhat)

    def _step_sizes(self, rates: list[Tensor]) -> list[Tensor]:
        first = F.assign(self.beta1_power, self.beta1_power * self.beta1)
        second = F.assign(self.beta2_power, self.beta2_power * self.beta2)
        correction = F.reshape(F.sqrt(1 - second) / (1 - first), ())
        return [rate * correction for rate in rates]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, *moments: Value
    ) -> Sequence[Value]:
        moved, mean, square = update_rules.adam(
            weight, grad, moments[0], moments[1], rate, self._betas(), self.eps, self.use_nesterov
        )
        if len(moments) == 2:
            return moved, mean, square
        largest = ops.maximum(moments[2], square)
        return weight - rate * mean / (ops.sqrt(largest) + self.eps), mean, square, largest


class LazyAdam(Adam):
    _lazy = True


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

    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.gradients_centralization(gradients)

    def _shrinkage(self, n: int, weight: Value) -> Value:
        decay = self.weight_decay[n] if self.is_group else self.weight_decay
        if not self.decay_flags[n] or decay == 0:
            return ops.constant(0, weight.dtype)
        return weight * _like(decay(self.global_step[0]) if callable(decay) else decay, weight)


class AdamWeightDecay(_DecoupledAdam):
    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, square: Value
    ) -> Sequence[Value]:
        shrunk = weight - rate * self._shrinkage(n, weight)
        return update_rules.adam(shrunk, grad, mean, square, rate, self._betas(), self.eps)


class Lamb(_DecoupledAdam):
    _names = ("lamb_m", "lamb_v")

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, square: Value
    ) -> Sequence[Value]:
        (beta1, beta2), step = self._betas(), _like(self.global_step[0] + 1, weight)
        mean = update_rules.moving_average(mean, grad, beta1)
        square = update_rules.moving_average(square, grad * grad, beta2)
        deviation = ops.sqrt(square / (1 - ops.Pow()(beta2, step))) + self.eps
        direction = mean / (1 - ops.Pow()(beta1, step)) / deviation + self._shrinkage(n, weight)
        size, length = _length(weight), _length(direction)
        trust = ops.select((size > 0) & (length > 0), ops.minimum(size / length, 10), 1)
        return weight - rate * trust * direction, mean, square


class RMSProp(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.decay, self.epsilon = (
            checks.number("decay", decay),
            checks.positive("epsilon", epsilon),
        )
        self.centered = checks.flag("centered", centered)
        # State, so that changing it does not recompile, but not a parameter in MindSpore's files.
        vars(self)["_momentum"] = _scalar("momentum", checks.number("momentum", momentum))
        if centered:
            self.mg = self.parameters.clone("mean_grad", "zeros")
        self.ms = self.parameters.clone("mean_square", "ones")
        self.moment = self.parameters.clone("moment", "zeros")

    @property
    def momentum(self) -> Any:
        return self._momentum

    @momentum.setter
    def momentum(self, value: Any) -> None:
        self._momentum.set_data(value)

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.moment, self.ms, self.mg] if self.centered else [self.moment, self.ms]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, moment: Value, *averages: Value
    ) -> Sequence[Value]:
        square = update_rules.moving_average(averages[0], grad * grad, self.decay)
        means = [update_rules.moving_average(mean, grad, self.decay) for mean in averages[1:]]
        variance = square - means[0] * means[0] if means else square
        decay = _like(self._momentum, weight)
        moved = update_rules.rmsprop(weight, grad, moment, variance, rate, decay, self.epsilon)
        return *moved, square, *means


class Adagrad(Optimizer):
    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        checks.only_default("Adagrad", update_slots=(update_slots, True))
        self.accum = self.parameters.clone("accum", checks.number("accum", accum))

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.accum]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, total: Value
    ) -> Sequence[Value]:
        return update_rules.adagrad(weight, grad, total, rate)


class Adadelta(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.rho, self.epsilon = (
            checks.number("rho", rho, 0, 1),
            checks.number("epsilon", epsilon),
        )
        self.accum = self.parameters.clone("accum", "zeros")
        self.accum_update = self.parameters.clone("accum_update", "zeros")

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.accum, self.accum_update]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, square: Value, steps: Value
    ) -> Sequence[Value]:
        return update_rules.adadelta(weight, grad, square, steps, rate, self.rho, self.epsilon)


class FTRL(Optimizer):
    _lazy = True

    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: Any = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.lr_power = checks.number("lr_power", lr_power, -np.inf, 0)
        self.l1, self.l2 = checks.number("l1", l1), checks.number("l2", l2)
        self.decay_flags = (True,) * self.param_length
        self.moments = self.parameters.clone(
            "moments", checks.number("initial_accum", initial_accum)
        )
        self.linear = self.parameters.clone("linear", "zeros")

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.moments, self.linear]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, total: Value, linear: Value
    ) -> Sequence[Value]:
        penalties = self.l1, self.l2
        return update_rules.ftrl(weight, grad, total, linear, rate, self.lr_power, penalties)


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
        power = F.reshape(F.assign(self.beta1_power, self.beta1_power * self.beta1), ())
        return [rate / (1 - power) for rate in rates]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, mean: Value, peak: Value
    ) -> Sequence[Value]:
        mean = update_rules.moving_average(mean, grad, self._betas()[0])
        peak = ops.maximum(peak * self.beta2, ops.Abs()(grad))
        return weight - rate * mean / (peak + self.eps), mean, peak


def _is_filter(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Optimizer):
    """Scales each gradient for another optimizer, and takes over its decay and loss scale."""

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 0.001,
        use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_filter,
    ) -> None:
        Cell.__init__(self, auto_prefix=False)
        self.opt, self.parameters = optimizer, optimizer.parameters
        self.epsilon, self.coefficient, self.use_clip = epsilon, coefficient, use_clip
        self.lars_flag = tuple(map(lars_filter, self.parameters))
        self.learning_rate, self.global_step = optimizer.learning_rate, optimizer.global_step
        for name in ("is_group", "param_length", "weight_decay", "decay_flags", "loss_scale"):
            setattr(self, name, getattr(optimizer, name))
        optimizer.decay_flags, optimizer.loss_scale = (False,) * self.param_length, 1.0

    def construct(self, gradients: Sequence[Tensor]) -> Any:
        self._check(gradients)
        columns = self.scale_grad(gradients), self.parameters, self._decays(), self.opt._rates()
        rows = zip(self.lars_flag, *columns, strict=True)
        return self.opt(tuple(self._trusted(*row) if flag else row[0] for flag, *row in rows))

    def _trusted(self, grad: Tensor, weight: Tensor, decay: Any, rate: Tensor) -> Tensor:
        decay = 0 if decay is None else decay
        size, length = F.norm(weight), F.norm(grad)
        trust = self.coefficient * size / (length + size * decay + self.epsilon)
        trust = F.select((size > 0) & (length > 0), trust, 1)
        return F.mul(grad + weight * decay, F.minimum(trust / rate, 1) if self.use_clip else trust)


publish(globals())
