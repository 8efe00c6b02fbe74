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
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.optim.optimizer import (
    Optimizer,
    _like,
    _require_gradients,
    _scalar,
)
from gradloom.frontends.mindspore.ops import function as F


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
    update_slots = True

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
        self.update_slots = checks.flag("update_slots", update_slots)
        self.accum = self.parameters.clone("accum", checks.number("accum", accum))

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.accum]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, total: Value
    ) -> Sequence[Value]:
        return update_rules.adagrad(weight, grad, total, rate, accumulates=self.update_slots)


class ProximalAdagrad(Adagrad):
    _lazy = True

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(params, accum, learning_rate, True, loss_scale, weight_decay)
        self.l1, self.l2 = checks.number("l1", l1), checks.number("l2", l2)

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, total: Value
    ) -> Sequence[Value]:
        return update_rules.proximal_adagrad(weight, grad, total, rate, self.l1, self.l2)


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
        _require_gradients(gradients, self.parameters)
        columns = self.scale_grad(gradients), self.parameters, self._decays(), self.opt._rates()
        rows = zip(self.lars_flag, *columns, strict=True)
        return self.opt(tuple(self._trusted(*row) if flag else row[0] for flag, *row in rows))

    def _trusted(self, grad: Tensor, weight: Tensor, decay: Any, rate: Tensor) -> Tensor:
        decay = F.cast(decay, weight.dtype) if isinstance(decay, Tensor) else decay or 0
        norms = F.norm(weight), F.norm(F.cast(grad, weight.dtype))
        trust = operation(update_rules.trust_ratio)(*norms, decay, self.coefficient, self.epsilon)
        return F.mul(grad + weight * decay, F.minimum(trust / rate, 1) if self.use_clip else trust)


class Rprop(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self.etaminus = checks.positive("etas[0]", etas[0], below=1)
        self.etaplus = checks.number("etas[1]", etas[1], 1)
        self.step_size_min = checks.number("step_sizes[0]", step_sizes[0])
        self.step_size_max = checks.number("step_sizes[1]", step_sizes[1], self.step_size_min)
        self.prev = self.parameters.clone("prev", "zeros")
        self.step_size = self.parameters.clone("step_size", "zeros")

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.prev, self.step_size]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, previous: Value, step: Value
    ) -> Sequence[Value]:
        step = ops.select(ops.equal(_like(self.global_step[0], weight), 0), rate, step)
        factors, limits = (self.etaminus, self.etaplus), (self.step_size_min, self.step_size_max)
        return update_rules.rprop(weight, grad, previous, step, factors, limits)


class ASGD(Optimizer):
    """`ax` holds the averaged weights. `eta` and `mu` are the next step's rate and share."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self.lambd, self.alpha = checks.number("lambd", lambd), checks.number("alpha", alpha)
        self.t0 = checks.number("t0", t0)
        self.mu = ParameterTuple(_scalar(f"mu_{x.name}", 1) for x in self.parameters)
        self.eta = ParameterTuple(_scalar(f"eta_{x.name}", 0) for x in self.parameters)
        self.ax = self.parameters.clone("ax_", "zeros")

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.ax, self.eta, self.mu]

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, average: Value, eta: Value, mu: Value
    ) -> Sequence[Value]:
        count = _like(self.global_step[0] + 1, weight)
        eta = ops.select(ops.equal(count, 1), rate, ops.cast(eta, weight.dtype))
        share = ops.cast(mu, weight.dtype)
        moved = update_rules.averaged_sgd(weight, grad, average, eta, share, self.lambd)
        return *moved, *update_rules.averaging_schedule(
            rate, count, self.lambd, self.alpha, self.t0
        )


publish(globals())
