"""Learning rates as cells that take the step."""

import math
from collections.abc import Callable
from typing import Any

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import stateless_layer
from gradloom.frontends.mindspore.ops import function as F


class LearningRateSchedule(Cell):
    """A subclass defines `construct(global_step)`."""


def _schedule(function: Callable[..., Tensor]) -> Any:
    return stateless_layer(function, base=LearningRateSchedule)


def _periods(step: Tensor, length: int, whole: bool) -> Tensor:
    return F.floor(step / length) if whole else step / length


@_schedule
def ExponentialDecayLR(
    step: Tensor,
    *,
    learning_rate: float,
    decay_rate: float,
    decay_steps: int,
    is_stair: bool = False,
) -> Tensor:
    return learning_rate * F.pow(decay_rate, _periods(step, decay_steps, is_stair))


@_schedule
def NaturalExpDecayLR(
    step: Tensor,
    *,
    learning_rate: float,
    decay_rate: float,
    decay_steps: int,
    is_stair: bool = False,
) -> Tensor:
    return learning_rate * F.exp(-decay_rate * decay_steps * _periods(step, decay_steps, is_stair))


@_schedule
def InverseDecayLR(
    step: Tensor,
    *,
    learning_rate: float,
    decay_rate: float,
    decay_steps: int,
    is_stair: bool = False,
) -> Tensor:
    return learning_rate / (1 + decay_rate * _periods(step, decay_steps, is_stair))


@_schedule
def CosineDecayLR(step: Tensor, *, min_lr: float, max_lr: float, decay_steps: int) -> Tensor:
    share = F.minimum(step / decay_steps, 1)
    return min_lr + (max_lr - min_lr) / 2 * (1 + F.cos(math.pi * share))


@_schedule
def PolynomialDecayLR(
    step: Tensor,
    *,
    learning_rate: float,
    end_learning_rate: float,
    decay_steps: int,
    power: float,
    update_decay_steps: bool = False,
) -> Tensor:
    periods = step / decay_steps
    share = periods / F.maximum(F.ceil(periods), 1) if update_decay_steps else F.minimum(periods, 1)
    return (learning_rate - end_learning_rate) * F.pow(1 - share, power) + end_learning_rate


@_schedule
def WarmUpLR(step: Tensor, *, learning_rate: float, warmup_steps: int) -> Tensor:
    return learning_rate * F.minimum(step / warmup_steps, 1)


publish(globals())
