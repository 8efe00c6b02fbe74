"""Symbols for lengths that Python has worked out, from a tensor's values or from pinned extents.

Such code runs on every call, or for every size. With a symbol for each length, its graphs are equal
all the same, and are compiled once.
"""

import numpy as np

from gradloom.compiler.ir import Array, DType, TensorType, Value
from gradloom.compiler.ir.dims import Dim, symbol
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import Trace, current_frame


def _trace_with_numbers() -> Trace | None:
    """The running trace, if Python has got numbers from it that differ in other traces."""
    frame = current_frame()
    if not (frame and frame.trace.symbols.history):
        return None
    trace = frame.trace
    return trace if trace.single_use or trace.effect or trace.symbols.has_pins else None


def _input(trace: Trace, array: Array, type: TensorType) -> Value:
    value = trace.add_input(Known(array), "counted", lambda _: array, type)
    trace.symbols.derived.add(value)
    trace.symbols.worked_out.append(type.shape)
    return value


def counted(*arrays: Array) -> list[Value]:
    """Arrays of one length, which depends on data, and so is a symbol at once."""
    trace = _trace_with_numbers()
    if trace is None:
        return list(map(Known, arrays))
    count = trace.symbols.count_here(len(arrays[0]))
    types = (TensorType(DType.of(x.dtype), (count, *x.shape[1:])) for x in arrays)
    return [
        _input(trace, np.ascontiguousarray(x), type) if has_symbols(type) else Known(x)
        for x, type in zip(arrays, types, strict=True)
    ]


def shaped_like(source: TensorType, array: Array) -> Value:
    """An array that has an element for each of a tensor's."""
    trace, type = _trace_with_numbers(), TensorType(DType.of(array.dtype), source.shape)
    return _input(trace, array, type) if trace and has_symbols(type) else Known(array)


def adopted(known: Known) -> Value:
    """An array that the script has made, with symbols on the axes that have been seen to change."""
    trace = _trace_with_numbers()
    type = trace.symbols.type_here(known.type) if trace else known.type
    return _input(trace, known.array.copy(), type) if trace and has_symbols(type) else known


def lengths(*numbers: int) -> tuple[Dim, ...]:
    """The same for integers that the script gives as extents or as the bounds of a slice."""
    trace = _trace_with_numbers()
    if trace is None:
        return numbers
    places = [n for n, number in enumerate(numbers) if type(number) is int]
    before = set(trace.symbols.sizes)
    given = TensorType(DType.BOOL, tuple(numbers[n] for n in places))
    trace.symbols.worked_out.append(shape := trace.symbols.type_here(given).shape)
    found = dict(zip(places, shape, strict=True))
    for name in [name for name in trace.symbols.sizes if name not in before]:
        # A graph learns a symbol's value from an input's shape.
        carrier = np.zeros(trace.symbols.sizes[name], bool)
        _input(trace, carrier, TensorType(DType.BOOL, (symbol(name),)))
    return tuple(found.get(n, number) for n, number in enumerate(numbers))
