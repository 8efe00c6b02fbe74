"""Selecting and replacing elements under boolean masks."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.statistics import cumulative
from gradloom.frontends.common.tracing.counts import counted
from gradloom.frontends.common.tracing.executables import contents


def masked_fill(x: Value, mask: Operand, value: Operand) -> Value:
    return ops.select(numeric.truth(mask), numeric.as_value(value, x.dtype), x)


def masked_select(x: Value, mask: Value) -> Value:
    """A vector, whose length depends on the mask."""
    shape = numeric.broadcast_shape(x.shape, mask.shape) or (1,)
    return indexing.get_item(ops.broadcast(x, shape), ops.broadcast(numeric.truth(mask), shape))


def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    """The marked places take the source's first elements, in row-major order."""
    shape = numeric.broadcast_shape(x.shape, mask.shape)
    marks = ops.broadcast(numeric.truth(mask), shape)
    places = cumulative.cumulative_sum(marks, dtype=DType.I32) - 1
    message = "masked_scatter: the mask marks more elements than the source has"
    indexing.require_inside(places < source.type.size, message)
    new = ops.Gather()(numeric.flat(ops.cast(source, x.dtype)), ops.reshape(places, shape))
    return ops.select(marks, new, x)


def nonzero(x: Value, as_tuple: bool = False) -> Value | list[Value]:
    """A row of int64 coordinates for each element, or else a vector for each axis."""
    if as_tuple:
        return counted(*np.nonzero(np.atleast_1d(contents(x))))
    return counted(np.argwhere(contents(x)))[0]
