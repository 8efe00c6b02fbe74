"""A map that keeps its order, reads a bounded distance ahead, and uses workers where they pay."""

import itertools
import math
import random
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from gradloom.compiler.errors import DataError, failure
from gradloom.runtime.data import draws
from gradloom.runtime.data.pools import ProcessPool, ThreadPool
from gradloom.runtime.data.stream import DerivedStream, Reading, Stream, Sweep
from gradloom.runtime.system import forks

T = TypeVar("T")
U = TypeVar("U")

_TRIAL_ITEMS = 3
_WORTH_A_THREAD, _WORTH_A_PROCESS = 200e-6, 1e-3
"""Seconds that a call must take before handing it over costs less than it saves."""
_BUDGET = 128 << 20
"""Bytes in flight, though never fewer than two items."""


@dataclass(frozen=True)
class Workers:
    count: int = 1
    ahead: int = 0
    """Items in flight. It does not follow `count`, so that neither does the order of effects."""
    processes: bool = False


class ParallelMap(DerivedStream[U], Generic[T, U]):
    """`function` of each item. `describe` names an item's failure, given it and its position.

    The first items are done in the reader's thread, as a trial. The rest stay there if the calls
    are too short to share out, or if they draw from Python's or NumPy's global generator in a
    seeded run, where the order of the calls decides the results.
    """

    def __init__(
        self,
        source: Stream[T],
        function: Callable[[T], U],
        describe: Callable[[T, int], str],
        workers: Workers,
        *,
        salt: int = 0,
    ) -> None:
        super().__init__(source)
        self._function, self._describe = function, describe
        self._workers, self._salt = workers, salt

    def read(self, sweep: Sweep) -> Reading[U]:
        seed = secrets.randbits(64) if sweep.seed is None else sweep.seed
        first_key = ((seed << 8 | self._salt) << 128 | sweep.number) << 64
        step_key, fork_depth = draws.op_key() or seed, forks.depth

        def call(task: tuple[int, T]) -> U:
            position, item = task
            if forks.depth != fork_depth:
                _move_generators(draws.KeySequence(seed, step_key, position))
            return draws.call_with_op_keys(
                draws.KeySequence(step_key, position),
                lambda: draws.call_with_key(first_key + position, self._function, item),
            )

        with ExitStack() as stack:
            tasks = enumerate(stack.enter_context(closing(self.source.read(sweep))))
            trial = _Trial(call, watch_draws=self._workers.count > 1 and sweep.seed is not None)
            for task in itertools.islice(tasks, _TRIAL_ITEMS):
                yield self._result(trial, task)
            ahead = min(self._workers.ahead, max(_BUDGET // trial.most_bytes, 2))
            if pool := self._pool(call, trial, min(self._workers.count, ahead + 1)):
                stack.callback(pool.close)
                yield from self._shared_out(pool, tasks, ahead)
            else:
                for task in _read_ahead(tasks, ahead):
                    yield self._result(call, task)

    def _pool(
        self, call: Callable[[tuple[int, T]], U], trial: "_Trial", count: int
    ) -> ThreadPool[tuple[int, T], U] | None:
        if count == 1 or trial.calls < _TRIAL_ITEMS or trial.drew:
            return None
        if self._workers.processes and ProcessPool.available():
            return ProcessPool(call, count) if trial.seconds > _WORTH_A_PROCESS else None
        return ThreadPool(call, count) if trial.seconds > _WORTH_A_THREAD else None

    def _shared_out(
        self, pool: ThreadPool[tuple[int, T], U], tasks: Iterator[tuple[int, T]], ahead: int
    ) -> Reading[U]:
        started: Iterator[tuple[tuple[int, T], Future[U]]]
        started = ((task, pool.submit(task)) for task in tasks)
        for (position, item), future in _read_ahead(started, ahead):
            if pool.is_inherited():
                raise DataError("a forked process cannot go on with its parent's iterator")
            try:
                result = future.result()
            except Exception as error:
                raise failure(self._describe(item, position), error) from error
            yield result

    def _result(self, call: Callable[[tuple[int, T]], U], task: tuple[int, T]) -> U:
        try:
            return call(task)
        except Exception as error:
            raise failure(self._describe(task[1], task[0]), error) from error


class _Trial:
    """Calls a function, and notes its time, its data's size and its use of global generators."""

    def __init__(self, function: Callable[[Any], Any], *, watch_draws: bool) -> None:
        self._function = function
        self._random_state = _global_random_state if watch_draws else lambda: None
        self.calls, self.seconds, self.most_bytes, self.drew = 0, math.inf, 1, False

    def __call__(self, item: Any) -> Any:
        before, start = self._random_state(), time.perf_counter()
        result = self._function(item)
        self.seconds = min(self.seconds, time.perf_counter() - start)
        self.drew |= self._random_state() != before
        self.most_bytes = max(self.most_bytes, _bytes_in((item, result)))
        self.calls += 1
        return result


def _move_generators(keys: draws.KeySequence) -> None:
    """In a forked worker, which would otherwise repeat the others' numbers."""
    random.seed(keys.take())
    np.random.seed(keys.take() % 2**32)
    for hook in draws.worker_hooks:
        hook(keys.take())


def _bytes_in(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_bytes_in, value.values()))
    if isinstance(value, tuple | list):
        return sum(map(_bytes_in, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _global_random_state() -> object:
    state: Any = np.random.get_state(legacy=False)
    words = [np.asarray(part).tobytes() for part in state["state"].values()]
    return random.getstate(), words, state["has_gauss"]


def _read_ahead(items: Iterator[T], distance: int) -> Iterator[T]:
    """The same items. An error in fetching one comes after those that were fetched before it."""
    window: deque[T] = deque()
    try:
        for item in items:
            window.append(item)
            if len(window) > distance:
                yield window.popleft()
    except Exception:
        yield from window
        raise
    while window:
        yield window.popleft()
