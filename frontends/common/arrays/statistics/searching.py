"""Finds values in sorted sequences. NaN counts as the largest number, as it does in sorting."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value, dims
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.statistics import order_statistics, reductions
from gradloom.frontends.common.script.location import bad_value

_MOST_COMPARED_ONE_BY_ONE = 64
_BITS_OF_A_POSITION = 31


def _precedes(a: Value, b: Value) -> Value:
    return (a < b) | (ops.equal(a, a) & ~ops.equal(b, b)) if a.dtype.is_float else a < b


def _row_starts(sequence: Value, values: Value) -> Value | int:
    """Where in the flat sequence the row begins in which each value is sought."""
    if sequence.rank == 1:
        return 0
    if not sequence.rank or sequence.shape[:-1] != values.shape[:-1]:
        raise bad_value(f"{values.type} cannot be sought in the rows of {sequence.type}")
    rows = ops.reshape(ops.Iota(math.prod(sequence.shape[:-1]))(), (*sequence.shape[:-1], 1))
    return rows * sequence.shape[-1]


def search_sorted(
    sequence: Value,
    values: Operand,
    right: bool = False,
    sorter: Value | None = None,
    index_type: DType = DType.I32,
) -> Value:
    """Where each value would go in its row: before its equals, or with `right` after them.

    `sorter` holds the positions that sort the rows. The search settles one bit at a time.
    """
    if sorter is not None:
        sequence = indexing.take_along(sequence, sorter, sequence.rank - 1)
    sequence, values = numeric.comparable(numeric.numbers(sequence)[0], values)
    starts, count = _row_starts(sequence, values), sequence.shape[-1]
    found, elements = ops.full(TensorType(DType.I32, values.shape), 0), numeric.flat(sequence)
    bits = _BITS_OF_A_POSITION if dims.is_symbolic(count) else count.bit_length()
    for bit in reversed(range(bits)):
        further = found + (1 << bit)
        passed = ops.Gather()(elements, further - 1 + starts)
        is_before = ~_precedes(values, passed) if right else _precedes(passed, values)
        found = ops.select(is_before & (further <= count), further, found)
    return ops.cast(found, index_type)


def _require_vector(name: str, x: Value) -> None:
    if x.rank != 1 or x.shape[0] < 1:
        raise bad_value(f"{name} must be a vector that is not empty, not {x.type}")


def digitize(x: Value, edges: Value, right: bool = False) -> Value:
    """Each element's bin, between edges that rise or fall. `right` closes a bin at its top."""
    _require_vector("the bins", edges)
    count = edges.shape[0]
    first, last = (indexing.get_item(edges, n) for n in (0, count - 1))
    rising = ops.select(first <= last, edges, numeric.flip(edges, [0]))
    found = search_sorted(rising, x, not right)
    return ops.select(first <= last, found, count - found)


@numeric.in_float32
def interpolate_linearly(
    x: Value,
    knots: Value,
    heights: Value,
    left: Operand | None = None,
    right: Operand | None = None,
) -> Value:
    """The line through the points at x. Beyond them it is `left` and `right`, or else level."""
    _require_vector("the points", knots)
    if knots.shape != heights.shape:
        raise bad_value(f"the coordinates {knots.type} and {heights.type} differ in length")
    x, knots, heights = numeric.floats(x, knots, heights)
    last, passed = knots.shape[0] - 1, search_sorted(knots, x, right=True)
    ends = ops.maximum(passed - 1, 0), ops.minimum(passed, last)
    (start, end), (low, high) = ([ops.Gather()(row, n) for n in ends] for row in (knots, heights))
    is_inside = ends[0] < ends[1]
    run = ops.select(is_inside | ~ops.equal(x, x), x - start, 0)
    y = low + run * (high - low) / ops.select(is_inside, end - start, 1)
    y = y if left is None else ops.select(x < start, numeric.as_value(left, y.dtype), y)
    return y if right is None else ops.select(x > end, numeric.as_value(right, y.dtype), y)


def is_among(x: Value, members: Value, invert: bool = False) -> Value:
    """For each element, whether it equals one of the members."""
    x, members = numeric.comparable(numeric.numbers(x)[0], numeric.flat(members))
    count = members.shape[0]
    if dims.is_symbolic(count) or count <= _MOST_COMPARED_ONE_BY_ONE:
        found = reductions.any_true(ops.equal(numeric.expand(x, x.rank), members), (-1,))
    else:
        ordered = order_statistics.sort(members)[0]
        places = search_sorted(ordered, x)
        found = (places < count) & ops.equal(ops.Gather()(ordered, places), x)
    return ~found if invert else found
