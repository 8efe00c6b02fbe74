"""Sparse tensors as lists of entries: a matrix of coordinates, one row each, and their values.

Entries with equal coordinates add up. Only a function whose number of entries depends on data reads
its operands.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Shape, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent, Extents, Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.selection import gathering, scattering, segments
from gradloom.frontends.common.arrays.shapes import join_split, reshaping
from gradloom.frontends.common.arrays.statistics import cumulative, sorting
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.counts import counted, shaped_like
from gradloom.frontends.common.tracing.executables import contents

Entries = tuple[Value, Value]


def expand_rows(row_starts: Value, count: Extent) -> Value:
    """The row of each entry, from the compressed form."""
    ends = indexing.get_item(row_starts, slice(1, None))
    return cumulative.cumulative_sum(indexing.occurrences(ends, count), 0, row_starts.dtype)


def compress_rows(rows: Value, height: Extent) -> Value:
    """Where each row starts among entries that are in order, and where the last one ends."""
    places = indexing.strict_positions(rows, height, "a sparse tensor")
    return cumulative.cumulative_sum(indexing.occurrences(places + 1, height + 1), 0, rows.dtype)


def coordinates_of(row_starts: Value, columns: Value) -> Value:
    rows = expand_rows(row_starts, columns.shape[0])
    return join_split.stack([rows, columns], 1)


def _picked(indices: Value, values: Value, which: Value) -> Entries:
    return ops.Gather()(indices, which), ops.Gather()(values, which)


def in_order(indices: Value, values: Value, shape: Shape) -> Entries:
    """Row-major."""
    if indices.shape[0] == 0:
        return indices, values
    _, flat = gathering.as_rows(shape, indices, "a sparse tensor")
    return _picked(indices, values, sorting.argsort(flat, 0, descending=False))


def coalesced(indices: Value, values: Value, least: Operand | None = None) -> Entries:
    """In order, with one entry for each place. Sums of several need a magnitude of `least`."""
    distinct, inverse, counts = np.unique(contents(indices), False, True, True, axis=0)
    places, is_single = counted(distinct, counts == 1)
    groups = shaped_like(values.type.with_shape(values.shape[:1]), inverse.ravel())
    total = ops.ScatterAdd(places.shape[0])(*numeric.numbers(values), groups)
    entries = places, ops.cast(total, values.dtype)
    if least is None:
        return entries
    return _filtered(*entries, is_single | ~numeric.less(ops.Abs()(total), least))


def joined(*parts: Entries) -> Entries:
    indices, values = (ops.Concat(0)(*numeric.promote(*x)) for x in zip(*parts, strict=True))
    return indices, values


def _filtered(indices: Value, values: Value, keep: Value) -> Entries:
    return _picked(indices, values, *counted(np.flatnonzero(contents(keep))))


def nonzero_entries(x: Value) -> Entries:
    """With int32 coordinates."""
    (indices,) = counted(np.argwhere(contents(x)).astype(np.int32))
    return indices, gathering.gather_nd(x, indices)


def sampled(indices: Value, dense: Value, shape: Extents) -> Value:
    """The elements at the entries' places, of a tensor that broadcasts to the shape."""
    if numeric.broadcast_shape(dense.shape, shape) != tuple(shape):
        raise bad_value(f"{dense.type} does not broadcast to the sparse shape {list(shape)}")
    dense = reshaping.with_rank(dense, len(shape))
    is_full = numeric.vector([int(n != 1) for n in dense.shape[: indices.shape[1]]])
    return gathering.gather_nd(dense, indexing.positions_of(indices) * is_full)


def concatenated(parts: Sequence[Entries], shapes: Sequence[Shape], axis: int) -> Entries:
    shape, moved = [0 if n == axis else extent for n, extent in enumerate(shapes[0])], []
    for (indices, values), own in zip(parts, shapes, strict=True):
        if len(own) != len(shape) or any(own[n] != shape[n] for n in range(len(own)) if n != axis):
            raise bad_value(f"shapes {list(shapes[0])} and {list(own)} differ outside axis {axis}")
        offset = numeric.vector([shape[axis] if n == axis else 0 for n in range(len(shape))])
        moved.append((indices + ops.cast(offset, indices.dtype), values))
        shape[axis] += own[axis]
    return in_order(*joined(*moved), tuple(shape))


