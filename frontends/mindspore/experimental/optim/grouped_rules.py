"""The optimizers. Their accumulators have MindSpore's names, so that checkpoints carry over."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.training import update_rules as rules
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.experimental.optim.grouped import Optimizer

_Pair = tuple[float, float]
_State = Sequence[Value]


def _defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's settings, from its `locals()`."""
    return {name: x for name, x in arguments.items() if name not in ("self", "params", "__class__")}


def _unbiasing(beta: float, count: Value) -> Value:
    return 1 - ops.Pow()(beta, count)


# fmt: off
class SGD(Optimizer):
    _slot_names = ("accum", "stat")

    def __init__(
        self, params: Any, lr: Any, momentum: float = 0, dampening: float = 0,
        weight_decay: float = 0.0, nesterov: bool = False, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _initial_value(self, slot: str, settings: dict[str, Any]) -> Any:
        return "ones" if slot == "stat" else "zeros"

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        if not group.momentum:
            return weight - rate * grad, *slots
        settings = group.momentum, group.dampening, group.nesterov
        return rules.dampened_momentum(weight, grad, slots[0], slots[1], rate, *settings)


class Adam(Optimizer):
    _slot_names, _count_name = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"), "state_step"

    def __init__(
        self, params: Any, lr: Any = 1e-3, betas: _Pair = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.0, amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _epsilon(self, eps: float, correction: Value) -> Value | float:
        """What is added to the root of the mean square, before that is corrected."""
        return eps

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        (mean, square, largest), correction = slots, ops.sqrt(_unbiasing(group.betas[1], count))
        rate = rate * correction / _unbiasing(group.betas[0], count)
        settings = rate, group.betas, self._epsilon(group.eps, correction)
        if group.amsgrad:
            return rules.amsgrad(weight, grad, mean, square, largest, *settings)
        return *rules.adam(weight, grad, mean, square, *settings), largest


class AdamW(Adam):
    _decays_gradient = False

    def __init__(
        self, params: Any, lr: Any = 1e-3, betas: _Pair = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.01, amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def _epsilon(self, eps: float, correction: Value) -> Value | float:
        return correction * eps


class Adamax(Optimizer):
    _slot_names = ("exp_avg", "exp_inf")

    def __init__(
        self, params: Any, lr: Any = 2e-3, betas: _Pair = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.0, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        mean = rules.moving_average(slots[0], grad, group.betas[0])
        peak = ops.maximum(slots[1] * group.betas[1], ops.Abs()(grad) + group.eps)
        return weight - rate / _unbiasing(group.betas[0], count) * mean / peak, mean, peak


class NAdam(Optimizer):
    _slot_names = ("exp_avg", "exp_avg_sq", "mu_product")
    _scalar_slots = ("mu_product",)

    def __init__(
        self, params: Any, lr: Any = 2e-3, betas: _Pair = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.0, momentum_decay: float = 4e-3,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _initial_value(self, slot: str, settings: dict[str, Any]) -> Any:
        return "ones" if slot == "mu_product" else "zeros"

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        now, later = (
            (1 - ops.Pow()(0.96, step * group.momentum_decay) * 0.5) * group.betas[0]
            for step in (count, count + 1)
        )
        mean, square = rules.moments(grad, slots[0], slots[1], group.betas)
        product = slots[2] * now
        direction = grad * (1 - now) / (1 - product) + mean * later / (1 - product * later)
        deviation = ops.sqrt(square / _unbiasing(group.betas[1], count)) + group.eps
        return weight - rate * direction / deviation, mean, square, product


class RAdam(Optimizer):
    _slot_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self, params: Any, lr: Any = 1e-3, betas: _Pair = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        """The step is plain momentum until the mean square rests on more than five samples."""
        mean, square = rules.moments(grad, slots[0], slots[1], group.betas)
        correction, most = _unbiasing(group.betas[1], count), 2 / (1 - group.betas[1]) - 1
        samples = most - count * 2 * (1 - correction) / correction
        trust = (samples - 4) * (samples - 2) * most / (samples * (most - 4) * (most - 2))
        adaptive = ops.sqrt(trust * correction) / (ops.sqrt(square) + group.eps)
        step = rate / _unbiasing(group.betas[0], count) * mean
        return weight - step * ops.select(samples > 5, adaptive, 1), mean, square


class Adadelta(Optimizer):
    _slot_names = ("accum", "accum_update")

    def __init__(
        self, params: Any, lr: Any = 1.0, rho: float = 0.9, eps: float = 1e-6,
        weight_decay: float = 0.0, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        return rules.adadelta(weight, grad, slots[0], slots[1], rate, group.rho, group.eps)


class Adagrad(Optimizer):
    _slot_names = ("accum",)

    def __init__(
        self, params: Any, lr: Any = 1e-2, lr_decay: float = 0.0, weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0, eps: float = 1e-10, *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _initial_value(self, slot: str, settings: dict[str, Any]) -> Any:
        return float(settings["initial_accumulator_value"])

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, total: Value
    ) -> _State:
        rate = rate / ((count - 1) * group.lr_decay + 1)
        return rules.adagrad(weight, grad, total, rate, group.eps)


class RMSprop(Optimizer):
    _slot_names = ("mean_grad", "mean_square", "moment")

    def __init__(
        self, params: Any, lr: Any = 1e-2, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0.0, momentum: float = 0.0, centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        mean, square, velocity = slots
        variance = square = rules.moving_average(square, grad * grad, group.alpha)
        if group.centered:
            mean = rules.moving_average(mean, grad, group.alpha)
            variance = square - mean * mean
        step = grad / (ops.sqrt(variance) + group.eps)
        if group.momentum:
            step = velocity = velocity * group.momentum + step
        return weight - rate * step, mean, square, velocity


class Rprop(Optimizer):
    _slot_names = ("prev", "step_size")

    def __init__(
        self, params: Any, lr: Any = 1e-2, etas: _Pair = (0.5, 1.2), step_sizes: _Pair = (1e-6, 50),
        *, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        step = ops.select(ops.equal(count, 1), rate, slots[1])
        return rules.rprop(weight, grad, slots[0], step, group.etas, group.step_sizes)


class ASGD(Optimizer):
    """`ax` holds the averaged weights, and `eta` the rate that a step leaves for the next."""

    _slot_names = ("ax", "eta")
    _scalar_slots = ("eta",)

    def __init__(
        self, params: Any, lr: Any = 1e-2, lambd: float = 1e-4, alpha: float = 0.75,
        t0: float = 1e6, weight_decay: float = 0.0, maximize: bool = False,
    ) -> None:
        super().__init__(params, _defaults(locals()))

    def _update(
        self, group: Any, rate: Value, count: Value, weight: Value, grad: Value, *slots: Value
    ) -> _State:
        average, eta = slots[0], ops.select(ops.equal(count, 1), rate, slots[1])
        schedule = group.lambd, group.alpha, group.t0
        share = rules.averaging_schedule(rate, count - 1, *schedule)[1]
        moved = rules.averaged_sgd(weight, grad, average, eta, share, group.lambd)
        return *moved, rules.averaging_schedule(rate, count, *schedule)[0]
# fmt: on


publish(globals())
