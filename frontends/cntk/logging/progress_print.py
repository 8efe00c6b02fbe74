"""Progress as lines of text, in the form that scripts and their log parsers expect."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradloom.frontends.cntk.logging.progress_writer import (
    NEVER,
    ProgressWriter,
    Span,
    Totals,
    average,
    average_over,
    is_due,
)
from gradloom.frontends.cntk.logging.tensorboard import TensorBoardProgressWriter
from gradloom.frontends.cntk.ops.functions import as_function

__all__ = [
    "ProgressPrinter",
    "ProgressWriter",
    "TensorBoardProgressWriter",
    "TrainingSummaryProgressCallback",
    "log_number_of_parameters",
]

_HEARTBEAT_SECONDS = 10
_TABLE_HEADING = (
    " average      since    average      since      examples",
    "    loss       last     metric       last              ",
    " " + "-" * 54,
)


class ProgressPrinter(ProgressWriter):
    """Is given to a Trainer, or is updated by hand. `freq=0` prints a table instead of lines."""

    def __init__(
        self,
        freq: int | None = None,
        first: int = 0,
        tag: str = "",
        log_to_file: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        gen_heartbeat: bool = False,
        num_epochs: int | None = None,
        test_freq: int | None = None,
        test_first: int = 0,
        metric_is_pct: bool = True,
        distributed_freq: int | None = None,
        distributed_first: int = 0,
        distributed_learner: Any = None,
    ) -> None:
        super().__init__(freq, first, test_freq, test_first, distributed_freq, distributed_first)
        if rank is None and distributed_learner is not None:
            rank = distributed_learner.communicator().current_worker().global_rank
        self.freq, self.first = NEVER if freq is None else freq, first
        self.tag = f"[{tag}] " if tag else ""
        self.rank, self.num_epochs = rank, num_epochs
        self.gen_heartbeat, self.metric_is_pct = gen_heartbeat, metric_is_pct
        self.epochs = self.total_updates = 0
        self._since_start, self._since_last = Totals(), Totals()
        self._epoch_start, self._heartbeat = time.perf_counter(), -math.inf
        self._file: Path | None = None
        if log_to_file is not None:
            self._open_log(os.fspath(log_to_file) + ("" if rank is None else f"rank{rank}"))
        if freq == 0:
            self.log("\n".join(_TABLE_HEADING))

    def _open_log(self, name: str) -> None:
        print(f"Redirecting log to file {name}")
        self._file = Path(name).absolute()
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(f"{name}\n")
        epochs = 300 if self.num_epochs is None else self.num_epochs
        self.log(f"CNTKCommandTrainInfo: train : {epochs}")
        self.log(f"CNTKCommandTrainInfo: CNTKNoMoreCommands_Total : {epochs}")
        self.log("CNTKCommandTrainBegin: train")

    def log(self, message: Any) -> None:
        if self._file is None:
            print(message, flush=True)
            return
        with self._file.open("a") as file:
            print(message, file=file)

    def write(self, key: str, value: float) -> None:
        self.log(f"{key}: {value}")

    def end_progress_print(self, msg: str = "") -> None:
        self.log("CNTKCommandTrainEnd: train")
        if msg and self._file is not None:
            self.log(msg)

    def avg_loss_since_start(self) -> float:
        return average(self._since_start.loss, self._since_start.samples)

    def avg_metric_since_start(self) -> float:
        return average(self._since_start.metric, self._since_start.samples)

    def avg_loss_since_last(self) -> float:
        return average(self._since_last.loss, self._since_last.samples)

    def avg_metric_since_last(self) -> float:
        return average(self._since_last.metric, self._since_last.samples)

    def reset_start(self) -> tuple[float, float, int]:
        totals, self._since_start = self._since_start, Totals()
        return _averages(totals)

    def reset_last(self) -> tuple[float, float, int]:
        totals, self._since_last = self._since_last, Totals()
        return _averages(totals)

    def update(self, loss: float, minibatch_size: int, metric: float | None = None) -> None:
        """Add a minibatch by its averages."""
        for totals in (self._since_start, self._since_last):
            totals.add(minibatch_size, loss * minibatch_size, (metric or 0.0) * minibatch_size)
        self.total_updates += 1
        self.on_training_update_end()
        now, last = self._since_start, self._since_last
        if not is_due(now.updates, self.freq, self.first):
            return
        step = 1 if now.updates <= self.first else self.freq
        self._progress(
            "",
            self.freq,
            (now.samples - last.samples, now.samples),
            (max(now.updates - step, 0), now.updates),
            (now.loss - last.loss, now.loss),
            None if metric is None else (now.metric - last.metric, now.metric),
        )
        self.reset_last()

    def update_with_trainer(self, trainer: Any, with_metric: bool = False) -> None:
        if samples := trainer.previous_minibatch_sample_count:
            metric = trainer.previous_minibatch_evaluation_average if with_metric else None
            self.update(trainer.previous_minibatch_loss_average, samples, metric)

    def epoch_summary(self, with_metric: bool = False) -> tuple[float, float, int] | None:
        """Prints and returns the epoch's average loss and metric, and its samples."""
        self.epochs += 1
        loss, metric, samples = self.reset_start()
        start, self._epoch_start = self._epoch_start, time.perf_counter()
        if self.freq == 0:
            return None
        shown = metric if with_metric else None
        self._summary(self.epochs, samples, loss, shown, self._epoch_start - start)
        return loss, metric, samples

    def on_training_update_end(self) -> None:
        if self.gen_heartbeat and time.monotonic() - self._heartbeat > _HEARTBEAT_SECONDS:
            self._heartbeat = time.monotonic()
            print("PROGRESS: 0.00%", flush=True)

    def on_write_training_update(
        self, samples: Span, updates: Span, aggregate_loss: Span, aggregate_metric: Span
    ) -> None:
        self._progress("", self.freq, samples, updates, aggregate_loss, aggregate_metric)

    def on_write_test_update(self, samples: Span, updates: Span, aggregate_metric: Span) -> None:
        frequency = self._testing.frequency
        self._progress("Evaluation ", frequency, samples, updates, None, aggregate_metric)

    def on_write_distributed_sync_update(
        self, samples: Span, updates: Span, aggregate_metric: Span | None
    ) -> None:
        count = samples[1] - samples[0]
        self.log(f"Distributed training: #Syncs elapsed = {updates[1]}, #Samples elapsed = {count}")

    def on_write_training_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_loss: float,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        if self.freq != 0:
            loss, metric = average(aggregate_loss, samples), average(aggregate_metric, samples)
            self._summary(summaries, samples, loss, metric, elapsed_milliseconds / 1000)

    def on_write_test_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        figures = self._figures(samples, None, average(aggregate_metric, samples))
        self.log(f"Finished Evaluation [{summaries}]: Minibatch[1-{updates}]: {figures};")

    def _figures(self, samples: int, loss: float | None, metric: float | None) -> str:
        parts = [] if loss is None else [f"loss = {loss:.6f}"]
        if metric is not None:
            parts.append(f"metric = {metric:{'.2%' if self.metric_is_pct else '.6f'}}")
        return ", ".join(f"{part} * {samples}" for part in parts)

    def _progress(
        self,
        kind: str,
        frequency: int,
        samples: Span,
        updates: Span,
        loss: Span | None,
        metric: Span | None,
    ) -> None:
        if frequency == 0:
            cells = [cell for span in (loss, metric) for cell in _cells(span, samples)]
            self.log(f" {'   '.join(cells)}    {samples[1]:10d}")
            return
        averages = (
            None if span is None else average_over(span, samples) for span in (loss, metric)
        )
        figures = self._figures(samples[1] - samples[0], *averages)
        self.log(f" {kind}Minibatch[{updates[0] + 1:4d}-{updates[1]:4d}]: {figures};")

    def _summary(
        self, epoch: int, samples: int, loss: float, metric: float | None, seconds: float
    ) -> None:
        of = "" if self.num_epochs is None else f" of {self.num_epochs}"
        speed = f"{seconds:.3f}s ({samples / seconds if seconds else 0:5.1f} samples/s)"
        figures = self._figures(samples, loss, metric)
        self.log(f"Finished Epoch[{epoch}{of}]: {self.tag}{figures} {speed};")


