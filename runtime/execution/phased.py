"""Switches a training step to its cheaper form when its batch norms have frozen."""

from collections.abc import Callable, Mapping

from gradloom.compiler.ir import Array
from gradloom.runtime.devices.interface import Executable, Wrapper
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State


class Phased(Wrapper):
    """The unfrozen form is right at any count, so switching late costs only time."""

    def __init__(
        self, compile: Callable[[bool], Executable], points: Mapping[State, int], *, sink: bool
    ) -> None:
        self._compile, self._points = compile, points
        self._is_frozen = not self._steps_to_freeze()
        super().__init__(compile(self._is_frozen), sink=sink)

    def _steps_to_freeze(self) -> int:
        return max(0, *(count - int(state.view[0]) for state, count in self._points.items()))

    def _before_run(self) -> None:
        if self._is_frozen != (is_frozen := not self._steps_to_freeze()):
            self._wrap(self._compile(is_frozen))
            self._is_frozen = is_frozen

    def _run_sunk(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        left = self._steps_to_freeze()
        done, results = self._inner.run_steps(min(left or most, most), queue)
        if not 0 < left == done < most:
            return done, results
        self._before_run()
        more, later = self._inner.run_steps(most - done, queue)
        return done + more, later if more else results
