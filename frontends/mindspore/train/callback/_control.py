"""Callbacks that steer a run."""

import math
from collections.abc import Callable
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore.train.callback._callback import Callback, RunContext
from gradloom.frontends.mindspore.train.callback._monitors import _loss_in


def _constant_rate(args: Any) -> Parameter:
    rate = (args.optimizer or args.train_network.optimizer).learning_rate
    if not isinstance(rate, Parameter):
        raise bad_value("this callback needs an optimizer with one constant learning rate")
    return rate


class LearningRateScheduler(Callback):
    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def on_train_step_end(self, run_context: RunContext) -> None:
        args = run_context.original_args()
        rate = _constant_rate(args)
        rate.set_data(float(self.learning_rate_function(float(rate), args.cur_step_num)))


class _Watcher(Callback):
    """Counts the epochs since a metric last improved."""

    def __init__(self, monitor: str, min_delta: float, patience: int, mode: str) -> None:
        self.monitor, self.min_delta = monitor, abs(min_delta)
        self.patience = checks.whole("patience", patience, 0)
        mode = checks.choice("mode", mode, ("auto", "min", "max"))
        self._sign = -1 if mode == "max" or (mode == "auto" and "acc" in monitor.lower()) else 1

    def on_train_begin(self, run_context: RunContext) -> None:
        self.wait, self.best = 0, self._sign * math.inf

    def _improved(self, args: Any) -> bool | None:
        """None if the metric is not there."""
        facts = {"loss": _loss_in(args.net_outputs), **args.get("eval_results", {})}
        current = facts.get(self.monitor, facts["loss"] if self.monitor == "eval_loss" else None)
        if current is None:
            notice(f"there is no metric '{self.monitor}' to watch, only {', '.join(facts)}")
            return None
        improved = bool(self._sign * (self.best - current) > self.min_delta)
        self.best, self.wait = (current, 0) if improved else (self.best, self.wait + 1)
        return improved


class EarlyStopping(_Watcher):
    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, min_delta, patience, mode)
        self.verbose, self.baseline, self.restore_best_weights = (
            verbose,
            baseline,
            restore_best_weights,
        )
        self.stopped_epoch = 0
        self._best_values: list[tuple[Parameter, Any]] = []

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self.best = self.best if self.baseline is None else self.baseline

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        args = run_context.original_args()
        improved = self._improved(args)
        if improved and self.restore_best_weights:
            self._best_values = [(x, x.asnumpy()) for x in args.train_network.get_parameters()]
        if improved is False and self.wait >= self.patience:
            self.stopped_epoch = args.cur_epoch_num
            run_context.request_stop()
            for parameter, value in self._best_values:
                parameter.set_data(value)
            if self.verbose:
                print(f"Stopped early, after epoch {self.stopped_epoch}")


class ReduceLROnPlateau(_Watcher):
    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, min_delta, patience, mode)
        self.factor = checks.positive("factor", factor, below=1)
        self.verbose, self.cooldown, self.min_lr, self._resting = verbose, cooldown, min_lr, 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        args = run_context.original_args()
        improved = self._improved(args)
        if self._resting:
            self._resting, self.wait = self._resting - 1, 0
        elif improved is False and self.wait >= self.patience:
            rate = _constant_rate(args)
            rate.set_data(max(float(rate) * self.factor, min(self.min_lr, float(rate))))
            self._resting, self.wait = self.cooldown, 0
            if self.verbose:
                print(f"Learning rate lowered to {float(rate):g} after epoch {args.cur_epoch_num}")


publish(globals())
