"""Switches a training step to its cheaper form when its batch norms have frozen."""

import math
from collections.abc import Callable, Mapping, Sequence

from gradloom.compiler.ir import Array
from gradloom.runtime.devices.interface import Executable, Wrapper
from gradloom.runtime.state.device_array import Stored
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State

_MOST_COUNTS_IN_A_STEP = 16
"""A step that calls a layer more often than this may switch late."""


class Phased(Wrapper):
    """The unfrozen form is right at any count, so switching late costs only time."""

    def __init__(
        self, compile: Callable[[bool], Executable], points: Mapping[State, int], *, sink: bool
    ) -> None:
        self._compile, self._points = compile, points
        self._is_frozen = not self._steps_to_freeze()
        self._safe_runs, self._version = 0.0, -1
        """For so many runs the counters need not be read, unless something else writes them."""
        super().__init__(compile(self._is_frozen), sink=sink)

    def _steps_to_freeze(self) -> int:
        return max(0, *(count - int(state.view[0]) for state, count in self._points.items()))

    def _counters_version(self) -> int:
        return sum([state.version for state in self._points])

    def _before_run(self) -> None:
        # Reading the counters would wait for a GPU.
        if self._safe_runs >= 1 and self._version == self._counters_version():
            self._safe_runs -= 1
            return
        left = self._steps_to_freeze()
        self._safe_runs = left // _MOST_COUNTS_IN_A_STEP if left else math.inf
        if self._is_frozen != (not left):
            self._wrap(self._compile(not left))
            self._is_frozen = not left

    def _run_once(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        results = super()._run_once(inputs, queue)
        self._version = self._counters_version()
        return results

    def _run_sunk(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        left = self._steps_to_freeze()
        done, results = self._inner.run_steps(min(left or most, most), queue)
        if not 0 < left == done < most:
            return done, results
        self._before_run()
        more, later = self._inner.run_steps(most - done, queue)
        return done + more, later if more else results
