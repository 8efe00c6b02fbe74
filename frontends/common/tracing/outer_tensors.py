"""The tensors that existed before a trace began. The code gets the objects themselves.

The trace keeps what they hold meanwhile, so that another thread may go on using them.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gradloom.compiler import ops
from gradloom.compiler.ir import TensorType, Value
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.known import Known, SharedArray, input_maker
from gradloom.frontends.common.watching.watcher import MOST_BYTES
from gradloom.runtime.devices import selected_device

if TYPE_CHECKING:
    from gradloom.frontends.common.tracing.trace import Frame, Trace


class OuterTensors:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.bound: list[Any] = []
        """The tensors of `CallValues`. Their contents are inputs; any other's are constant."""
        self.arguments: list[Any] = []
        """The first of them."""
        self.finders: list[Callable[[], Any]] = []
        """How a later call finds those of them that are not arguments."""
        self.varying: Container[Any] = ()
        """The ids of tensors and arrays whose contents have been seen to change."""
        self.written: dict[int, tuple[Any, Value]] = {}
        self._inputs: dict[int, Value] = {}
        self._numbers: dict[int, int] = {}
        self._types: dict[int, tuple[Any, TensorType]] = {}

    def bind(self, tensor: Any, find: Callable[[], Any] | None = None) -> None:
        self._numbers.setdefault(id(tensor), len(self.bound))
        self.bound.append(tensor)
        self.finders += [find] if find else []

    def bind_argument(self, tensor: Any, param: Value) -> None:
        self.bind(tensor)
        self.arguments.append(tensor)
        self._inputs.setdefault(id(tensor), param)
        self._types.setdefault(id(tensor), (tensor, param.type))

    def type_of(self, tensor: Any) -> TensorType:
        """One whose shape has been seen to change gets symbols, and so is an input."""
        if id(tensor) not in self._types:
            type = self._trace.symbols.type_here(tensor._value.type)
            self._types[id(tensor)] = tensor, type
            if has_symbols(type):
                self.input_for(tensor)
        return self._types[id(tensor)][1]

    def bound_types(self) -> list[TensorType]:
        """A tensor that the code has not looked at keeps its numbers."""
        return [self._types.get(id(x), (x, x._value.type))[1] for x in self.bound]

    def number(self, tensor: Any) -> int:
        if id(tensor) not in self._numbers:
            self._trace.observer.reach(tensor)
            self.bind(tensor, lambda: tensor)
        return self._numbers[id(tensor)]

    def read(self, tensor: Any, frame: Frame) -> Value:
        if id(tensor) in self.written:
            return self.written[id(tensor)][1]
        self.type_of(tensor)
        view, is_bound = tensor._view, id(tensor) in self._numbers
        if view and self._may_be_stale(view, is_bound, frame) and view.follows_root():
            return self._through(view, is_bound)
        if not is_bound:
            self._trace.observer.reach(tensor)
            if not self._varies(tensor):
                return self._constant(tensor)
        return self.input_for(tensor)

    def input_for(self, tensor: Any) -> Value:
        if id(tensor) not in self._inputs:
            number, as_input = self.number(tensor), input_maker(selected_device())
            self._inputs[id(tensor)] = self._trace.add_input(
                Known(tensor._known().array.copy()),
                "captured",
                lambda call: as_input(call.tensors[number]._known()),
                self._types[id(tensor)][1],
            )
        return self._inputs[id(tensor)]

    def write(self, tensor: Any, value: Value) -> None:
        self.written[id(tensor)] = tensor, value

    @contextmanager
    def holding(self, tensors: Sequence[Any], values: Sequence[Value]) -> Iterator[None]:
        """The block reads these values from the tensors, until it writes others."""
        before = dict(self.written)
        for tensor, value in zip(tensors, values, strict=True):
            self.write(tensor, value)
        try:
            yield
        finally:
            for tensor, value in zip(tensors, values, strict=True):
                if self.written.get(id(tensor), (tensor, None))[1] is value:
                    self.forget(tensor)
                    if id(tensor) in before:
                        self.write(*before[id(tensor)])

    def forget(self, tensor: Any) -> None:
        self.written.pop(id(tensor), None)

    def note_aliasing(self) -> None:
        """Another call's views may look at other parts, or at other tensors."""
        reason = "a tensor and a view of it are both in use, and one is changed in place"
        self._trace.single_use = self._trace.single_use or at_script(reason)

    def note_use_of_root(self, root: Any) -> None:
        """Another call's tensors may have another root, or other strides in it."""
        if self._has_bound_view(root):
            self.note_aliasing()

    def is_only_behind_views(self, tensor: Any) -> bool:
        """Such as the array that an argument is a slice of. The trace is not to depend on it."""
        is_shared = not tensor._state and type(tensor._value) is SharedArray
        is_used = id(tensor) in self._types or id(tensor) in self.written
        return is_shared and not is_used and self._has_bound_view(tensor)

    def _has_bound_view(self, root: Any) -> bool:
        return any(x._view and x._view.root is root for x in self.bound)

    def check_aliasing(self) -> None:
        """For the end of a trace. A write may have reached a root through a view of a view."""
        states = self._trace.root.written
        roots = [x._view.root for x in self.bound if x._view]
        if any(id(root) in self.written or root._state in states for root in roots):
            self.note_aliasing()

    def _may_be_stale(self, view: Any, is_bound: bool, frame: Frame) -> bool:
        """A bound view is brought up to date when the call starts."""
        if not is_bound:
            self._trace.observer.reach(view.root)
        if view.root._state:
            return not is_bound or frame.has_written(view.root._state)
        if is_bound:
            return id(view.root) in self.written
        return view.root._read() is not view.stamp

    def _through(self, view: Any, is_bound: bool) -> Value:
        if is_bound:
            self.note_aliasing()
        self._trace.observer.read(vars(view.root), "_epoch")
        root = view.root._read()
        value: Value = view.of(ops.stop_gradient(root) if view.root._state else root)
        return value

    def _varies(self, tensor: Any) -> bool:
        value = tensor._value
        if id(vars(tensor)) in self.varying:
            return True
        is_shared = isinstance(value, SharedArray)
        return is_shared and (id(value.array) in self.varying or value.type.nbytes > MOST_BYTES)

    def _constant(self, tensor: Any) -> Value:
        value: Value = tensor._value
        self._trace.observer.read(vars(tensor), "_value")
        if not isinstance(value, SharedArray):
            return value
        self._trace.observer.reach(value.array)
        return Known(value.array.copy())
