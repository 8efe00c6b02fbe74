"""Learning rates as lists, with an entry for each step."""

import math
from collections.abc import Sequence

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish


def _epochs(total_step: int, step_per_epoch: int) -> list[int]:
    steps = range(checks.whole("total_step", total_step))
    return [step // checks.whole("step_per_epoch", step_per_epoch) for step in steps]


def _periods(total_step: int, step_per_epoch: int, decay_epoch: int, is_stair: bool) -> list[float]:
    checks.whole("decay_epoch", decay_epoch)
    epochs = _epochs(total_step, step_per_epoch)
    return [epoch // decay_epoch if is_stair else epoch / decay_epoch for epoch in epochs]


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    if len(milestone) != len(learning_rates) or list(milestone) != sorted(milestone):
        raise bad_value("'milestone' must increase, and have an entry for each learning rate")
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates, strict=True):
        rates += [rate] * (checks.whole("milestone", end) - len(rates))
    return rates


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate * decay_rate**period for period in periods]


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate * math.exp(-decay_rate * decay_epoch * period) for period in periods]


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, is_stair)
    return [learning_rate / (1 + decay_rate * period) for period in periods]


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    shares = (min(period, 1) for period in _periods(total_step, step_per_epoch, decay_epoch, False))
    return [min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * share)) / 2 for share in shares]


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, decay_epoch, False)
    shares = (p / max(math.ceil(p), 1) if update_decay_epoch else min(p, 1) for p in periods)
    return [
        (learning_rate - end_learning_rate) * (1 - x) ** power + end_learning_rate for x in shares
    ]


def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    periods = _periods(total_step, step_per_epoch, warmup_epoch, False)
    return [learning_rate * min(period, 1) for period in periods]


publish(globals())
