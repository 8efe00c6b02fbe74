"""Schedulers, which set an optimizer's rates.

They compute with tensors, so that `step` may be part of a compiled training step. Most give the
next rate from the present one, which lets several act on one optimizer.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.experimental.optim.grouped import Optimizer
from gradloom.frontends.mindspore.ops import function as F


def _counter(name: str, value: float) -> Parameter:
    return Parameter(np.float32(value), name, requires_grad=False)


def _for_each_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    if isinstance(given, list | tuple) and len(given) != count:
        raise bad_value(f"'{name}' needs a value for each of {count} groups, not {len(given)}")
    return list(given) if isinstance(given, list | tuple) else [given] * count


class _Scheduler:
    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            kind = type(optimizer).__name__
            raise bad_type(
                f"a scheduler needs an optimizer of experimental.optim or mint, not {kind}"
            )
        self.optimizer, self.groups_num = optimizer, len(optimizer.param_groups)
        self._last_lr: list[Parameter] = [group["lr"] for group in optimizer.param_groups]

    def get_last_lr(self) -> list[Tensor]:
        return [rate.value() for rate in self._last_lr]

    def _set_rates(self, rates: Sequence[Any]) -> None:
        for held, rate in zip(self._last_lr, rates, strict=True):
            held.set_data(rate)


class LRScheduler(_Scheduler):
    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"].value())
            elif "initial_lr" not in group:
                raise bad_value(f"to resume, group {number} of the optimizer needs 'initial_lr'")
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = _counter(f"last_epoch_{type(self).__name__}", last_epoch)
        self.step()

    def get_lr(self) -> list[Tensor]:
        factor = self._factor(self.last_epoch.value())
        return [rate * factor for rate in self._last_lr]

    def _get_closed_form_lr(self) -> list[Tensor]:
        factor = self._total_factor(self.last_epoch.value())
        return self.get_lr() if factor is None else [rate * factor for rate in self.base_lrs]

    def _factor(self, epoch: Tensor) -> Any:
        """This epoch's rate over the last one's."""
        earlier = F.where(epoch == 0, 1, self._total_factor(F.maximum(epoch - 1, 0)))
        return F.where(earlier == 0, 1, self._total_factor(epoch) / earlier)

    def _total_factor(self, epoch: Tensor) -> Any:
        """This epoch's rate over the initial one, if a formula gives that."""
        return None

    def step(self, epoch: Any = None) -> bool:
        self.last_epoch.set_data(self.last_epoch + 1 if epoch is None else epoch)
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        return True


# fmt: off
class StepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = checks.whole("step_size", step_size), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Any:
        return F.where((epoch > 0) & (epoch % self.step_size == 0), float(self.gamma), 1.0)

    def _total_factor(self, epoch: Tensor) -> Any:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Any:
        return float(self.gamma) ** F.sum(epoch == Tensor(self.milestones))

    def _total_factor(self, epoch: Tensor) -> Any:
        return float(self.gamma) ** F.sum(epoch >= Tensor(self.milestones))


class ExponentialLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = checks.number("gamma", gamma)
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: Tensor) -> Any:
        return F.where(epoch == 0, 1.0, self.gamma)

    def _total_factor(self, epoch: Tensor) -> Any:
        return self.gamma**epoch


class ConstantLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = checks.number("factor", factor, 0, 1), total_iters
        super().__init__(optimizer, last_epoch)

    def _total_factor(self, epoch: Tensor) -> Any:
        return F.where(epoch < self.total_iters, self.factor, 1.0)


class LinearLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0,
        total_iters: int = 5, last_epoch: int = -1,
    ) -> None:
        self.start_factor = checks.number("start_factor", start_factor, math.ulp(0), 1)
        self.end_factor = checks.number("end_factor", end_factor, 0, 1)
        self.total_iters = checks.whole("total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def _total_factor(self, epoch: Tensor) -> Any:
        done = F.minimum(epoch / self.total_iters, 1)
        return done * (self.end_factor - self.start_factor) + self.start_factor


class PolynomialLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = checks.whole("total_iters", total_iters), power
        super().__init__(optimizer, last_epoch)

    def _total_factor(self, epoch: Tensor) -> Any:
        return (1 - F.minimum(epoch / self.total_iters, 1)) ** self.power


class LambdaLR(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _for_each_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Tensor]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch.value()) for rate, factor in pairs]


class MultiplicativeLR(LambdaLR):
    def get_lr(self) -> list[Tensor]:
        epoch, pairs = self.last_epoch.value(), zip(self._last_lr, self.lr_lambdas, strict=True)
        return [rate * (factor(epoch) if epoch > 0 else 1) for rate, factor in pairs]


def _annealed(rate: Any, least: float, progress: Tensor) -> Tensor:
    return (F.cos(progress * math.pi) + 1) * 0.5 * (rate - least) + least  # type: ignore[no-any-return]


class CosineAnnealingLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = checks.whole("T_max", T_max), eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Tensor]:
        """From the present rate, except just after the lowest, which says nothing of the next."""
        epoch = self.last_epoch.value()
        now, before = (_annealed(1, 0, x / self.T_max) for x in (epoch, F.maximum(epoch - 1, 0)))
        rises = (epoch - 1 - self.T_max) % (2 * self.T_max) == 0
        return [
            F.where(
                rises & (epoch > 0),
                rate + (base - self.eta_min) * now,
                (rate - self.eta_min) * now / before + self.eta_min,
            )
            for rate, base in zip(self._last_lr, self.base_lrs, strict=True)
        ]

    def _get_closed_form_lr(self) -> list[Tensor]:
        return [_annealed(x, self.eta_min, self.last_epoch / self.T_max) for x in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0,
        last_epoch: int = -1,
    ) -> None:
        self.T_0, self.T_mult = checks.whole("T_0", T_0), checks.whole("T_mult", T_mult)
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Tensor]:
        periods, growth = self.last_epoch / self.T_0, self.T_mult
        if growth == 1:
            progress = periods % 1
        else:
            # The periods form a geometric series. Rounding may put a restart just below its power.
            reach = periods * (growth - 1) + 1
            length = float(growth) ** F.floor(F.log(reach) / math.log(growth) + 1e-6)
            progress = (reach / length - 1) / (growth - 1)
        return [_annealed(rate, self.eta_min, progress) for rate in self.base_lrs]


class CyclicLR(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, base_lr: Any, max_lr: Any, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Callable[[Tensor], Any] | None = None, scale_mode: str = "cycle",
        last_epoch: int = -1,
    ) -> None:
        if last_epoch == -1:
            _Scheduler(optimizer)._set_rates(_for_each_group("base_lr", base_lr, optimizer))
        self.max_lrs = _for_each_group("max_lr", max_lr, optimizer)
        self.total_step_size = step_size_up + (step_size_down or step_size_up)
        self.step_up_ratio, self.gamma = step_size_up / self.total_step_size, gamma
        self.mode = mode if scale_fn else checks.choice("mode", mode, _CYCLE_MODES)
        self.scale_fn = scale_fn
        self.scale_mode = checks.choice("scale_mode", scale_mode, ("cycle", "iterations"))
        super().__init__(optimizer, last_epoch)

    def _height(self, cycle: Tensor) -> Any:
        if self.scale_fn:
            return self.scale_fn(cycle if self.scale_mode == "cycle" else self.last_epoch.value())
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 1 if self.mode == "triangular" else 0.5 ** (cycle - 1)

    def get_lr(self) -> list[Tensor]:
        cycle = self.last_epoch // self.total_step_size + 1
        at, top = self.last_epoch % self.total_step_size / self.total_step_size, self.step_up_ratio
        share = F.where(at <= top, at / top, (1 - at) / (1 - top)) * self._height(cycle)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * share for low, high in pairs]


_CYCLE_MODES = ("triangular", "triangular2", "exp_range")


class SequentialLR(_Scheduler):
    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer)
        if any(x.optimizer is not optimizer for x in schedulers):
            raise bad_value("the schedulers of a SequentialLR must all have its optimizer")
        if len(milestones) != len(schedulers) - 1:
            raise bad_value(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones")
        self._schedulers, self.milestones = list(schedulers), list(milestones)
        self.last_epoch = _counter("last_epoch_SequentialLR", last_epoch + 1)
        # Each scheduler has made its first step, which only the first should have.
        self._set_rates([group["initial_lr"] for group in optimizer.param_groups])
        for scheduler in schedulers:
            scheduler.last_epoch.set_data(scheduler.last_epoch - 1)
        schedulers[0].step()

    def step(self) -> bool:
        epoch = int(F.assign_add(self.last_epoch, 1))
        passed = sum(milestone <= epoch for milestone in self.milestones)
        return self._schedulers[passed].step(0 if epoch in self.milestones else None)


class ReduceLROnPlateau(_Scheduler):
    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(optimizer)
        self.mode = checks.choice("mode", mode, ("min", "max"))
        self.threshold_mode = checks.choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.factor, self.eps = checks.positive("factor", factor, below=1), eps
        self.patience, self.threshold, self.cooldown = patience, threshold, cooldown
        self.min_lrs = _for_each_group("min_lr", min_lr, optimizer)
        self.best = math.inf if self.mode == "min" else -math.inf
        self.wait = self.cooldown_counter = self.last_epoch = 0

    def _is_better(self, value: float) -> bool:
        sign, is_relative = 1 if self.mode == "max" else -1, self.threshold_mode == "rel"
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if is_relative else self.best + margin
        return sign * value > sign * bar

    def step(self, metrics: Any) -> bool:
        self.last_epoch, self.wait = self.last_epoch + 1, self.wait + 1
        if self._is_better(float(metrics)):
            self.best, self.wait = float(metrics), 0
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self.wait > self.patience:
            self.cooldown_counter, self.wait = self.cooldown, 0
            for rate, least in zip(self._last_lr, self.min_lrs, strict=True):
                if float(rate) - (lower := max(float(rate) * self.factor, least)) > self.eps:
                    rate.set_data(lower)
        return True
# fmt: on


publish(globals(), "Optimizer")
