"""The bounded prefetch queue between a dataset and a sunk loop.

A Python thread fills a ring, and native code empties it without the interpreter. Each slot holds a
number that stands for the batch's types, and the address of a table of its columns' addresses.
"""

import os
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array, TensorType
from gradloom.runtime.system import forks

CAPACITY = 64
TAKEN, FILLED, WAKE_LEVEL, WAKE_PIPE, SLOTS = 0, 8, 9, 10, 16
"""Positions in the ring. The consumer's count has a cache line to itself."""
_BUDGET = 16 << 20
"""Bytes to read ahead, though never fewer than two batches."""
_ERROR_GRACE = 0.5
"""Seconds for which a loop may go on with the batches that came before a reader's error."""

_signatures: dict[tuple[TensorType, ...], int] = {}


def signature(types: tuple[TensorType, ...]) -> int:
    with forks.BOOKKEEPING:
        return _signatures.setdefault(types, len(_signatures) + 1)


class BatchQueue:
    """Reads ahead of its consumer, starting when the first batch is asked for.

    The queue takes over each batch's arrays: the source must not write to them afterwards. An
    exception from the source is raised in the consumer.
    """

    def __init__(self, batches: Iterable[Sequence[Array]]) -> None:
        self._feeder = _Feeder(batches)
        self.ring = self._feeder.ring
        self._finalizer = weakref.finalize(self, self._feeder.stop)

    def next_types(self) -> tuple[TensorType, ...]:
        """Wait for the next batch and describe it."""
        return tuple(TensorType.of(column) for column in self._feeder.wait())

    def has_batch(self) -> bool:
        """Whether the next batch has come."""
        return bool(self.ring[FILLED] > self.ring[TAKEN])

    def peek(self) -> Sequence[Array]:
        """Wait for the next batch and show it, leaving it in the queue."""
        return self._feeder.wait()

    def take(self) -> Sequence[Array]:
        self.raise_old_error()
        batch = self._feeder.wait()
        self.ring[TAKEN] += 1
        if self.ring[FILLED] - self.ring[TAKEN] <= self.ring[WAKE_LEVEL]:
            self._feeder.wake()
        return batch

    def raise_old_error(self) -> None:
        """Do not let a queue of slow steps hide that the reader has failed."""
        feeder = self._feeder
        if feeder.error and time.monotonic() > feeder.ended_at + _ERROR_GRACE:
            raise feeder.error

    def close(self) -> None:
        """Stop reading, and close the source if it can be closed."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Feeder:
    """The producer's side. It does not refer to the queue, so that dropping that stops it."""

    def __init__(self, batches: Iterable[Sequence[Array]]) -> None:
        self.ring = np.zeros(SLOTS + 2 * CAPACITY, np.int64)
        self.error: BaseException | None = None
        self.ended_at = 0.0
        self._batches = batches
        self._held: dict[int, tuple[list[Array], Array]] = {}
        self._changed = threading.Condition()
        self._stopped, self._fork_depth = False, forks.depth
        self._thread = threading.Thread(target=self._feed, name="gradloom-prefetch", daemon=True)
        # Native code cannot signal a Python condition, but it can write to a pipe.
        self._sleep_pipe, self._wake_pipe = os.pipe()
        os.set_blocking(self._wake_pipe, False)
        self.ring[WAKE_PIPE] = self._wake_pipe
        for end in (self._sleep_pipe, self._wake_pipe):
            weakref.finalize(self, os.close, end).atexit = False

    def wait(self) -> list[Array]:
        if self._fork_depth != forks.depth:
            raise GradloomError("a forked process cannot go on with its parent's dataset queue")
        with self._changed:
            if self._stopped:
                raise GradloomError("the dataset queue is closed")
            if self._thread.ident is None:
                self._thread.start()
            while self.ring[TAKEN] == self.ring[FILLED]:
                if self.ended_at:
                    raise self.error or GradloomError("the dataset has no more batches")
                self._changed.wait()
            return self._held[int(self.ring[TAKEN])][0]

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._wake_pipe, b".")

    def stop(self) -> None:
        self._stopped = True
        self.wake()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            # A source that is stuck in the user's code is left behind rather than waited for.
            self._thread.join(_ERROR_GRACE)

    def _feed(self) -> None:
        source = None
        try:
            source = iter(self._batches)
            for batch in source:
                self._sleep_while_full(self._put(batch))
                if self._stopped:
                    break
        except BaseException as error:
            self.error = error
        finally:
            with self._changed:
                self.ended_at = time.monotonic()
                self._changed.notify_all()
            if close := getattr(source, "close", None):
                close()

    def _put(self, batch: Sequence[Array]) -> int:
        """Publish a batch, and say how many of its size the queue may hold."""
        columns = [np.asarray(column, order="C") for column in batch]
        table = np.array([column.ctypes.data for column in columns], np.int64)
        depth = min(max(_BUDGET // max(sum(c.nbytes for c in columns), 1), 2), CAPACITY)
        number = int(self.ring[FILLED])
        slot = SLOTS + 2 * (number % CAPACITY)
        self.ring[slot] = signature(tuple(TensorType.of(column) for column in columns))
        self.ring[slot + 1] = table.ctypes.data
        self.ring[WAKE_LEVEL] = depth // 2
        with self._changed:
            while self._held and (oldest := next(iter(self._held))) < self.ring[TAKEN]:
                del self._held[oldest]
            self._held[number] = columns, table
            self.ring[FILLED] = number + 1
            self._changed.notify_all()
        return depth

    def _sleep_while_full(self, depth: int) -> None:
        while not self._stopped and self.ring[FILLED] - self.ring[TAKEN] >= depth:
            os.read(self._sleep_pipe, 4096)
