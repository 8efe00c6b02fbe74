"""What the tracer needs of a frontend's tensors."""

from __future__ import annotations

import weakref
from typing import Any, Self

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.tracing.eager.recorder import escaped
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known, SharedArray, unshared
from gradloom.frontends.common.tracing.trace import (
    Frame,
    Restart,
    Strategy,
    current_frame,
    eagerly,
    give_up_regions,
    read_state,
    with_gradient_of,
    write_state,
)
from gradloom.frontends.common.tracing.views import ViewLink
from gradloom.frontends.common.watching.understood import SelfGuarding
from gradloom.runtime import State


class BaseTensor(SelfGuarding):
    """Holds a value, known or symbolic, or else state that outlives every run."""

    _value: Value
    """Only for a tensor that was just made. `_read` knows of views, and of the running trace."""
    _state: State | None = None
    _birthplace: Frame | None = None
    _birthtime = 0
    """The trace's moment then."""
    _is_detached = False
    """Whether it was made where no gradient is recorded, which a view goes on remembering."""
    _view: ViewLink | None = None
    _epoch = 0
    """Counts the times that it has got new memory, which its earlier views do not look at."""
    _unmarked: Self | None = None
    """The tensor that this one stands for, if it only adds a `shard` mark."""
    name: str | None = None

    @staticmethod
    def _wrap(value: Value) -> Any:
        """A plain tensor of the same frontend."""
        raise NotImplementedError

    @staticmethod
    def _has_python_types() -> bool:
        """Whether a number that a condition on such a tensor chooses must stay a Python number."""
        return False

    def _hold(self, value: Value) -> None:
        self._value = unshared(value)
        if frame := current_frame():
            self._birthplace, self._birthtime = frame, frame.trace.moment
            if _loses_its_gradient(value, frame):
                self._value = frame.emit(ops.StopGradient(), [value]).output
                self._is_detached = True
            frame.trace.tensors.append(weakref.ref(self))

    def _share(self, array: Array) -> None:
        self._value = SharedArray(array)

    def _look_through(self, view: ViewLink) -> None:
        self._view, view.stamp = view, view.root._stamp()

    @property
    def _type(self) -> TensorType:
        return (self._state or self._value).type

    def _read(self) -> Value:
        frame = current_frame()
        if self._state:
            if frame:
                frame.trace.observer.read(vars(self), "_state")
            return read_state(self._state, self.name)
        if frame and not self._born_in(frame):
            return frame.trace.outer.read(self, frame)
        if self._view:
            self._catch_up(self._view)
        return self._value

    def _known(self) -> Known:
        """What a plain tensor holds outside any trace."""
        if self._view:
            with eagerly():
                self._catch_up(self._view)
        if not isinstance(self._value, Known):
            raise escaped()
        return self._value

    def _stamp(self) -> Any:
        """Something that differs after each change. Nothing tells of those to a shared array."""
        if frame := current_frame():
            if frame.trace.outer.is_only_behind_views(self):
                return self._value
            return frame.trace.source(frame.read(self._state) if self._state else self._read())
        if self._state:
            return self._state, self._state.stamp()
        return object() if type(self._value) is SharedArray else self._value

    def _catch_up(self, view: ViewLink) -> None:
        if (stamp := view.root._stamp()) != view.stamp and view.follows_root():
            if frame := current_frame():
                frame.trace.outer.note_use_of_root(view.root)
            self._value = unshared(view.of(view.root._read()))
            if frame and self._is_detached:
                self._value = frame.emit(ops.StopGradient(), [self._value]).output
        view.stamp = stamp

    def _write(self, value: Value) -> None:
        """Change the contents, for every holder of this object and of the memory under it."""
        frame, view = current_frame(), self._view
        if frame and frame.trace.merges.involves(self):
            give_up_regions("a tensor that a branch or loop chose is changed in place")
        if self._state:
            write_state(self._state, value, self.name)
        elif value.type != self._type:
            self._replace(value)
        elif view and view.writes_root():
            if frame and not self._born_in(frame):
                frame.trace.outer.note_aliasing()
            view.root._write(view.put(view.root._read(), value))
            if not view.follows_root():
                self._write_own(value)
        else:
            self._write_own(value)

    def _write_own(self, value: Value) -> None:
        frame = current_frame()
        if frame and self._birthplace is not frame and frame.conditional:
            give_up_regions("a branch or loop changes an outer tensor in place")
        if frame and not self._born_in(frame):
            frame.trace.outer.write(self, value)
        elif type(self._value) is SharedArray and self._value.array.flags.writeable:
            self._value.array[...] = contents(value)
        elif frame and _loses_its_gradient(self._value, frame):
            self._value = with_gradient_of(self._value, value)
        else:
            self._value = unshared(value)

    def _replace(self, value: Value) -> None:
        """Give it new memory, which may hold another type."""
        frame = current_frame()
        if frame and self._birthplace is not frame and frame.conditional:
            give_up_regions("a branch or loop changes an outer tensor in place")
        if frame and not self._born_in(frame):
            frame.trace.note_effect("gives a tensor from outside another type")
            frame.trace.single_use = frame.trace.effect or "a tensor is given another type"
            frame.trace.outer.forget(self)
        self._view, self._epoch = None, self._epoch + 1
        self._hold(value)

    def _born_in(self, frame: Frame) -> bool:
        return self._birthplace is not None and self._birthplace.trace is frame.trace

    def _truth(self) -> bool:
        value, frame = self._read(), current_frame()
        can_restart = frame and frame.trace.strategy is Strategy.PLAIN and not frame.trace.is_final
        if can_restart and not isinstance(value, Known):
            raise Restart(Strategy.REGIONS, "a tensor is used as a condition")
        return bool(contents(value))


def _loses_its_gradient(value: Value, frame: Frame) -> bool:
    """Where no gradient is recorded, a new tensor has none, and a changed one keeps its old one."""
    return bool(frame.trace.no_grad) and value.dtype.is_inexact and value in frame.trace.owner


def is_tensor(item: Any) -> bool:
    return isinstance(item, BaseTensor)


def is_plain_tensor(item: Any) -> bool:
    return isinstance(item, BaseTensor) and item._state is None
