"""Reads the extents back out of a tensor that was made of them, so that none need be pinned."""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Value
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import Trace, current_frame

_MOVES = (ops.Reshape, ops.Broadcast, ops.Slice, ops.Concat, ops.Constant)
_ARITHMETIC = (ops.Add, ops.Sub, ops.Mul, ops.Neg, ops.FloorDiv)


def listed(value: Value) -> Any:
    """As `contents(value).tolist()`, perhaps with symbolic extents."""
    frame = current_frame()
    is_derived = frame is not None and value in frame.trace.symbols.derived
    found = _extents(frame.trace, value) if frame and is_derived else None
    return (contents(value) if found is None else found).tolist()


def _extents(trace: Trace, value: Value) -> Array | None:
    value = trace.source(value)
    if not value.dtype.is_integer or has_symbols(value.type):
        return None
    if isinstance(known := trace.origin.get(value, value), Known):
        return known.array.astype(object)
    op, result = value.op, np.empty(value.shape, object)
    if isinstance(op, ops.Extent):
        result[()] = op.length
        return result
    if not (value.node and isinstance(op, (*_MOVES, *_ARITHMETIC, ops.Cast))):
        return None
    operands: list[Any] = [_extents(trace, x) for x in value.node.inputs]
    if any(x is None for x in operands):
        return None
    if isinstance(op, _ARITHMETIC):
        function: Any = type(op).function
        function(*operands, out=result)
    else:
        result[...] = operands[0] if isinstance(op, ops.Cast) else op.reference(*operands)
    return result


def is_shape_tensor(item: Any) -> bool:
    """Whether it is a tensor of integers that was made of extents."""
    frame = current_frame()
    if not (frame and is_plain_tensor(item) and item._born_in(frame)):
        return False
    return bool(item._value.dtype.is_integer and item._read() in frame.trace.symbols.derived)
