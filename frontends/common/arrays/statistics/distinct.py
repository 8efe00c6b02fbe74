"""Distinct elements and sets. Their number depends on the data, so these functions read values."""

from typing import Literal, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.tracing.counts import counted, shaped_like
from gradloom.frontends.common.tracing.executables import contents

Order = Literal["sorted", "first", "runs"]
"""By value, by first occurrence, or one for each run of equal neighbours."""


class DistinctElements(NamedTuple):
    elements: Value
    inverse: Value
    """For each element of the source, the number of its group."""
    counts: Value


def _grouped(rows: Array, order: Order) -> tuple[Array, Array]:
    """Where each group of equal rows first occurs, and each row's group. No NaN equals another."""
    visits = np.arange(len(rows)) if order == "runs" or not rows.size else np.lexsort(rows.T[::-1])
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (rows[visits[1:]] != rows[visits[:-1]]).any(1)
    firsts, inverse = visits[is_new], np.empty(len(rows), np.int64)
    inverse[visits] = np.cumsum(is_new) - 1
    if order == "first":
        return np.sort(firsts), np.argsort(np.argsort(firsts))[inverse]
    return firsts, inverse


def groups(
    x: Value, order: Order, axis: int | None = None, index_type: DType = DType.I64
) -> DistinctElements:
    """Of equal slices along the axis, or without one of equal elements."""
    if axis is None:
        source, axis, layout = numeric.flat(x), 0, x.type
        rows = contents(x).reshape(-1, 1)
    else:
        source, axis = x if x.rank else numeric.flat(x), numeric.axis_of(axis, x.rank)
        layout, slices = x.type.with_shape((source.shape[axis],)), contents(source)
        rows = np.moveaxis(slices, axis, 0).reshape(slices.shape[axis], -1 if slices.size else 0)
    firsts, inverse = _grouped(rows, order)
    places, counts = counted(firsts, np.bincount(inverse).astype(index_type.numpy))
    shape = tuple(map(dims.hint, layout.shape))
    numbers = shaped_like(layout, inverse.astype(index_type.numpy).reshape(shape))
    return DistinctElements(ops.Gather(axis)(source, places), numbers, counts)


def _at(x: Value, *positions: Array) -> tuple[Value, ...]:
    """The elements of the flat tensor at the first positions, and then all the positions."""
    places = counted(*(part.astype(np.int32) for part in positions))
    return ops.Gather()(numeric.flat(x), places[0]), *places


def intersection(x: Value, y: Value) -> tuple[Value, ...]:
    """The sorted elements that are in both, and where they first are in each flat tensor."""
    x, y = numeric.promote(x, y)
    return _at(x, *np.intersect1d(contents(x), contents(y), return_indices=True)[1:])


def not_among(x: Value, y: Value, as_set: bool = False) -> tuple[Value, ...]:
    """The elements of x that y lacks, and their positions. A set is sorted and distinct."""
    elements = contents(x).ravel()
    places = np.unique(elements, return_index=True)[1] if as_set else np.arange(elements.size)
    return _at(x, places[np.isin(elements[places], contents(y), invert=True)])
