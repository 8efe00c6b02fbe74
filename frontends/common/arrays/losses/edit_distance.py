"""How many edits turn one sequence of tokens into another."""

import math
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value, build_region
from gradloom.frontends.common.arrays.basics import numeric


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
    never, none = (
        ops.full(TensorType(DType.F32, (batch, width + 1)), math.inf),
        ops.full(own.type, 0),
    )
    starts = [
        ops.constant(0, DType.I32),
        none - 1,
        never,
        none,
        ops.select(place > 0, never, 0),
        none,
    ]
    operands = [*starts, own, second.columns, last_turns]
    regions = [build_region("test", operands, goes_on), build_region("body", operands, body)]
    *_, count = ops.While(len(starts)).emit(*operands, regions=regions)
    is_end = ops.equal(place, numeric.expand(first.counts, 1))
    return ops.reduce_sum(ops.select(is_end, count, 0), [1])


def _moved(diagonal: Value, fill: float) -> Value:
    """At each i, the cell of i - 1."""
    return numeric.shifted(diagonal, 1, 1, fill)
