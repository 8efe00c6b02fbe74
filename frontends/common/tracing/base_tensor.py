"""What the tracer needs of a frontend's tensors."""

from __future__ import annotations

from typing import Any, Self

from gradloom.compiler.ir import TensorType, Value
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.guards import SelfGuarding
from gradloom.frontends.common.tracing.trace import (
    Frame,
    Known,
    Restart,
    Strategy,
    current_frame,
    give_up_regions,
    read_state,
    write_state,
)
from gradloom.runtime import State


class BaseTensor(SelfGuarding):
    """Holds a value, known or symbolic, or else state that outlives every run."""

    _value: Value
    _state: State | None = None
    _birthplace: Frame | None = None
    _unmarked: Self | None = None
    """The tensor that this one stands for, if it only adds a `shard` mark."""
    name: str | None = None

    @staticmethod
    def _wrap(value: Value) -> Any:
        """A plain tensor of the same frontend."""
        raise NotImplementedError

    def _hold(self, value: Value) -> None:
        self._value = value
        if frame := current_frame():
            self._birthplace = frame

    @property
    def _type(self) -> TensorType:
        return (self._state or self._value).type

    def _read(self) -> Value:
        frame = current_frame()
        if frame and not self._born_in(frame):
            frame.trace.guards.entry(vars(self), "_state" if self._state else "_value")
        return read_state(self._state, self.name) if self._state else self._value

    def _write(self, value: Value) -> None:
        """Replace the contents, for every holder of this object."""
        if self._state:
            write_state(self._state, value, self.name)
            return
        frame = current_frame()
        if frame and self._birthplace is not frame:
            if frame.conditional:
                give_up_regions("a branch or loop changes an outer tensor in place")
            if not self._born_in(frame):
                trace = frame.trace
                trace.single_use = at_script("a tensor from outside is changed in place")
                trace.escapees.append(self)
                trace.note_assignment(vars(self), "_value")
        self._value = value

    def _born_in(self, frame: Frame) -> bool:
        return self._birthplace is not None and self._birthplace.trace is frame.trace

    def _truth(self) -> bool:
        value, frame = self._read(), current_frame()
        if frame and frame.trace.strategy is Strategy.PLAIN and not isinstance(value, Known):
            raise Restart(Strategy.REGIONS, "a tensor is used as a condition")
        return bool(contents(value))


def is_tensor(item: Any) -> bool:
    return isinstance(item, BaseTensor)
