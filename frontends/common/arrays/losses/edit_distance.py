"""How many edits turn one sequence of tokens into another."""

import math
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, TensorType, Value, build_region
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.script.location import bad_value


class Tokens(NamedTuple):
    columns: Value
    """(width, batch), of int32 that are not negative."""
    counts: Value


class Penalties(NamedTuple):
    substitution: float
    deletion: float
    insertion: float


class _Diagonal(NamedTuple):
    """The cells (i, j) of the usual table that have one sum i + j, as (batch, i).

    Such a cell compares the first i tokens of one sequence with the first j of the other.
    """

    cost: Value
    edits: Value


def _next_diagonal(
    older: _Diagonal, last: _Diagonal, is_same: Value, penalties: Penalties
) -> _Diagonal:
    across = _moved(older.cost, math.inf)
    replaced = across + penalties.substitution
    deleted = _moved(last.cost, math.inf) + penalties.deletion
    inserted = last.cost + penalties.insertion
    replaces, deletes = (replaced <= deleted) & (replaced <= inserted), deleted < inserted

    def chosen(kept: Value, replacing: Value, deleting: Value, inserting: Value) -> Value:
        edited = ops.select(replaces, replacing, ops.select(deletes, deleting, inserting))
        return ops.select(is_same, kept, edited)

    so_far = _moved(older.edits, 0)
    count = chosen(so_far, so_far + 1, _moved(last.edits, 0) + 1, last.edits + 1)
    return _Diagonal(chosen(across, replaced, deleted, inserted), count)


def edits(first: Tokens, second: Tokens, penalties: Penalties) -> Value:
    """For each pair, on its cheapest alignment. Ties go to substitution, and then to insertion.

    A diagonal's cells do not depend on each other, so each turn makes one. The loop stops with the
    longest pair, which after squashing is often far shorter than the width.
    """
    width, batch = first.columns.shape
    own = ops.pad(ops.transpose(first.columns, (1, 0)), [(0, 0), (1, 0)])
    last_turns = numeric.expand(first.counts + second.counts, 1)

    def body(params: list[Value]) -> list[Value]:
        turn, facing, *cells, own, others, last_turns = params
        older, last = _Diagonal(*cells[:2]), _Diagonal(*cells[2:])
        is_inner = ops.positions(width + 1, 1, 2) > 0
        entering = numeric.expand(ops.Gather()(others, turn), 1)
        facing = ops.select(is_inner, _moved(facing, 0), entering)
        new = _next_diagonal(older, last, ops.equal(own, facing) & is_inner, penalties)
        count = ops.select(turn < last_turns, new.edits, last.edits)
        return [turn + 1, facing, *last, new.cost, count]

    def goes_on(params: list[Value]) -> list[Value]:
        return [params[0] < ops.ReduceMax((0, 1))(params[-1])]

    place = ops.positions(width + 1, 1, 2)
    never = ops.full(TensorType(DType.F32, (batch, width + 1)), math.inf)
    none = ops.full(own.type, 0)
    older, last = _Diagonal(never, none), _Diagonal(ops.select(place > 0, never, 0), none)
    starts = [ops.constant(0, DType.I32), none - 1, *older, *last]
    operands = [*starts, own, second.columns, last_turns]
    regions = [build_region("test", operands, goes_on), build_region("body", operands, body)]
    *_, count = ops.While(len(starts)).emit(*operands, regions=regions)
    is_end = ops.equal(place, numeric.expand(first.counts, 1))
    return ops.reduce_sum(ops.select(is_end, count, 0), [1])


def _moved(diagonal: Value, fill: float) -> Value:
    """At each i, the cell of i - 1."""
    return numeric.shifted(diagonal, 1, 1, fill)


def _tokens(indices: Value, numbers: Value, shape: Shape) -> Tokens:
    """The last axis runs along a sequence, where only the order of the entries counts."""
    *leading, width = shape
    if indices.shape != (numbers.shape[0], len(shape)):
        raise bad_value(
            f"the indices, {indices.type}, do not fit the values or shape {list(shape)}"
        )
    owner, batch = ops.full(numbers.type, 0), math.prod(leading)
    for axis, extent in enumerate(leading):
        along = indexing.strict_positions(indexing.get_item(indices, (slice(None), axis)), extent)
        owner = owner * extent + ops.cast(along, DType.I32)
    is_earlier = ops.positions(owner.shape[0], 1, 2) < ops.positions(owner.shape[0], 0, 2)
    before = ops.cast(is_earlier & ops.equal(numeric.expand(owner, 1), owner), DType.I32)
    place = indexing.strict_positions(ops.reduce_sum(before, [1]), width)
    columns = ops.ScatterAdd(width * batch, 0)(numbers, numeric.add(place * batch, owner))
    counts = indexing.occurrences(owner, batch)
    return Tokens(ops.reshape(columns, (width, batch)), counts)


def between_sparse(
    hypothesis_indices: Value,
    hypothesis_values: Value,
    hypothesis_shape: Integers,
    truth_indices: Value,
    truth_values: Value,
    truth_shape: Integers,
    normalize: bool = True,
) -> Value:
    """Levenshtein's, between the rows of two sparse tensors."""
    if len(hypothesis_shape) != len(truth_shape) or len(truth_shape) < 2:
        raise bad_value("an edit distance needs two sparse tensors of one rank, which is 2 or more")
    shape = tuple(map(max, hypothesis_shape, truth_shape))
    # A value of any type is numbered by where it first occurs.
    values = ops.Concat(0)(*numeric.promote(hypothesis_values, truth_values))
    is_same, size = ops.equal(numeric.expand(values, 1), values), values.shape[0]
    numbers = ops.ReduceMin((1,))(ops.select(is_same, ops.positions(size, 1, 2), size))
    parts = ops.split(numbers, 0, [hypothesis_values.shape[0], truth_values.shape[0]])
    guess, truth = map(_tokens, (hypothesis_indices, truth_indices), parts, [shape] * 2)
    count = ops.cast(edits(guess, truth, Penalties(1, 1, 1)), DType.F32)
    if normalize:
        count = ops.select(count > 0, numeric.divide(count, truth.counts), 0)
    return ops.reshape(count, shape[:-1])
