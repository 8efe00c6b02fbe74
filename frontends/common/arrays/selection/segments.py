"""Reductions over the slices of a tensor that share an id."""

from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.frontends.common.arrays.basics import division, indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent
from gradloom.frontends.common.arrays.selection import gathering
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.executables import contents

SegmentReduction = Literal["sum", "mean", "prod", "max", "min"]


def reduced(
    x: Value, ids: Value, count: int, reduction: SegmentReduction, empty: float = 0
) -> Value:
    """`empty` is the extreme of a segment without slices. An id out of range is left out."""
    if reduction == "sum":
        return ops.ScatterAdd(count)(x, ids)
    if reduction == "prod":
        return ops.ScatterReduce(count, 0, reduction)(x, ids)
    sizes = ops.along(indexing.occurrences(ids, count), 0, x.rank - ids.rank + 1)
    if reduction != "mean":
        return ops.select(sizes > 0, ops.ScatterReduce(count, 0, reduction)(x, ids), empty)
    total = ops.ScatterAdd(count)(numeric.widened(x) if x.dtype.is_float else x, ids)
    sizes = ops.cast(numeric.maximum(sizes, 1), total.dtype)
    mean = total / sizes if x.dtype.is_inexact else division.truncated_quotient(total, sizes)
    return ops.cast(mean, x.dtype)


def unsorted_segments(
    x: Value, segment_ids: Value, num_segments: Extent, reduction: SegmentReduction
) -> Value:
    """Slices with a negative id are left out. An empty segment's extreme is its type's limit."""
    inside = indexing.positions_of(segment_ids) < num_segments
    shown = "the" if dims.is_symbolic(num_segments) else num_segments
    message = f"UnsortedSegment{reduction.title()}: an id is out of range for {shown} segments"
    indexing.require_inside(inside, message)
    (x,) = numeric.numbers(x)
    limits = x.dtype.finfo if x.dtype.is_inexact else np.iinfo(x.dtype.numpy)
    empty = np.asarray(limits.min if reduction == "max" else limits.max).item()
    return reduced(x, segment_ids, num_segments, reduction, empty)


def sorted_segments(x: Value, segment_ids: Value, reduction: SegmentReduction) -> Value:
    """The last id decides the number of segments. An empty one gives 0, or 1 as a product."""
    ids = contents(indexing.positions_of(segment_ids))
    if ids.ndim != 1 or (np.diff(ids, prepend=0) < 0).any():
        raise bad_value("'segment_ids' must be a vector that ascends from 0 or more")
    return reduced(x, segment_ids, gathering.count_of_classes(segment_ids), reduction)


def sparse_segment_mean(x: Value, indices: Value, segment_ids: Value) -> Value:
    """Of the rows that the indices name."""
    return sorted_segments(gathering.gather(x, indices, 0), segment_ids, "mean")
