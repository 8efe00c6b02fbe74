"""Threads and forked processes that call one function, and that can be stopped at any moment."""

import gc
import multiprocessing
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from gradloom.compiler.errors import DataError
from gradloom.runtime.system import forks

T = TypeVar("T")
U = TypeVar("U")

_PATIENCE = 0.4
"""Seconds to wait for running calls. One that is stuck in the user's code is left to itself."""


class ThreadPool(Generic[T, U]):
    """Unlike the standard executor's, these threads cannot keep the process from exiting."""

    def __init__(self, function: Callable[[T], U], count: int) -> None:
        self._tasks: queue.SimpleQueue[tuple[T, Future[U]] | None] = queue.SimpleQueue()
        self._closed, self._fork_depth = False, forks.depth
        self._threads = [
            threading.Thread(target=self._work, args=(call,), name="gradloom-data", daemon=True)
            for call in self._callers(function, count)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, item: T) -> Future[U]:
        future: Future[U] = Future()
        self._tasks.put((item, future))
        return future

    def close(self) -> None:
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + _PATIENCE
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))

    def is_inherited(self) -> bool:
        """Whether the workers are those of the process that this one was forked from."""
        return self._fork_depth != forks.depth

    def _callers(self, function: Callable[[T], U], count: int) -> list[Callable[[T], U]]:
        return [function] * count

    def _work(self, call: Callable[[T], U]) -> None:
        while (task := self._tasks.get()) and not self._closed:
            _settle(call, *task)
            # A failure's traceback leads to the pool's owner, which an idle thread must not keep.
            del task


def _settle(call: Callable[[T], U], item: T, future: Future[U]) -> None:
    try:
        future.set_result(call(item))
    except BaseException as error:
        future.set_exception(error)


class ProcessPool(ThreadPool[T, U]):
    """Each thread hands its items to a child process, which has its own copy of the function."""

    @staticmethod
    def available() -> bool:
        can_fork = "fork" in multiprocessing.get_all_start_methods()
        return can_fork and not multiprocessing.current_process().daemon

    def close(self) -> None:
        for child in () if self.is_inherited() else self._children:
            child.kill()
        super().close()

    def _callers(self, function: Callable[[T], U], count: int) -> list[Callable[[T], U]]:
        self._children = [_Child(function) for _ in range(count)]
        return list(self._children)


class _Child:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=self._serve, args=(function, far_end), daemon=True)
        self._process.start()
        far_end.close()

    def __call__(self, item: Any) -> Any:
        try:
            self._pipe.send(item)
            result, trace = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(_PATIENCE)
            raise DataError(f"a worker process died with status {self._process.exitcode}") from None
        if trace is None:
            return result
        error = DataError(result)
        error.add_note(trace)
        raise error

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def _serve(self, function: Callable[[Any], Any], pipe: Connection) -> None:
        # With the parent's end closed here, the parent's death ends this loop.
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # The parent's garbage is the parent's to finalize.
        gc.freeze()
        with suppress(EOFError, OSError):
            while True:
                item = pipe.recv()
                try:
                    pipe.send((function(item), None))
                except Exception as error:
                    pipe.send((f"{type(error).__name__}: {error}", traceback.format_exc()))
