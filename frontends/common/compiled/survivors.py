"""Gives values to the tensors that Python still holds after a trace that serves only one call."""

import weakref
from collections.abc import Sequence
from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.outcome import shared_roots
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known, known_value
from gradloom.frontends.common.tracing.trace import Trace
from gradloom.runtime.state.device_array import Stored


class Survivors:
    """They are found by being alive, so it does not matter where the code has put them."""

    def __init__(self, trace: Trace, first_slot: int, *, is_whole: bool) -> None:
        """A trace is not whole if an error has left its regions open."""
        _release_unused_roots(trace)
        self._first_slot, self._known, self._computed = first_slot, list[Any](), list[Any]()
        self.values: list[Value] = []
        self._sizes = trace.symbols.sizes
        for tensor in _alive(trace):
            value = tensor._value
            if not isinstance(value, Known) and trace.can_return(value):
                self._computed.append(tensor)
                self.values.append(value)
            elif isinstance(value, Known) or (is_whole and not trace.owner[value].conditional):
                tensor._value = value if isinstance(value, Known) else Known(contents(value))
                self._known.append(tensor)

    def fill(self, arrays: Sequence[Stored]) -> None:
        for tensor, array in zip(self._computed, arrays[self._first_slot :], strict=True):
            tensor._value = known_value(array)
        for tensor in (*self._known, *self._computed):
            tensor._birthplace = None
            if tensor._view:
                tensor._view.put_in(self._sizes)
                tensor._look_through(tensor._view)


def _alive(trace: Trace) -> list[Any]:
    return list(
        {id(x): x for reference in trace.tensors if (x := reference()) is not None}.values()
    )


def _release_unused_roots(trace: Trace) -> None:
    """A slice of a large result is not to keep the rest of it as a result of the graph."""
    views = [x for x in _alive(trace) if x._view and x._view.is_of_present_memory]
    for tensor in views:
        if trace.can_return(tensor._value) and trace.can_return(tensor._view.root._read()):
            tensor._read()
    kept = set(map(id, shared_roots(views, trace)))
    views = [x for x in views if id(x._view.root) not in kept]
    links = [(weakref.ref(x._view.root), x._view.pattern()) for x in views]
    for tensor in views:
        tensor._view = None
    for tensor, (reference, pattern) in zip(views, links, strict=True):
        if (root := reference()) is not None:
            tensor._view = pattern(root)
