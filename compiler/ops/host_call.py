"""A call from a compiled graph to a Python function."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakValueDictionary

from gradloom.compiler.errors import CheckError, UnsupportedError
from gradloom.compiler.ir import Array, Host, Node, TensorType, located, register_op
from gradloom.compiler.ops.effects import HostOp

_numbers = itertools.count()
_functions: WeakValueDictionary[str, HostFunction] = WeakValueDictionary()
_Record = dict[str, list[list[Array]]]
_record: ContextVar[_Record | None] = ContextVar("record", default=None)


@contextmanager
def recording_host_calls() -> Iterator[_Record]:
    """Keeps the results of each function's calls, so that a step can be replayed without them."""
    record: _Record = {}
    token = _record.set(record)
    try:
        yield record
    finally:
        _record.reset(token)


class HostFunction:
    """Gives a function a name that graphs can call it by, for as long as this object lives."""

    def __init__(self, function: Callable[..., Sequence[Array]]) -> None:
        self.function, self.name = function, f"host{next(_numbers)}"
        _functions[self.name] = self


@register_op("host_call")
class HostCall(HostOp):
    """The function is lent its operands, and must copy any that it keeps."""

    function: str
    types: tuple[TensorType, ...]
    effectful = True

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        return self.types

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        if self.function not in _functions:
            reason = f"'{self.function}' is a Python function of the process that traced this graph"
            raise UnsupportedError(located(node.location, reason))
        results = _functions[self.function].function(*inputs)
        if tuple(map(TensorType.of, results)) != self.types:
            raise CheckError(located(node.location, f"'{self.function}' gave other types"))
        if (record := _record.get()) is not None:
            record.setdefault(self.function, []).append([array.copy() for array in results])
        return results
