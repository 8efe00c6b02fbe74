"""Switches a training step to its cheaper form when its batch norms have frozen."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.devices.interface import Executable, Statistics
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State


class Phased(Executable):
    """The unfrozen form is right at any count, so switching late costs only time."""

    def __init__(
        self, compile: Callable[[bool], Executable], points: Mapping[State, int], *, sink: bool
    ) -> None:
        self._compile, self._points, self._sinks = compile, points, sink
        self._is_frozen = not self._steps_to_freeze()
        self._current = compile(self._is_frozen)
        super().__init__(self._current.graph, (), Statistics())

    @property
    def is_stale(self) -> bool:
        return self._current.is_stale

    def _steps_to_freeze(self) -> int:
        return max(0, *(count - int(state.view[0]) for state, count in self._points.items()))

    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        left = self._steps_to_freeze()
        if self._is_frozen != (not left):
            self._current, self._is_frozen = self._compile(not left), not left
            self.graph = self._current.graph
        if not self._sinks or not 0 < left < inputs[0]:
            return self._current.run(inputs, queue)
        early = self._current.run([np.array(left)], queue)
        if early[0] < left:
            return early
        # If a counter stood still, the rest must not come in ever more pieces.
        rest = self._current.run if self._steps_to_freeze() else self._run
        late = rest([inputs[0] - left], queue)
        return [np.asarray(early[0] + late[0]), *(late if late[0] else early)[1:]]

    def listings(self) -> dict[str, str]:
        return self._current.listings()