def sliced(
    indices: Value, values: Value, shape: Integers, start: Integers, size: Integers
) -> tuple[Value, Value, Value]:
    """The entries inside a window, which is cut to the shape, and that window's shape."""
    if indices.rank != 2 or not indices.shape[1] == len(shape) == len(start) == len(size):
        raise bad_value("a sparse slice needs a coordinate, a start and a size for each axis")
    triples = zip(shape, start, size, strict=True)
    extents = numeric.vector([max(min(count, extent - at), 0) for extent, at, count in triples])
    moved = indexing.positions_of(indices) - numeric.vector(start)
    return *_filtered(moved, values, ops.reduce_all((moved >= 0) & (moved < extents), [1])), extents


def to_dense(indices: Value, values: Value, shape: Extents) -> Value:
    """Unlike elsewhere, the last of several entries for one place counts."""
    zeros = ops.full(values.type.with_shape(shape), 0)
    return scattering.scatter_nd(zeros, indices, values, operator="SparseToDense")


def add_dense(indices: Value, values: Value, shape: Extents, dense: Value) -> Value:
    if dense.shape != tuple(shape):
        raise bad_value(f"{dense.type} does not have the sparse shape {list(shape)}")
    dense, values = numeric.promote(dense, values)
    return scattering.scatter_nd(dense, indices, values, "add", "a sparse tensor")


def _matrix_places(indices: Value, shape: Shape) -> list[Value]:
    if len(shape) != 2 or indices.shape[1:] != (2,):
        raise bad_value(f"expected a sparse matrix, not indices {indices.type} in {list(shape)}")
    pairs = zip(join_split.unstack(indices, 1), shape, strict=True)
    return [indexing.strict_positions(x, extent, "a sparse tensor") for x, extent in pairs]


def times_dense(
    indices: Value,
    values: Value,
    shape: Extents,
    dense: Value,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Value:
    """A sparse matrix times a dense one."""
    step = -1 if adjoint_a else 1
    (rows, columns), (height, depth) = _matrix_places(indices, shape)[::step], shape[::step]
    if dense.rank != 2 or dense.shape[bool(adjoint_b)] != depth:
        raise bad_value(f"a sparse matrix of {depth} columns cannot multiply {dense.type}")
    values = ops.conj(values) if adjoint_a else values
    dense = ops.conj(ops.transpose(dense, (1, 0))) if adjoint_b else dense
    terms = numeric.multiply(numeric.expand(values, 1), ops.Gather()(dense, columns))
    return ops.ScatterAdd(height)(terms, rows)


def times_sparse(a: Entries, b: Entries) -> Entries:
    """Each entry of a meets those of b whose row is its column."""
    left, right = contents(a[0]), contents(b[0])
    order = np.argsort(right[:, 0], kind="stable")
    low, high = (np.searchsorted(right[order, 0], left[:, 1], side) for side in ("left", "right"))
    of_a = np.repeat(np.arange(len(left)), high - low)
    of_b = order[np.arange(len(of_a)) + (high - np.cumsum(high - low))[of_a]]
    places, from_a, from_b = counted(np.stack([left[of_a, 0], right[of_b, 1]], 1), of_a, of_b)
    terms = numeric.multiply(ops.Gather()(a[1], from_a), ops.Gather()(b[1], from_b))
    return coalesced(places, terms)


def reduce_sum(indices: Value, values: Value, shape: Shape, axis: int) -> Value:
    """A dense tensor, which keeps the axis."""
    axis, depth = numeric.axis_of(axis, len(shape)), indices.shape[1]
    if axis >= depth:
        values = numeric.reduce(ops.ReduceSum, values, axis - depth + 1, True)
    places = indexing.positions_of(indices) * numeric.vector([int(n != axis) for n in range(depth)])
    kept = tuple(1 if n == axis else extent for n, extent in enumerate(shape))
    return scattering.scatter_into_zeros(places, values, kept, "a sparse tensor")


@numeric.in_float32
def row_softmax(row_starts: Value, values: Value) -> Value:
    """Over the entries of each row alone."""
    rows, height = expand_rows(row_starts, values.shape[0]), row_starts.shape[0] - 1
    largest = segments.reduced(ops.stop_gradient(values), rows, height, "max")
    powers = ops.exp(values - ops.Gather()(largest, rows))
    return powers / ops.Gather()(ops.ScatterAdd(height)(powers, rows), rows)
