"""Learning rates as cells that take the step."""

import math

from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.ops import function as F


def _steps(name: str, count: int) -> int:
    """The step is divided by it, so 0 would make the rate NaN."""
    checks.positive(name, count)
    return count


class LearningRateSchedule(Cell):
    """A subclass defines `construct(global_step)`."""


class _PeriodicDecay(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps = _steps("decay_steps", decay_steps)
        self.is_stair = is_stair

    def _periods(self, step: Tensor) -> Tensor:
        return F.floor(step / self.decay_steps) if self.is_stair else step / self.decay_steps


class ExponentialDecayLR(_PeriodicDecay):
    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * F.pow(self.decay_rate, self._periods(global_step))


class NaturalExpDecayLR(_PeriodicDecay):
    def construct(self, global_step: Tensor) -> Tensor:
        steps = self.decay_steps * self._periods(global_step)
        return self.learning_rate * F.exp(-self.decay_rate * steps)


class InverseDecayLR(_PeriodicDecay):
    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(global_step))


class CosineDecayLR(LearningRateSchedule):
    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.decay_steps = _steps("decay_steps", decay_steps)
        self.min_lr, self.max_lr = min_lr, max_lr

    def construct(self, global_step: Tensor) -> Tensor:
        share = F.minimum(global_step / self.decay_steps, 1)
        return self.min_lr + (self.max_lr - self.min_lr) / 2 * (1 + F.cos(math.pi * share))


class PolynomialDecayLR(LearningRateSchedule):
    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps = _steps("decay_steps", decay_steps)
        self.power, self.update_decay_steps = power, update_decay_steps

    def construct(self, global_step: Tensor) -> Tensor:
        periods = global_step / self.decay_steps
        if self.update_decay_steps:
            periods = periods / F.maximum(F.ceil(periods), 1)
        left = F.pow(1 - F.minimum(periods, 1), self.power)
        return (self.learning_rate - self.end_learning_rate) * left + self.end_learning_rate


class WarmUpLR(LearningRateSchedule):
    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.warmup_steps = _steps("warmup_steps", warmup_steps)

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * F.minimum(global_step / self.warmup_steps, 1)


publish(globals())