def _averages(totals: Totals) -> tuple[float, float, int]:
    samples = totals.samples
    return average(totals.loss, samples), average(totals.metric, samples), samples


def _cells(total: Span | None, samples: Span) -> list[str]:
    if total is None:
        return [" " * 8] * 2
    return [f"{x:8.3g}" for x in (average(total[1], samples[1]), average_over(total, samples))]


class TrainingSummaryProgressCallback(ProgressWriter):
    """Calls `callback(epoch index, loss, metric, samples)` with each summary's totals."""

    def __init__(self, epoch_size: int, callback: Callable[[int, float, float, int], Any]) -> None:
        super().__init__()
        self.epoch_size, self._callback = epoch_size, callback

    def on_write_training_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_loss: float,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        self._callback(summaries - 1, aggregate_loss, aggregate_metric, samples)


def log_number_of_parameters(model: Any, trace_level: int = 0) -> None:
    parameters = as_function(model).parameters
    known = all(extent >= 0 for parameter in parameters for extent in parameter.shape)
    count = sum(math.prod(parameter.shape) for parameter in parameters)
    amount = f"{count} parameters" if known else "so far unspecified number of parameters"
    print(f"Training {amount} in {len(parameters)} parameter tensors.")
    if trace_level > 0:
        for parameter in parameters:
            print(f"\t{parameter.shape}")
