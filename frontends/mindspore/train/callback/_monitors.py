"""Callbacks that report."""

import math
import time
from typing import Any

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.train.callback._callback import Callback, RunContext


def _loss_in(outputs: Any) -> Any:
    return np.mean(np.asarray(outputs[0] if isinstance(outputs, tuple | list) else outputs))


def _step_in_epoch(args: Any) -> int:
    return int((args.cur_step_num - 1) % args.batch_num + 1)


class LossMonitor(Callback):
    _seen = 0

    def __init__(self, per_print_times: int = 1) -> None:
        self._per_print_times = checks.whole("per_print_times", per_print_times, 0)

    def on_train_begin(self, run_context: RunContext) -> None:
        self._seen = 0
        self.begin(run_context)

    def step_end(self, run_context: RunContext) -> None:
        args, every = run_context.original_args(), self._per_print_times
        loss = _loss_in(args.net_outputs)
        place = f"epoch: {args.cur_epoch_num} step: {_step_in_epoch(args)}"
        if not math.isfinite(loss) and release.is_2("whether LossMonitor stops at a NaN"):
            raise bad_value(f"{place}: the loss is {loss}, so training stops")
        # A sunk call covers many steps, and reports if a multiple was among them.
        seen, self._seen = min(self._seen, args.cur_step_num - 1), args.cur_step_num
        if every and args.cur_step_num // every > seen // every:
            print(f"{place}, loss is {loss!s}", flush=True)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        pass

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        args = run_context.original_args()
        if args.get("metrics"):
            print(f"Eval result: epoch {args.cur_epoch_num}, metrics: {args.metrics}", flush=True)
        self.epoch_end(run_context)


class TimeMonitor(Callback):
    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        checks.only_default("TimeMonitor", data_time=(data_time, False))
        self.data_size, self.epoch_time = data_size, time.time()

    def epoch_begin(self, run_context: RunContext) -> None:
        self.epoch_time = time.time()

    def epoch_end(self, run_context: RunContext) -> None:
        args, total = run_context.original_args(), (time.time() - self.epoch_time) * 1000
        each = total / (args.get("batch_num") or self.data_size or 1)
        if release.is_2("TimeMonitor's wording"):
            mode = args.get("mode", "train").title()
            print(f"{mode} epoch time: {total:5.3f} ms, per step time: {each:5.3f} ms", flush=True)
        else:
            print(f"Epoch time: {total:5.3f}, per step time: {each:5.3f}", flush=True)

    def on_eval_epoch_begin(self, run_context: RunContext) -> None:
        if run_context.original_args().mode == "eval":
            self.epoch_begin(run_context)

    def on_eval_epoch_end(self, run_context: RunContext) -> None:
        if run_context.original_args().mode == "eval":
            self.epoch_end(run_context)


class History(Callback):
    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        args = run_context.original_args()
        self.epoch["epoch"].append(args.cur_epoch_num)
        facts = {"net_output": _loss_in(args.net_outputs), **args.get("metrics", {})}
        for name, value in facts.items():
            self.history.setdefault(name, []).append(value)


class SummaryCollector(Callback):
    def __init__(self, summary_dir: str, *args: Any, **kwargs: Any) -> None:
        notice("summaries for MindInsight are not recorded")


publish(globals())
