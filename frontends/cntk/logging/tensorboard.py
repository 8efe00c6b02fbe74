"""Writes scalars to an event file that TensorBoard reads."""

from __future__ import annotations

import functools
import os
import time
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk.logging.progress_writer import (
    ProgressWriter,
    Span,
    average,
    average_over,
)
from gradloom.frontends.common.script.location import at_script, bad_usage, unsupported
from gradloom.frontends.common.training.messages import message_class
from gradloom.runtime.data.readers.tfrecord import framed

_LAYOUT = {
    "Event": {
        1: "wall_time double",
        2: "step int64",
        3: "file_version string",
        5: "summary Summary",
    },
    "Summary": {1: "value Scalar*"},
    "Scalar": {1: "tag string", 2: "simple_value float"},
}


@functools.cache
def _event_class() -> Any:
    return message_class("Event", _LAYOUT)


def _record(**fields: Any) -> bytes:
    """An event in its frame."""
    event: bytes = _event_class()(wall_time=time.time(), **fields).SerializeToString()
    return framed(event)


class TensorBoardProgressWriter(ProgressWriter):
    """Only rank 0 writes. The model's graph is not recorded."""

    def __init__(
        self,
        freq: int | None = None,
        log_dir: str | os.PathLike[str] = ".",
        rank: int | None = None,
        model: Any = None,
    ) -> None:
        super().__init__(freq)
        if model is not None and not rank:
            notice(at_script("TensorBoardProgressWriter records values, but no graph for model="))
        name = f"events.out.tfevents.{int(time.time())}.{os.getpid()}"
        self._path = None if rank else Path(log_dir, name).absolute()
        self.closed = False

    def write_value(self, name: str, value: float, step: int) -> None:
        if self.closed:
            raise bad_usage("this TensorBoardProgressWriter is closed")
        if self._path is None:
            return
        scalar = {"tag": str(name), "simple_value": float(value)}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # One append for each record, so that a reader never meets half of one.
        with self._path.open("ab") as file:
            version = b"" if file.tell() else _record(step=0, file_version="brain.Event:2")
            file.write(version + _record(step=int(step), summary={"value": [scalar]}))

    def write_image(self, name: str, data: Any, step: int) -> None:
        raise unsupported("TensorBoardProgressWriter.write_image")

    def flush(self) -> None:
        """Every value is in the file as soon as it is written."""

    def close(self) -> None:
        self.closed = True

    def on_write_training_update(
        self, samples: Span, updates: Span, aggregate_loss: Span, aggregate_metric: Span
    ) -> None:
        step = self.total_training_updates()
        self.write_value("minibatch/avg_loss", average_over(aggregate_loss, samples), step)
        self.write_value("minibatch/avg_metric", average_over(aggregate_metric, samples), step)

    def on_write_training_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_loss: float,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        self.write_value("summary/avg_loss", average(aggregate_loss, samples), summaries)
        self.write_value("summary/avg_metric", average(aggregate_metric, samples), summaries)

    def on_write_test_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        metric = average(aggregate_metric, samples)
        if step := self.total_training_updates():
            self.write_value("minibatch/test_avg_metric", metric, step)
        else:
            self.write_value("summary/test_avg_metric", metric, summaries)
